package main

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
)

// A project is one CMake project of a workload, as the peers are told of it.
type project struct {
	name, source string
	deps, args   []string
}

// A workload is some projects, each after its dependencies, and how rockbuild is asked for the same.
type workload struct {
	projects      []project
	env           []string
	rockbuildArgs []string
}

// A tool builds a workload in home/dir, with its caches in home/cache.
type tool struct {
	name  string
	build func(w workload, home, dir string) cost
}

// tools lists rockbuild first, then the other superbuilds.
func (b *bench) tools() []tool {
	return []tool{
		{"rockbuild", func(w workload, home, dir string) cost {
			return timed(home, nil, slices.Concat([]string{b.binary, "run", "-B", dir, "--cache-dir", "cache"}, w.rockbuildArgs)...)
		}},
		{"ExternalProject", func(w workload, home, dir string) cost { return externalProject(w, home, dir, false) }},
		{"ExternalProject, ccache", func(w workload, home, dir string) cost { return externalProject(w, home, dir, true) }},
		{"colcon, ccache", colcon},
	}
}

// home is the folder of one of the tools.
func (b *bench) home(tool int) string { return fmt.Sprint(b.dir, "/tool", tool) }

func cmakeArgs(ccache bool) []string {
	args := []string{"-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=lib", "-DCMAKE_INSTALL_MESSAGE=NEVER"}
	if ccache {
		args = append(args, "-DCMAKE_C_COMPILER_LAUNCHER=ccache", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
	}
	return args
}

// ccacheEnv makes ccache hit across build directories.
func ccacheEnv(w workload, home string) []string {
	return append([]string{"CCACHE_DIR=" + home + "/cache", "CCACHE_BASEDIR=" + home, "CCACHE_NOHASHDIR=1"}, w.env...)
}

// externalProject runs a superbuild with Ninja on both levels, one install prefix, and no needless configure.
func externalProject(w workload, home, dir string, ccache bool) (total cost) {
	text := "cmake_minimum_required(VERSION 3.20)\nproject(super NONE)\ninclude(ExternalProject)\n"
	for _, p := range w.projects {
		args := strings.ReplaceAll(`"`+strings.Join(append(cmakeArgs(ccache)[1:], p.args...), `" "`)+`"`, ";", "|")
		text += fmt.Sprintf(`ExternalProject_Add(%s SOURCE_DIR %s BUILD_ALWAYS ON CONFIGURE_HANDLED_BY_BUILD ON LIST_SEPARATOR |
  DEPENDS %s
  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_BINARY_DIR}/prefix -DCMAKE_PREFIX_PATH=${CMAKE_BINARY_DIR}/prefix %s
  INSTALL_COMMAND ${CMAKE_COMMAND} --install .)
`, p.name, p.source, strings.Join(p.deps, " "), args)
	}
	must(fsx.Update(home+"/super/CMakeLists.txt", []byte(text)))
	if !fsx.Exists(home + "/" + dir) {
		total = timed(home, ccacheEnv(w, home), "cmake", "-GNinja", "-S", "super", "-B", dir)
	}
	return total.plus(timed(home, ccacheEnv(w, home), "ninja", "-C", dir))
}

func colcon(w workload, home, dir string) cost {
	args := []string{"colcon", "--log-base", "/dev/null", "build", "--merge-install", "--parallel-workers", strconv.Itoa(runtime.NumCPU()),
		"--build-base", dir + "/build", "--install-base", dir + "/install", "--paths"}
	for _, p := range w.projects {
		args = append(args, p.source)
		must(fsx.Update(p.source+"/colcon.pkg", check(json.Marshal(map[string]any{
			"name": p.name, "type": "cmake", "dependencies": append([]string{}, p.deps...), "cmake-args": append(cmakeArgs(true), p.args...),
		}))))
	}
	return timed(home, ccacheEnv(w, home), args...)
}

// compare prints one row: each tool's median time, and the fastest peer's against rockbuild's.
// The tools take turns, so that a change in the machine's speed reaches them all.
func (b *bench) compare(tools []tool, title, target string, rounds int, measure func(t tool, home string, round int) cost) {
	costs := make([][]cost, len(tools))
	for round := range rounds {
		for i, t := range tools {
			costs[i] = append(costs[i], measure(t, b.home(i), round))
		}
	}
	row, best := []string{title}, median(costs[1])
	for i := range tools {
		c := median(costs[i])
		if row = append(row, c.String()); i > 0 && c.wall < best.wall {
			best = c
		}
	}
	printRow(append(row, ratio(best, median(costs[0])), target)...)
}

func printComparisonHeader(tools []tool, title string) {
	cells := []string{title + ": time (CPU use)"}
	for _, t := range tools {
		cells = append(cells, t.name)
	}
	printHeader(append(cells, "Faster by", "Target")...)
}
