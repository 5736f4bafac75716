package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
)

// matrix measures the OpenCL loader's matrix against a loop of plain CMake builds with ccache, each in a tree that it keeps.
func (b *bench) matrix() {
	origin := b.copySources("", "opencl_headers", "opencl_icd_loader")
	source, path := origin+"/opencl_icd_loader", []string{"PATH=" + os.Getenv("PATH")}
	// All cells but the 32-bit ones of GCC 7 and 9, which cannot be installed.
	command := []string{b.binary, "matrix", "opencl_icd_loader", "-f", origin + "/recipes.toml", "--cell", "*-64bit-*,clang-*,gcc-11-*"}
	var cells struct{ Include []map[string]string }
	must(json.Unmarshal(check(exec.Command(command[0], append(command[1:], "--list", "--json")...).Output()), &cells))
	// The loop gets the headers for nothing.
	timed(origin, nil, "cmake", "-S", "opencl_headers", "-B", "headers", "-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_PREFIX=prefix")
	timed(origin, nil, "cmake", "--install", "headers")

	tools := []tool{
		{"rockbuild", func(_ workload, home, dir string) cost {
			return timed(home, path, append(command, "--source", "opencl_icd_loader="+source, "-B", dir, "--cache-dir", "cache")...)
		}},
		{"CMake loop, ccache", func(_ workload, home, _ string) (total cost) {
			for _, cell := range cells.Include {
				total = total.plus(plainCMake(home, source, origin+"/prefix", cell))
			}
			return total
		}},
	}
	printComparisonHeader(tools, fmt.Sprint(len(cells.Include), " cells of the OpenCL loader"))
	b.compare(tools, "Cold, empty caches", "2x", b.rounds, func(t tool, home string, _ int) cost {
		must(errors.Join(fsx.RemoveAll(home), os.MkdirAll(home+"/cache", 0o777)))
		timed(origin, nil, "cp", "-a", "cache/sources", home+"/cache/")
		return t.build(workload{}, home, "build")
	})
	b.compare(tools, "Nothing changed", "", b.rounds, func(t tool, home string, _ int) cost { return t.build(workload{}, home, "build") })
	b.compare(tools, "Code edited in `icd.c`", "5x", b.rounds, func(t tool, home string, round int) cost {
		if home == b.home(0) {
			appendTo(source+"/loader/icd.c", "int edited%d = 1;", round)
		}
		return t.build(workload{}, home, "build")
	})
}

func plainCMake(home, source, prefix string, cell map[string]string) (total cost) {
	cmake, dir := cmakeOfRelease(cell["cmake"]), "loop/"+strings.NewReplacer("=", "_", "+", "p").Replace(cell["cell"])
	run := func(args ...string) {
		total = total.plus(timed(home, ccacheEnv(workload{env: []string{"PATH=" + os.Getenv("PATH")}}, home), append([]string{cmake}, args...)...))
	}
	if _, err := os.Stat(home + "/" + dir); err != nil {
		cxx := strings.NewReplacer("gcc", "g++", "clang", "clang++").Replace(cell["compiler"])
		run(slices.Concat(cmakeArgs(true)[1:], []string{"-S", source, "-B", dir, "-G", cell["generator"], "-DCMAKE_INSTALL_PREFIX=" + home + "/" + dir + "/prefix",
			"-DCMAKE_C_COMPILER=" + cell["compiler"], "-DCMAKE_CXX_COMPILER=" + cxx, "-DCMAKE_BUILD_TYPE=" + cell["build_type"],
			"-DCMAKE_C_FLAGS=-m" + cell["bits"], "-DCMAKE_CXX_FLAGS=-m" + cell["bits"],
			"-DCMAKE_C_STANDARD=" + cell["c_standard"], "-DCMAKE_C_EXTENSIONS=" + cell["defines.CMAKE_C_EXTENSIONS"],
			"-DBUILD_TESTING=ON", "-DCMAKE_PREFIX_PATH=" + prefix})...)
	}
	run("--build", dir, "--config", cell["build_type"], "--target", "install", "-j", strconv.Itoa(runtime.NumCPU()))
	return total
}

func cmakeOfRelease(release string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if output, _ := exec.Command(dir+"/cmake", "--version").Output(); strings.Contains(string(output), "version "+release+".") {
			return dir + "/cmake"
		}
	}
	must(fmt.Errorf("no CMake %s is on PATH", release))
	return ""
}
