package recipes

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"

	"rockbuild"
)

func addSeeds(f *testing.F) {
	f.Add(stack)
	f.Add(project + "axes.bits = [32]\ninclude = [{ defines.X = 1.10 }]")
	f.Add("[[a.b]]\n'c'.\"d\" = [1.0, {e = '''x''''}, \"\"\"\\\"\"\"\"] # x\n")
	names, _ := fs.Glob(rockbuild.Catalogue, "catalogue/*.toml")
	for _, name := range names {
		text, _ := rockbuild.Catalogue.ReadFile(name)
		f.Add(string(text))
	}
}

func loadText(text string) (*File, error) {
	return Load("", fstest.MapFS{"recipes.toml": {Data: []byte(text)}})
}

// Any text is either refused with Problems, or gives well-ordered graphs.
func FuzzLoad(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := loadText(text)
		if err != nil {
			refused(t, err)
			return
		}
		for _, name := range file.Names() {
			_, err := file.Describe(name)
			equal(t, err, nil)
			if graph, err := file.Resolve([]string{name}, file.Settings, machine{"hip": "5.2"}); err == nil {
				byID(t, graph)
			}
		}
		cells, _ := file.Cells("")
		if graph, _, err := file.ResolveMatrix(cells, file.Settings, nil); err == nil {
			byID(t, graph)
		}
	})
}

// Scanning changes no key of valid TOML, and no string.
func FuzzScan(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		quoted, _, tooDeep := scan(text)
		var before, after any
		if _, err := toml.Decode(text, &before); tooDeep > 0 || err != nil || strings.Contains(text, ":") {
			return // No key takes a time of day, which may hold a space.
		}
		if _, err := toml.Decode(quoted, &after); err != nil {
			t.Fatalf("%q became %q: %v", text, quoted, err)
		}
		sameStrings(t, before, after)
	})
}

func sameStrings(t *testing.T, before, after any) {
	switch before := before.(type) {
	case string:
		equal(t, after, any(before))
	case []any:
		for i, item := range before {
			sameStrings(t, item, after.([]any)[i])
		}
	case map[string]any:
		for key, item := range before {
			sameStrings(t, item, after.(map[string]any)[key])
		}
	}
}

// The search finds a set of releases exactly when trying every set does.
func TestSearchAgreesWithBruteForce(t *testing.T) {
	const size, releases = 5, 3
	rapid.Check(t, func(t *rapid.T) {
		type edge struct{ from, release, to, banned int }
		var edges []edge
		text := ""
		for from := range size {
			text += fmt.Sprintf("[recipes.r%d]\nsource.path = '.'\n", from)
			for release := range releases {
				var deps []string
				for to := from + 1; to < size; to++ {
					for _, banned := range rapid.SliceOfN(rapid.IntRange(0, releases-1), 0, 2).Draw(t, "banned") {
						edges, deps = append(edges, edge{from, release, to, banned}), append(deps, fmt.Sprintf("'r%d != %d'", to, banned))
					}
				}
				text += fmt.Sprintf("releases.%d.build_deps = [%s]\n", release, strings.Join(deps, ","))
			}
		}
		valid := func(set [size]int) bool {
			reached := [size]bool{true}
			for _, e := range edges {
				if reached[e.from] && set[e.from] == e.release {
					if reached[e.to] = true; set[e.to] == e.banned {
						return false
					}
				}
			}
			return true
		}
		best := -1
		for code := range 243 {
			if set := [size]int{code / 81, code / 27 % 3, code / 9 % 3, code / 3 % 3, code % 3}; valid(set) {
				best = set[0]
			}
		}
		file, err := loadText(text)
		if err != nil {
			t.Fatal(err)
		}
		got := [size]int{-1}
		if graph, err := file.Resolve([]string{"r0"}, Settings{}, nil); err == nil {
			for _, n := range graph.Nodes {
				got[n.Name[1]-'0'] = int(n.Version[0] - '0')
			}
		}
		if got[0] != best || !valid(got) {
			t.Fatalf("got %v, want r0 at %d:\n%s", got, best, text)
		}
	})
}
