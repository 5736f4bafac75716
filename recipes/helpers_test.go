package recipes

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"rockbuild"
)

// A machine maps tools to versions. Its compilers reject gfx942, and its GPU is a gfx1030.
type machine map[string]string

func (m machine) ToolVersion(_ Toolchain, tool string) (string, error) {
	if version, ok := m[tool]; ok {
		return version, nil
	}
	return "", errors.New("missing")
}

func (machine) CheckGPUTarget(_ Toolchain, target string) error {
	if target == "gfx942" {
		return errors.New("the compiler does not know it")
	}
	return nil
}

func (machine) NativeGPUTargets(Toolchain) ([]string, error) { return []string{"gfx1030"}, nil }

// tryLoad loads text as recipes.toml in a new working directory. others are names and contents.
func tryLoad(t testing.TB, text string, others ...string) (*File, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	files := append([]string{"recipes.toml", text}, others...)
	for i := 0; i < len(files); i += 2 {
		if err := errors.Join(os.MkdirAll(filepath.Dir(files[i]), 0o755), os.WriteFile(files[i], []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return Load("recipes.toml", rockbuild.Catalogue)
}

func load(t testing.TB, text string, others ...string) *File {
	t.Helper()
	f, err := tryLoad(t, text, others...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func resolve(t testing.TB, f *File, s Settings, m Machine, names ...string) map[string]*Node {
	t.Helper()
	graph, err := f.Resolve(names, s, m)
	if err != nil {
		t.Fatal(err)
	}
	return byID(t, graph)
}

// byID also checks that each node comes once, and after its dependencies.
func byID(t testing.TB, graph *Graph) map[string]*Node {
	t.Helper()
	nodes := map[string]*Node{}
	for _, n := range graph.Nodes {
		for _, dep := range n.Deps() {
			if nodes[dep] == nil {
				t.Fatalf("%s comes before %s", n.ID, dep)
			}
		}
		if nodes[n.ID] != nil {
			t.Fatalf("%s comes twice", n.ID)
		}
		nodes[n.ID] = n
	}
	return nodes
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// refused checks that err is Problems and says all these things.
func refused(t testing.TB, err error, wants ...string) {
	t.Helper()
	var problems Problems
	if !errors.As(err, &problems) {
		t.Fatalf("got %v, want problems with %q", err, wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in:\n%v", want, err)
		}
	}
}

func absolute(t testing.TB, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	equal(t, err, nil)
	return path
}
