package launcher

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
)

// withRemoteCcache gives a node no cache of its own. All that it shares goes through ccache's remote storage.
func withRemoteCcache(n *node) {
	shared := filepath.Dir(n.CacheDir)
	n.CacheDir, n.Ccache = filepath.Dir(n.Journal)+"/cache", "/usr/bin/ccache"
	n.env = append(n.env, "CCACHE_DISABLE=1", "CCACHE_DIR="+n.CacheDir+"/ccache", "CCACHE_REMOTE_STORAGE=file://"+shared+"/remote")
	must(n.t, fsx.WriteFile(n.CacheDir+"/ccache/ccache.conf", []byte("sloppiness = system_headers,file_stat_matches\nignore_options = -DN=*\nrecache = true")))
}

func TestCompilesHitAcrossBuildDirectoriesAndAreNeverStale(t *testing.T) {
	for _, compiler := range []string{gxx, clang, gcc} {
		setup := []func(*node){sharing(t)}
		if compiler == gcc {
			setup = append(setup, withRemoteCcache)
		}
		a, b := newNode(t, setup...), newNode(t, append(setup, func(n *node) { n.BuildDir += "-longer" })...)
		compile := compiler + " -g -Wall -I$SRC/early -isystem $DEP/include -MD -MF a.d -c $SRC/a.cpp -o a.o"
		for _, n := range []*node{a, b} {
			n.write("$DEP/include/h.h", `#define H "dep"`, "$SRC/a.cpp",
				"#include \"h.h\"\n#if __has_include(<extra.h>)\nconst char *e = \"extra\";\n#endif\nconst char *h = \"from-\" H;\nvoid f() { int unused; }")
			n.wantText(n.run(compile), "$SRC/a.cpp:6")
			n.wantCached(n == b, "the same compile")
			n.wantPaths(n.paths(false), "$SRC/early", "$DEP/include/extra.h")
			n.wantPaths(cmdline.ParseDepfile(n.read("$BUILD/a.d")), "$DEP/include/h.h")
		}
		wantSame(t, a, b, "$BUILD/a.o")

		for _, edit := range [][3]string{
			{"$DEP/include/h.h", `#define H "new"`, "from-new"},
			{"$SRC/early/h.h", `#define H "early"`, "from-early"},
			{"$SRC/h.h", `#define H "beside"`, "from-beside"},
			{"$DEP/include/extra.h", "", "extra\x00"},
		} {
			if b.write(edit[0], edit[1]); compiler == gcc {
				must(t, os.RemoveAll(b.CacheDir+"/host")) // so that ccache is asked
			}
			b.run(compile)
			b.wantText(string(b.read("$BUILD/a.o")), edit[2])
			b.run(compile)
			b.wantCached(true, "a repeat after "+edit[0])
		}
		must(t, os.Remove(b.path("$DEP/include/extra.h")))
		if b.run(compile); strings.Contains(string(b.read("$BUILD/a.o")), "extra\x00") {
			t.Error("the object outlived the header that it asked about")
		}
		b.run(compile + " -DN=1")
		b.wantCached(false, "another macro")
		b.Toolchain = digest.Of([]byte("other"))
		b.run(compile)
		b.wantCached(false, "another toolchain")
	}
}

func TestEmbeddedFilesAreNeverStale(t *testing.T) {
	n := newNode(t, sharing(t)).write("$SRC/a.c", `__asm__(".incbin \"data\"");`)
	for _, content := range []string{"first", "second"} {
		n.write("$BUILD/data", content).run("gcc -c $SRC/a.c")
		n.wantText(string(n.read("$BUILD/a.o")), content)
		n.wantPaths(n.paths(true), "$BUILD/data")
	}
}

func TestPrecompiledHeadersAreNeverStale(t *testing.T) {
	n := newNode(t, sharing(t)).write("$SRC/a.c", "#include \"pch.h\"\nconst char *s = S;", "$SRC/pch.h", `#include "s.h"`)
	for _, content := range []string{"first", "second"} {
		n.write("$SRC/s.h", `#define S "`+content+`"`).run("gcc -x c-header -c $SRC/pch.h -o $SRC/pch.h.gch")
		n.run("gcc -Winvalid-pch -Werror -c $SRC/a.c")
		n.wantText(string(n.read("$BUILD/a.o")), content)
	}
}

