package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// matrix measures the googletest matrix against a loop of plain CMake builds with ccache, each in a tree that it keeps.
func (b *bench) matrix() {
	home, recipes, path := b.dir+"/matrix", check(filepath.Abs("examples/matrix/recipes.toml")), []string{"PATH=" + os.Getenv("PATH")}
	must(os.MkdirAll(home, 0o777))
	timed(home, nil, b.binary, "run", "googletest", "-B", "origin", "--cache-dir", "origin-cache")
	timed(home, nil, "cp", "-a", "origin/googletest/src", "source")
	source := home + "/source"
	var cells struct{ Include []map[string]string }
	must(json.Unmarshal(check(exec.Command(b.binary, "matrix", "-f", recipes, "--list", "--json").Output()), &cells))

	printHeader(fmt.Sprint(len(cells.Include), " cells of googletest: time (CPU use)"), "rockbuild", "CMake loop, ccache", "Faster by", "Target")
	measure := func(title, target string) {
		own := timed(home, path, b.binary, "matrix", "-f", recipes, "--source", "googletest="+source, "-B", "build", "--cache-dir", "own-cache")
		var loop cost
		for _, cell := range cells.Include {
			loop = loop.plus(plainCMake(home, source, cell))
		}
		printRow(title, own.String(), loop.String(), fmt.Sprintf("%.2fx", loop.wall.Seconds()/own.wall.Seconds()), target)
	}
	measure("Cold, empty caches", "2x")
	measure("Nothing changed", "")
	edited := source + "/googletest/src/gtest_main.cc"
	write(edited, "%s\nint edited = 1;\n", check(os.ReadFile(edited)))
	measure("Code edited in `gtest_main.cc`", "5x")
}

func plainCMake(home, source string, cell map[string]string) (total cost) {
	cmake, dir := cmakeOfRelease(cell["cmake"]), "loop/"+strings.NewReplacer("=", "_", "+", "p").Replace(cell["cell"])
	run := func(args ...string) {
		total = total.plus(timed(home, ccacheEnv(workload{}, home), append([]string{cmake}, args...)...))
	}
	if _, err := os.Stat(home + "/" + dir); err != nil {
		cxx := strings.NewReplacer("gcc", "g++", "clang", "clang++").Replace(cell["compiler"])
		run(slices.Concat(cmakeArgs(true)[1:], []string{"-S", source, "-B", dir, "-G", cell["generator"], "-DCMAKE_INSTALL_PREFIX=" + home + "/" + dir + "/prefix",
			"-DCMAKE_C_COMPILER=" + cell["compiler"], "-DCMAKE_CXX_COMPILER=" + cxx, "-DCMAKE_BUILD_TYPE=" + cell["build_type"],
			"-DCMAKE_C_FLAGS=-m" + cell["bits"], "-DCMAKE_CXX_FLAGS=-m" + cell["bits"],
			"-DCMAKE_CXX_STANDARD=" + cell["cxx_standard"], "-DBUILD_GMOCK=" + cell["defines.BUILD_GMOCK"]})...)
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
