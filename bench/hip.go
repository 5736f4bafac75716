package main

import (
	"os"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

// rocmProjects are the catalogue's recipes as the peers are told of them, each after its dependencies.
func rocmProjects(targets string) []project {
	hip := func(args ...string) []string {
		return append(args, "-DCMAKE_CXX_COMPILER=/usr/bin/hipcc", "-DBUILD_FILE_REORG_BACKWARD_COMPATIBILITY=OFF",
			"-DAMDGPU_TARGETS="+strings.ReplaceAll(targets, ",", ";"), "-DGPU_TARGETS="+strings.ReplaceAll(targets, ",", ";"))
	}
	return []project{
		{name: "rocm-cmake"},
		{name: "rocrand", deps: []string{"rocm-cmake"}, args: hip("-DBUILD_HIPRAND=OFF")},
		{name: "googletest"},
		{name: "hiprand", deps: []string{"rocrand"}, args: hip()},
		{name: "hiprand_tests", deps: []string{"hiprand", "googletest"}, args: hip("-DBUILD_TEST=ON")},
		{name: "rocprim", deps: []string{"rocm-cmake"}, args: hip()},
		{name: "hipcub", deps: []string{"rocprim"}, args: hip()},
		{name: "rocthrust", deps: []string{"rocprim"}, args: hip()},
	}
}

// hip measures real ROCm libraries. Nobody's time includes a download.
func (b *bench) hip() {
	chain := []string{"rocm-cmake", "rocrand", "googletest", "hiprand", "hiprand_tests"}
	headers := []string{"rocm-cmake", "rocprim", "hipcub", "rocthrust"}
	origin := b.copySources("settings.pins = { rocrand = '5.3.3', hiprand = '5.3.3' }", slices.Concat(headers, chain[1:])...)
	tools := b.tools()[:2] // from cold, ccache only adds work, and colcon schedules no better
	build := func(t tool, home, dir, targets string, names []string, roots ...string) cost {
		w := workload{env: []string{"HCC_AMDGPU_TARGET=" + targets}, rockbuildArgs: append(roots, "-f", origin+"/recipes.toml", "--gpu-targets", targets)}
		for _, p := range rocmProjects(targets) {
			if p.source = home + "/" + p.name; slices.Contains(names, p.name) {
				w.projects = append(w.projects, p)
			}
		}
		if !fsx.Exists(home) {
			must(os.MkdirAll(home+"/cache", 0o777))
			timed(origin, nil, "cp", "-a", "cache/sources", home+"/cache/")
			timed(origin, nil, slices.Concat([]string{"cp", "-a"}, names, []string{home})...)
		}
		return t.build(w, home, dir)
	}

	const three, four = "gfx906,gfx90a,gfx1030", "gfx803,gfx906,gfx90a,gfx1030"
	printComparisonHeader(tools, "ROCm")
	b.compare(tools, "hipCUB and rocThrust, cold", "4x", b.rounds, func(t tool, home string, _ int) cost {
		must(fsx.RemoveAll(home))
		return build(t, home, "build", three, headers, "hipcub", "rocthrust")
	})
	b.compare(tools, "`hiprand_tests` chain for three GPU targets, cold", "2x", b.rounds, func(t tool, home string, _ int) cost {
		must(fsx.RemoveAll(home))
		return build(t, home, "build", three, chain, "hiprand_tests")
	})
	b.compare(tools, "Then rocRAND with a fourth target (one run)", "3x", 1, func(t tool, home string, _ int) cost {
		return build(t, home, "build", four, chain[:2], "rocrand")
	})
}
