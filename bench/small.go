package main

import (
	"fmt"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

const (
	libraries         = 40
	headersPerLibrary = 100
)

// small measures 40 shared libraries in C++, each with one source file and 100 headers.
func (b *bench) small() {
	tools, workloads := b.tools(), map[string]workload{}
	build := func(t tool, home string, _ int) cost { return t.build(workloads[home], home, "build") }
	cold := func(withPrograms bool) func(tool, string, int) cost {
		return func(t tool, home string, round int) cost {
			must(fsx.RemoveAll(home))
			workloads[home] = writeLibraries(home+"/src", withPrograms)
			return build(t, home, round)
		}
	}
	edit := func(text string) func(tool, string, int) cost {
		return func(t tool, home string, round int) cost {
			appendTo(home+"/src/"+libraryName(0)+"/source.cpp", text, round)
			return build(t, home, round)
		}
	}
	warm := func(t tool, home string, round int) cost {
		return t.build(workloads[home], home, fmt.Sprint("warm", round))
	}

	printComparisonHeader(tools, "40 libraries")
	b.compare(tools, "Cold, empty caches", "2x", b.rounds, cold(false))
	b.compare(tools, "Nothing changed", "40x", 2*b.rounds+1, build)
	b.compare(tools, "Cold, with a program in each", "2x", b.rounds, cold(true))
	b.compare(tools, "Then a comment edited in the root library", "10x", b.rounds, edit("// Comment %d."))
	b.compare(tools, "Then its code", "2x", b.rounds, edit("[[gnu::used]] static int hidden%d() { return 1; }"))
	b.compare(tools, "Then its code, with a new symbol", "2x", b.rounds, edit("int exported%d() { return 1; }"))

	tools = []tool{tools[0], conan("Conan"), conan("Conan, deployed", "--deployer=full_deploy"), tools[2]}
	for i, t := range tools {
		cold(false)(t, b.home(i), 0)
	}
	printComparisonHeader(tools, "40 libraries")
	b.compare(tools, "New build directory, warm caches", "5x", b.rounds, warm)
}

func libraryName(i int) string { return fmt.Sprintf("lib%02d", i) }

// depsOf makes a graph seven levels deep. The last library needs the whole second half, so it stands for the product.
func depsOf(i int) (deps []string) {
	switch {
	case i == libraries-1:
		for dep := i / 2; dep < i; dep++ {
			deps = append(deps, libraryName(dep))
		}
	case i > 0:
		deps = slices.Compact([]string{libraryName(i / 3), libraryName(i / 2)})
	}
	return deps
}

func writeLibraries(root string, withPrograms bool) workload {
	w, recipes := workload{rockbuildArgs: []string{"-f", root + "/recipes.toml"}}, ""
	for i := range libraries {
		name, deps := libraryName(i), depsOf(i)
		var finds, needs string
		for _, dep := range deps {
			finds += "find_package(" + dep + " REQUIRED)\n"
			needs += fmt.Sprintf("if(NOT TARGET %[1]s)\n  find_dependency(%[1]s)\nendif()\n", dep)
		}
		write(root+"/"+name+"/CMakeLists.txt", `cmake_minimum_required(VERSION 3.16)
project(%[1]s CXX)
%[2]sadd_library(%[1]s SHARED source.cpp)
target_include_directories(%[1]s PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(%[1]s PUBLIC %[3]s)
install(TARGETS %[1]s EXPORT targets)
install(DIRECTORY include/ DESTINATION include)
install(EXPORT targets DESTINATION lib/cmake/%[1]s)
install(FILES %[1]sConfig.cmake DESTINATION lib/cmake/%[1]s)
`, name, finds, strings.Join(deps, " "))
		if withPrograms {
			write(root+"/"+name+"/main.cpp", "#include <%s/h0.h>\nint main() { return %[1]s::value(); }\n", name)
			appendTo(root+"/"+name+"/CMakeLists.txt", "add_executable(run%d main.cpp)\ntarget_link_libraries(run%[1]d "+name+")\ninstall(TARGETS run%[1]d)", i)
		}
		write(root+"/"+name+"/"+name+"Config.cmake", "include(CMakeFindDependencyMacro)\n%sinclude(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)\n", needs)
		for h := range headersPerLibrary {
			write(fmt.Sprintf("%s/%s/include/%[2]s/h%d.h", root, name, h),
				"#pragma once\nnamespace %s {\nint value();\ninline int f%d(int x) { return x * %[2]d + %d; }\n}\n", name, h, i)
		}
		writeSource(root, i)
		w.projects = append(w.projects, project{name: name, source: root + "/" + name, deps: deps})
		recipes += fmt.Sprintf("[recipes.%[1]s]\nsource.path = %[1]q\nprovides = [%[1]q]\nruntime_deps = %s\n", name, tomlList(deps))
	}
	write(root+"/recipes.toml", "%s", recipes)
	return w
}

func tomlList(names []string) string { return strings.ReplaceAll(fmt.Sprintf("%q", names), " ", ", ") }

func writeSource(root string, i int) {
	name := libraryName(i)
	includes, sum := "", "0"
	for h := range headersPerLibrary {
		includes += fmt.Sprintf("#include <%s/h%d.h>\n", name, h)
	}
	for _, dep := range depsOf(i) {
		includes += "#include <" + dep + "/h0.h>\n"
		sum += " + " + dep + "::value()"
	}
	write(root+"/"+name+"/source.cpp", "%sint %s::value() { return f7(%s); }\n", includes, name, sum)
}
