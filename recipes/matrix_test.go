package recipes

import (
	"slices"
	"strings"
	"testing"
)

const project = `
[recipes.dep]
source.path = "."
options.test = false
[recipes.app]
source.path = "."
options.test = false
build_deps = ["dep"]
[matrices.app]
`

func cellsOf(t *testing.T, f *File) ([]Cell, []string) {
	t.Helper()
	cells, err := f.Cells("")
	if err != nil {
		t.Fatal(err)
	}
	return cells, namesOf(cells)
}

func TestIncludeAndExcludeAsInGitHubActions(t *testing.T) {
	_, names := cellsOf(t, load(t, project+`
axes.compiler = ["gcc", "clang"]
axes.bits = [32, 64]
exclude = [{ compiler = "clang", bits = "32" }]
include = [
  { c_standard = 99 },                   # extends every cell
  { c_standard = 11, bits = 64 },        # may overwrite what an include added
  { compiler = "gcc-12" },               # fits none, so it is a new cell
  { compiler = "gcc-12", cmake = 3.20 }, # which is not extended
  { compiler = "clang", bits = 32 },     # brings back what was excluded
]`))
	equal(t, names, []string{"gcc-c99-32bit", "gcc-c11-64bit", "clang-c11-64bit", "gcc-12", "gcc-12-cmake3.20", "clang-32bit"})
}

func TestCellNamesAreSafeAndUnique(t *testing.T) {
	_, names := cellsOf(t, load(t, project+`axes.defines.X = ["a b", "a/b", "a b"]`))
	equal(t, len(names), 2)
	equal(t, names[0], "X=a_b")
	equal(t, strings.HasPrefix(names[1], "X=a_b-"), true)
}

func TestCellsShareEqualNodes(t *testing.T) {
	f := load(t, project+`
axes.compiler = ["gcc-12", "clang-15"]
axes.cxx_standard = [14, 17]
axes.gpu_targets = ["gfx906", ["gfx908", "gfx90a"]]
axes.options.test = [false, true]
axes.defines.X = [true]
`)
	cells, _ := cellsOf(t, f)
	graph, roots, err := f.ResolveMatrix(cells, Settings{}, nil)
	equal(t, err, nil)
	nodes := byID(t, graph)
	// GPU targets do not reach host nodes, and only the compiler reaches dep.
	equal(t, []int{len(cells), len(graph.Roots), len(nodes)}, []int{16, 8, 10})

	last := cells[len(cells)-1]
	app := nodes[roots[last.Name][0]]
	equal(t, app.Defines, map[string]string{"X": "ON", "CMAKE_CXX_STANDARD": "17"})
	equal(t, app.Toolchain.CC+" "+app.Toolchain.CXX, "clang-15 clang++-15")
	dep := nodes[app.BuildDeps[0]]
	equal(t, []bool{app.Options["test"], dep.Options["test"]}, []bool{true, false})

	alone, _, err := f.ResolveMatrix([]Cell{last}, Settings{}, nil)
	equal(t, err, nil)
	equal(t, alone.Nodes, []*Node{dep, app})
}

func namesOf(cells []Cell) (names []string) {
	for _, cell := range cells {
		names = append(names, cell.Name)
	}
	return names
}

func TestCellFilter(t *testing.T) {
	cells, _ := cellsOf(t, load(t, project+`axes = { compiler = ["gcc", "clang"], c_standard = [99, 11, 17], defines.X = [true, false] }`))
	chosen, err := CellFilter{Names: []string{"gcc-*"}, Values: []string{"c_standard=99", "c_standard=17", "defines.X=ON"}}.Apply(cells)
	equal(t, err, nil)
	equal(t, namesOf(chosen), []string{"gcc-c99-X=ON", "gcc-c17-X=ON"})
	for want, filter := range map[string]CellFilter{
		`no cell is named "icc*"`:        {Names: []string{"gcc-*", "icc*"}},
		`Did you mean "compiler"?`:       {Values: []string{"compilr=gcc"}},
		`Use one of: 11, 17, 99.`:        {Values: []string{"c_standard=99", "c_standard=23"}},
		`no cell passes all of the filt`: {Names: []string{"gcc-*"}, Values: []string{"compiler=clang"}},
	} {
		if _, err := filter.Apply(cells); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", filter, err, want)
		}
	}
}

func TestShardsAreEvenAndKeepSharedNodesTogether(t *testing.T) {
	f := load(t, project+`axes = { compiler = ["gcc", "clang"], c_standard = [99, 11, 17], bits = [32, 64] }`)
	cells, names := cellsOf(t, f)
	for count := 1; count <= len(cells)+2; count++ {
		var all []string
		for index := range count {
			shard := Shard(cells, index, count)
			if size := len(shard) - len(cells)/count; size != 0 && size != 1 {
				t.Errorf("shard %d of %d has %d cells", index, count, len(shard))
			}
			all = append(all, namesOf(shard)...)
		}
		equal(t, slices.Sorted(slices.Values(all)), sortedSet(names))
	}
	for index := range 4 {
		graph, _, err := f.ResolveMatrix(Shard(cells, index, 4), Settings{}, nil)
		equal(t, err, nil)
		equal(t, len(graph.Nodes), 3+1) // one dep for the three standards
	}
}
