package recipes

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"rockbuild"
)

func catalogue(t testing.TB) *File {
	t.Helper()
	f, err := Load("", rockbuild.Catalogue)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestCatalogueIsDescribed(t *testing.T) {
	f := catalogue(t)
	equal(t, strings.Join(f.Names(), " "), "benchmark bzip2 elfutils googletest hipcub hipcub_tests hiprand hiprand_tests libdrm numactl "+
		"opencl_headers opencl_icd_loader rocm-cmake rocm_smi_lib rocprim rocprim_tests rocrand rocrand_tests rocthrust rocthrust_tests sqlite xz zlib zstd")
	equal(t, f.DefaultNames(), nil)
	for _, name := range f.Names() {
		info, err := f.Describe(name)
		if err != nil || info.Description == "" || info.Homepage == "" {
			t.Errorf("%s: %+v, %v", name, info, err)
		}
		for _, release := range info.Releases {
			if release.License == "" || release.SHA256 == "" || release.Version == "" {
				t.Errorf("%s: %+v", name, release)
			}
			// CI can build exactly what Debian carries.
			if release.NeverBuilt == strings.HasPrefix(release.Source, "apt:") {
				t.Errorf("%s %s from %s: never_built is %v", name, release.Version, release.Source, release.NeverBuilt)
			}
		}
	}
}

func TestCatalogueOnDiskEqualsEmbedded(t *testing.T) {
	f, err := Load("../recipes.toml", nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, f.Names(), catalogue(t).Names())
	equal(t, f.DefaultNames(), nil)
}

func TestHIPChoosesTheReleases(t *testing.T) {
	f := catalogue(t)
	for hip, want := range map[string][4]string{
		"5.2.21153-0": {"5.4.0", "5.7.1", "5.7.1", "5.7.1"},
		"6.4.43484":   {"6.3.2", "5.7.1", "6.4.3", "6.4.4"},
		"7.1.0-abc":   {"7.2.3", "7.2.3", "7.2.3", "7.2.3"},
	} {
		m := machine{"hip": hip, "cmake": "3.25.1"}
		all := resolve(t, f, Settings{}, m, f.Names()...)
		for i, names := range []string{
			"rocm-cmake", "rocrand rocrand_tests hiprand hiprand_tests", "rocprim hipcub rocprim_tests hipcub_tests", "rocthrust rocthrust_tests",
		} {
			for name := range strings.FieldsSeq(names) {
				equal(t, all[name].Version, want[i])
			}
		}
		// A node is the same whatever is asked for with it, or it would be built twice.
		for _, name := range f.Names() {
			for id, n := range resolve(t, f, Settings{}, m, name) {
				if hip[0] == '6' && strings.HasPrefix(name, "rocrand") && strings.HasPrefix(id, "rocrand") {
					equal(t, n.Version, "6.4.3") // hipRAND, which has no 6.4, does not hold it back
				} else if !reflect.DeepEqual(n, all[id]) {
					t.Errorf("with HIP %s, %s for %s is %+v, not %+v", hip, id, name, n, all[id])
				}
			}
		}
	}
}

func TestTestsNodes(t *testing.T) {
	f := catalogue(t)
	nodes := resolve(t, f, Settings{}, machine{"hip": "5.2"}, "HIPrand_tests", "rocprim_tests")
	tests := nodes["hiprand_tests"]
	equal(t, tests.Source, nodes["hiprand"].Source)
	equal(t, tests.BuildDeps, []string{"googletest", "rocm-cmake"})
	equal(t, tests.RuntimeDeps, []string{"hiprand", "rocrand"})
	equal(t, tests.Install.Only, []string{"bin/test_*"})
	equal(t, tests.Provides, nil)
	equal(t, []string{tests.Defines["BUILD_TEST"], nodes["hiprand"].Defines["BUILD_TEST"]}, []string{"ON", "OFF"})
	equal(t, nodes["rocprim_tests"].GPUTargets, []string{"gfx90a"})
	equal(t, slices.Concat(nodes["rocprim"].GPUTargets, nodes["googletest"].GPUTargets), nil)

	newest := resolve(t, f, Settings{}, nil, "rocprim_tests")["rocprim_tests"]
	equal(t, newest.Defines["USE_SYSTEM_LIB"], "ON")
	equal(t, []string{newest.Source.Owner, newest.Source.Subdir, newest.Source.Folders[0]}, []string{"rocprim", "projects/rocprim", "shared"})
}

func TestWhatROCm7AsksFor(t *testing.T) {
	f := catalogue(t)
	nodes := resolve(t, f, Settings{Options: map[string]bool{"benchmark": true}}, machine{"hip": "7.2"}, "rocrand", "rocthrust_tests")
	equal(t, nodes["benchmark"].Version, "1.9.1")
	equal(t, slices.Contains(nodes["rocthrust_tests"].RuntimeDeps, "sqlite"), true)
	equal(t, nodes["rocthrust"].Defines["BUILD_BENCHMARKS"], "ON")
	_, err := f.Resolve([]string{"rocrand"}, Settings{
		Options: map[string]bool{"benchmark": true}, Pins: map[string]string{"rocrand": "7.2.3", "benchmark": "1.7.1"},
	}, nil)
	equal(t, strings.Contains(err.Error(), "needs benchmark >= 1.9.1"), true)
}

func TestDebianProfileNeedsOnlyApt(t *testing.T) {
	f := catalogue(t)
	profile, err := f.Profile("debian")
	equal(t, err, nil)
	for _, n := range resolve(t, f, profile, nil, "elfutils") {
		equal(t, n.Source.URLs[0].String()[:4], "apt:")
	}
	nodes := resolve(t, f, Settings{}, nil, "zlib", "zstd")
	equal(t, nodes["zlib"].Version+" "+nodes["zstd"].Version, "1.3.1 1.5.7")
	equal(t, nodes["zstd"].Source.Subdir, "build/cmake")
}

func TestLoaderMatrix(t *testing.T) {
	f := catalogue(t)
	cells, err := f.Cells("")
	equal(t, err, nil)
	counts := map[string]int{}
	for _, cell := range cells {
		counts[cell.Values["compiler"]+" "+cell.Values["cmake"]+" "+cell.Values["generator"]]++
	}
	equal(t, counts, map[string]int{
		"gcc-7 3.16 Unix Makefiles": 16, "clang-8 3.16 Unix Makefiles": 16,
		"gcc-9 3.21 Ninja Multi-Config": 12, "gcc-11 3.21 Ninja Multi-Config": 12,
		"clang-11 3.21 Ninja Multi-Config": 12, "clang-13 3.21 Ninja Multi-Config": 12,
	})
	equal(t, cells[0].Name, "gcc-7-cmake3.16-Makefiles-Debug-c99-32bit-test=true-CMAKE_C_EXTENSIONS=ON")
	graph, _, err := f.ResolveMatrix(cells, Settings{}, nil)
	equal(t, err, nil)
	equal(t, []int{len(graph.Roots), len(graph.Nodes)}, []int{80, 96})
}

func BenchmarkCatalogue(b *testing.B) {
	for b.Loop() {
		resolve(b, catalogue(b), Settings{}, machine{"hip": "5.2", "cmake": "3.25.1"}, "hiprand_tests")
	}
}
