package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	"rockbuild/internal/fsx"
)

const emptyProject = "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\n"

// growth measures rockbuild alone, on inputs of two sizes that differ tenfold.
func (b *bench) growth() {
	printHeader("Input", "Cold", "Nothing changed", "New build directory", "explain", "report", "package", "Peak memory")
	for _, input := range []struct {
		unit  string
		large int
		write func(home string, size int)
	}{{"nodes", 4000, writeNodes}, {"source files", 200_000, writeFiles}, {"MB in a stage", 2000, writeStage}, {"MB of log", 1000, writeLog}} {
		for _, size := range []int{input.large / 10, input.large} {
			home := b.dir + "/growth"
			write(home+"/recipes.toml", "[recipes.p]\nsource.path = 'p'\n")
			input.write(home, size)
			var all cost
			row := []string{fmt.Sprint(size, " ", input.unit)}
			// The first run after a build still reads the files that were too new to remember, so it is not shown.
			for i, args := range []string{"run", "run", "run", "run -B second", "explain", "report", "package"} {
				c := timed(home, nil, append([]string{b.binary, "--cache-dir", "cache"}, strings.Fields(args)...)...)
				if all = all.plus(c); i != 1 {
					row = append(row, seconds(c.wall))
				}
			}
			printRow(append(row, fmt.Sprint(all.memory/1e6, " MB"))...)
			must(fsx.RemoveAll(home))
		}
	}
}

// writeNodes makes a binary tree, in which the first node needs all others.
func writeNodes(home string, nodes int) {
	var recipes strings.Builder
	for i := range nodes {
		var deps []string
		for child := 2*i + 1; child < min(2*i+3, nodes); child++ {
			deps = append(deps, fmt.Sprint("n", child))
		}
		fmt.Fprintf(&recipes, "[recipes.n%d]\nsource.path = 'n%[1]d'\nruntime_deps = %s\n", i, tomlList(deps))
		write(fmt.Sprintf("%s/n%d/CMakeLists.txt", home, i), emptyProject+"install(FILES CMakeLists.txt DESTINATION share/doc/n%d)\n", i)
	}
	write(home+"/recipes.toml", "%s", recipes.String())
}

func writeFiles(home string, files int) {
	write(home+"/p/CMakeLists.txt", emptyProject+"install(FILES CMakeLists.txt DESTINATION share/doc)\n")
	for i := range files {
		write(fmt.Sprintf("%s/p/library/part%d/file%d.h", home, i/200, i), "int variable%d;\n", i)
	}
}

// writeStage installs files that do not compress.
func writeStage(home string, megabytes int) {
	const files = 20
	write(home+"/p/CMakeLists.txt", emptyProject+"install(DIRECTORY data DESTINATION share/doc)\n")
	random := rand.NewChaCha8([32]byte{})
	for i := range files {
		must(fsx.Write(fmt.Sprintf("%s/p/data/%d", home, i), func(w io.Writer) error {
			_, err := io.CopyN(w, random, int64(megabytes)*1e6/files)
			return err
		}))
	}
}

// writeLog has the install step print, because Ninja would hold a command's whole output in memory.
func writeLog(home string, megabytes int) {
	write(home+"/p/CMakeLists.txt", emptyProject+"install(FILES CMakeLists.txt DESTINATION share/doc)\n"+
		`install(CODE "execute_process(COMMAND yes %s COMMAND head -c %d)")`, strings.Repeat("x", 99), megabytes*1e6)
}
