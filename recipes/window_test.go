package recipes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func randomVersion(random *rand.Rand) string {
	parts := make([]string, 1+random.IntN(4))
	for i := range parts {
		parts[i] = fmt.Sprint(random.IntN(3))
	}
	return strings.Join(parts, ".") + []string{"", "", "", "", "-rc1", "+b.2"}[random.IntN(6)]
}

func randomConstraint(random *rand.Rand) string {
	operators := []string{"=", "!=", ">", ">=", "<", "<=", "~>"}
	bound := func() string { return operators[random.IntN(len(operators))] + " " + randomVersion(random) }
	return []string{"same major", "same minor", "same version", bound(), bound(), bound() + ", " + bound()}[random.IntN(6)]
}

func TestWindowHidesNoReleaseThatFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		releases := []string{"main"}
		for range 12 {
			releases = append(releases, randomVersion(random))
		}
		slices.SortFunc(releases, newestFirst)
		all := (&Recipe{releases: releases}).variants(nil)
		n, err := parseNeed("a " + randomConstraint(random))
		equal(t, err, nil)
		own, w := releases[random.IntN(len(releases))], windowOf(all)
		w.narrow(n, own)
		for _, v := range all {
			if n.allows(v.version, own) && !slices.Contains(w.inside(), v) {
				t.Fatalf("%s, for a user of %s, hides %s of %v", n, own, v.version, releases)
			}
		}
	}
}

// Each recipe needs the next. Trying every combination in the search's order must give the search's answer.
func TestSearchEqualsTryingEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var text strings.Builder
		releases, needs := map[string][]string{}, map[string]need{}
		for _, pair := range [][2]string{{"a", ""}, {"b", "a"}, {"c", "b"}} {
			name, dep, shared := pair[0], pair[1], random.IntN(2) == 0
			constraint := []string{"same major", "same minor"}[random.IntN(2)]
			for range 5 {
				releases[name] = append(releases[name], fmt.Sprintf("%d.%d", random.IntN(3), random.IntN(2)))
			}
			releases[name] = slices.Compact(slices.SortedFunc(slices.Values(releases[name]), newestFirst))
			for _, release := range releases[name] {
				fmt.Fprintf(&text, "[recipes.%s.releases.%q]\nsource.path = '.'\n", name, release)
				if dep == "" {
					continue
				} else if !shared {
					constraint = []string{"=", "<=", ">=", "~>"}[random.IntN(4)] + " " + releases[dep][random.IntN(len(releases[dep]))]
				}
				needs[name+release], _ = parseNeed(dep + " " + constraint)
				fmt.Fprintf(&text, "runtime_deps = [%q]\n", needs[name+release])
			}
		}
		var want, got string
		for _, a := range releases["a"] {
			for _, c := range releases["c"] {
				for _, b := range releases["b"] {
					if want == "" && needs["b"+b].allows(a, b) && needs["c"+c].allows(b, c) {
						want = a + b + c
					}
				}
			}
		}
		if graph, err := load(t, text.String()).Resolve([]string{"a", "c"}, Settings{}, nil); err == nil {
			nodes := byID(t, graph)
			got = nodes["a"].Version + nodes["b"].Version + nodes["c"].Version
		}
		if got != want {
			t.Fatalf("chose %q, want %q, for\n%s", got, want, &text)
		}
	}
}

// Allocations stand in for time, which a test cannot measure.
func TestLargeFilesTakeLinearWork(t *testing.T) {
	for name, lines := range map[string]func(i, n int) string{
		"releases": func(i, n int) string {
			return fmt.Sprintf("recipes.a.releases.'1.%d'.source.path = '.'\nrecipes.b.releases.'1.%d' = { source.path = '.', runtime_deps = ['a same minor'] }\n", i, min(i, 1)*(i+n))
		},
		"releases with their own bounds": func(i, _ int) string {
			return fmt.Sprintf("recipes.a.releases.'1.%d'.source.path = '.'\nrecipes.b.releases.'1.%[1]d' = { source.path = '.', runtime_deps = ['a = 1.%[1]d'] }\n", i)
		},
		"when tables": func(i, _ int) string {
			text := fmt.Sprintf("recipes.b.when.'version != 0.%d' = { defines.D%[1]d = 1, configure_args = ['x'], provides = ['p%[1]d'] }\n", i)
			if i == 0 {
				text += "recipes.a.source.path = '.'\nrecipes.b.source.path = '.'\nrecipes.b.version = '1'\n"
			}
			return text
		},
	} {
		work := func(n int) float64 {
			var text strings.Builder
			for i := range n {
				text.WriteString(lines(i, n))
			}
			return testing.AllocsPerRun(1, func() {
				f := load(t, text.String())
				resolve(t, f, Settings{}, nil, "b")
				resolve(t, f, Settings{}, nil, "a", "b")
			})
		}
		if small, large := work(250), work(1000); large > 6*small {
			t.Errorf("%s: four times the size takes %.1f times the work", name, large/small)
		}
	}
}
