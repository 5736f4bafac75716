package main

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"rockbuild/internal/fsx"
)

// hip measures the real hiprand_tests chain. Nobody's time includes a download.
func (b *bench) hip() {
	origin := b.dir + "/origin"
	write(origin+"/recipes.toml", "include = ['catalogue']\nsettings.pins = { rocrand = '5.3.3', hiprand = '5.3.3' }\n")
	timed(origin, nil, b.binary, "fetch", "hiprand_tests", "--cache-dir", "cache")
	prepare := func(home string) {
		must(fsx.RemoveAll(home))
		must(os.MkdirAll(home+"/cache", 0o777))
		timed(home, nil, "cp", "-a", origin+"/cache/sources", "cache/")
		if home == b.home(0) {
			return // rockbuild goes first, and its unpacked sources serve the others
		}
		for _, name := range []string{"rocm-cmake", "googletest", "rocrand", "hiprand", "hiprand_tests"} {
			timed(home, nil, "cp", "-a", b.home(0)+"/build/"+name+"/src", "src-"+name)
		}
	}
	chain := func(home, targets string, projects int) workload {
		hip := func(args ...string) []string {
			return append(args, "-DCMAKE_CXX_COMPILER=/usr/bin/hipcc", "-DBUILD_FILE_REORG_BACKWARD_COMPATIBILITY=OFF",
				"-DAMDGPU_TARGETS="+strings.ReplaceAll(targets, ",", ";"), "-DGPU_TARGETS="+strings.ReplaceAll(targets, ",", ";"))
		}
		all := []project{
			{name: "rocm-cmake"},
			{name: "rocrand", deps: []string{"rocm-cmake"}, args: hip("-DBUILD_HIPRAND=OFF")},
			{name: "googletest"},
			{name: "hiprand", deps: []string{"rocrand"}, args: hip()},
			{name: "hiprand_tests", deps: []string{"hiprand", "googletest"}, args: hip("-DBUILD_TEST=ON")},
		}[:projects]
		for i := range all {
			all[i].source = home + "/src-" + all[i].name
		}
		return workload{all, []string{"HCC_AMDGPU_TARGET=" + targets}, []string{"-f", origin + "/recipes.toml", all[projects-1].name, "--gpu-targets", targets}}
	}

	const three, four, five = "gfx906,gfx90a,gfx1030", "gfx803,gfx906,gfx90a,gfx1030", "gfx803,gfx906,gfx908,gfx90a,gfx1030"
	b.printComparisonHeader("ROCm")
	b.compare("`hiprand_tests` chain for three GPU targets, cold", "1.3x", 1, func(t tool, home string, _ int) cost {
		prepare(home)
		return t.build(chain(home, three, 5), home, "build")
	})
	b.compare("The same in a new build directory, warm caches", "20x", 1, func(t tool, home string, round int) cost {
		return t.build(chain(home, three, 5), home, fmt.Sprint("warm", round))
	})
	var unmeasured sync.WaitGroup
	for i, t := range b.tools() {
		unmeasured.Go(func() { t.build(chain(b.home(i), four, 2), b.home(i), "fifth") })
	}
	unmeasured.Wait()
	b.compare("rocRAND built for four targets, then a fifth is added", "3x", 1, func(t tool, home string, _ int) cost {
		return t.build(chain(home, five, 2), home, "fifth")
	})
}
