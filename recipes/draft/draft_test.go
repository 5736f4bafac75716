package draft

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"rockbuild"
	"rockbuild/recipes"
)

func TestRecipe(t *testing.T) {
	catalogue, err := recipes.Load("", rockbuild.Catalogue)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ files, want string }{
		"includes and subdirectories": {`set(V 1.10)
PROJECT (Sampler VERSION ${V} DESCRIPTION "Fast (é) #1" LANGUAGES CXX HIP)
# find_package(zstd)
#[=[ find_package(BZip2)
]] ]=]
message("find_package(LibLZMA)" [[ ) find_package(LibLZMA) ]])
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_SOURCE_DIR}/cmake)
include(Deps)
option(BENCH "Benchmarks" OFF)
if(BENCH)
  find_package(benchmark)
endif()
add_subdirectory(test)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${PROJECT_NAME}Config.cmake DESTINATION lib)
-- cmake/Deps.cmake --
find_package(
  hiprand REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/Deps.cmake)
find_package(Threads)
find_package(${UNKNOWN})
-- test/CMakeLists.txt --
find_package(gtest)
find_package(Sampler)
-- unused/CMakeLists.txt --
find_package(ZLIB)
`, `[recipes.sampler]
description = "Fast (é) #1"
version = "1.10"
source.path = "."
toolchain = "hip"
build_deps = ["googletest"]
runtime_deps = ["hiprand"]
provides = ["Sampler"]
# Found on this machine, unless you add a recipe that provides them: Threads.
# Add these to the dependencies if you switch on the options that need them: benchmark.
`},
		"options choose the language": {"\ufeffproject(a.b)\r\noption(AMD \"\")\r\nif(AMD)\r\nenable_language(HIP)\r\nelse()\r\nenable_language(CUDA)\r\nendif()\r\ninstall(EXPORT ab-config)\r\n",
			"[recipes.\"a.b\"]\nsource.path = \".\"\ntoolchain = \"cuda\"\nprovides = [\"ab\"]\n"},
		"install rules under conditions": {`set(TOP OFF)
if(NOT DEFINED PROJECT_NAME AND CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(TOP ON)
endif()
project(p)
option(P_INSTALL "" ${TOP})
set(FLAVOUR plain)
if(SOME_CHECK)
  set(FLAVOUR rich)
endif()
function(export_as name)
  install(FILES ${name}-config.cmake DESTINATION lib)
endfunction()
macro(never_called)
  find_package(zstd)
endmacro()
if(P_INSTALL AND NOT (WIN32 OR APPLE))
  export_as(p)
else()
  export_as(q)
endif()
if(FLAVOUR STREQUAL "rich")
  find_package(ZLIB)
endif()
`, "[recipes.p]\nsource.path = \".\"\nruntime_deps = [\"zlib\"]\nprovides = [\"p\"]\n"},
		"FetchContent and presets": {`project(p)
option(P_TESTS "" OFF)
if(P_TESTS)
  FetchContent_MakeAvailable(googletest json)
endif()
install(TARGETS p)
-- CMakePresets.json --
{"configurePresets": [
  {"name": "base", "hidden": true, "cacheVariables": {"P_TESTS": true, "CMAKE_CXX_COMPILER": "g++", "OUT": "${sourceDir}/o"}},
  {"name": "default", "inherits": "base", "cacheVariables": {"LEVEL": {"type": "STRING", "value": "2"}}},
  {"name": "debug", "inherits": ["debug"], "cacheVariables": {"CMAKE_BUILD_TYPE": "Debug", "LEVEL": "0"}}]}
`, `[recipes.p]
source.path = "."
build_deps = ["googletest"]
defines.LEVEL = "2"
defines.P_TESTS = "ON"
# The defines are those of the preset default.
# The tests are built too. To leave them out, define as false: P_TESTS.
# These variables of the preset need a toolchain, a setting or a plain value: "CMAKE_CXX_COMPILER", "OUT".
# FetchContent cannot download during a build. Add a recipe of that name to the dependencies for each of: json.

[profiles.debug] # the preset of that name
build_types.p = "Debug"
defines.p.LEVEL = "0"
`},
		"tests that are off": {"project(p)\noption(BUILD_TEST \"\" OFF)\nif(BUILD_TEST)\nfind_package(GTest)\nendif()\ninstall(TARGETS p)\n", `[recipes.p]
source.path = "."
options.test = false # ` + "`rockbuild test`" + ` turns it on
when.test.defines.BUILD_TEST = true
when.test.build_deps = ["googletest"]
`},
		"a name of the catalogue": {"project(zstd VERSION ${GIT})\ninstall(FILES zstdConfig.cmake)\n", "[recipes.my_zstd]\nsource.path = \".\"\n"},
		"cut short":               {"endif() else() ) project(${NAME}) install(TARGETS a) set(\"", "[recipes.my_app]\nsource.path = \".\"\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "My App")
			if err := txtar.Write(txtar.Parse([]byte("-- CMakeLists.txt --\n"+c.files)), dir); err != nil {
				t.Fatal(err)
			}
			text, _, err := Recipe(dir, catalogue)
			if got := strings.TrimPrefix(text, "include = [\"catalogue\"]\n\n"); err != nil || got != c.want {
				t.Errorf("got %v and\n%s\nwant\n%s", err, got, c.want)
			}
			if err = os.WriteFile(dir+"/recipes.toml", []byte(text), 0o644); err == nil {
				_, err = recipes.Load(dir+"/recipes.toml", rockbuild.Catalogue)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}
