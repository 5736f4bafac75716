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