func TestUnwritableCachesAreNoError(t *testing.T) {
	n := newNode(t, sharing(t)).write("$SRC/a.c", "int a;", "$HOST/../cache", "a file")
	n.run("gcc -c $SRC/a.c")
	n.run("gcc -c $SRC/a.c -o cmTC_12345.o")
	if len(n.read("$BUILD/a.o")) == 0 {
		t.Error("no object")
	}
}

// configure runs CMake's probes through the launcher, and returns their answers and how many commands ran.
func (n *node) configure() (answers string, ran int) {
	n.t.Helper()
	n.write("$SRC/toolchain.cmake", `
		set(CMAKE_C_COMPILER `+gcc+`)
		set(CMAKE_C_COMPILER_LAUNCHER "`+n.launcher()+`")
		set(CMAKE_C_LINKER_LAUNCHER "`+n.launcher()+`")`,
		"$SRC/CMakeLists.txt", `
		cmake_minimum_required(VERSION 3.21)
		project(p C)
		include(CheckIncludeFile)
		include(CheckFunctionExists)
		include(CheckLibraryExists)
		include(CheckCCompilerFlag)
		include(CheckCSourceRuns)
		set(CMAKE_REQUIRED_INCLUDES "$DEP/include" $HOST)
		set(CMAKE_REQUIRED_LINK_OPTIONS "-L$DEP/lib")
		check_include_file(stdio.h A)
		check_include_file(late.h B)
		check_function_exists(no_such_function C)
		check_library_exists(late late "" D)
		check_c_compiler_flag(-fno-such-flag E)
		check_c_source_runs("#include <stdio.h>\nint main(void) { return EOF != -1; }" F)
		file(WRITE ${CMAKE_BINARY_DIR}/answers "A${A} B${B} C${C} D${D} E${E} F${F} ${CMAKE_SIZEOF_VOID_P} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} ${CMAKE_C_IMPLICIT_LINK_LIBRARIES}")`)
	n.tool("cmake", "--fresh -G Ninja --toolchain $SRC/toolchain.cmake $SRC")
	for _, r := range n.records() {
		if !r.Probe {
			n.t.Errorf("record %+v", r)
		}
		if !r.Cached {
			ran++
		}
	}
	return string(n.read("$BUILD/answers")), ran
}

func TestProbesRunOnceUnlessTheirAnswerCouldDiffer(t *testing.T) {
	shared := sharing(t)
	a, b := newNode(t, shared), newNode(t, shared, elsewhere, func(n *node) { n.Node = "other" })
	for _, n := range []*node{a, b} {
		n.write("$DEP/include/x", "", "$DEP/lib/x", "", "$HOST/x", "")
	}
	first, _ := a.configure()
	a.wantText(first, "A1 B C D E F1 8 ", "/usr/include", ";c;")
	if second, ran := b.configure(); second != first || ran != 0 {
		t.Errorf("%d commands ran again, and gave %q for %q", ran, second, first)
	}

	b.write("$DEP/include/late.h", "", "$SRC/late.c", "void late(void) {}", "$HOST/stdio.h", "#define EOF 0")
	b.run("gcc -shared $SRC/late.c -o $DEP/lib/liblate.so")
	b.records()
	third, _ := b.configure()
	b.wantText(third, "A1 B1 C D1 E F 8")

	entries, _ := filepath.Glob(b.CacheDir + "/probes/*")
	for _, path := range entries {
		data := b.read(path)
		data[len(data)/2] ^= 1
		must(t, os.WriteFile(path, data, 0o644))
	}
	if fourth, ran := b.configure(); fourth != third || ran == 0 {
		t.Errorf("with a damaged cache %d commands ran, and gave %q", ran, fourth)
	}
}
