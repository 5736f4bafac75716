package launcher

import (
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"rockbuild/internal/budget"
	"rockbuild/toolchains/launcher/cmdline"
)

func TestOutputIsTheSameEverywhere(t *testing.T) {
	// In DWARF 5 clang records each source's checksum, and this source names its build directory.
	for _, compiler := range []string{gcc, gcc + " -g3", gcc + " -g -O2 -flto=auto", gcc + " -g -gsplit-dwarf", clang, clang + " -gdwarf-4"} {
		t.Run("", func(t *testing.T) {
			a, b := newNode(t), newNode(t, elsewhere, sharing(t))
			for _, n := range []*node{a, b} {
				n.write("$DEP/include/dep.h", `static const char *dep(void) { return __FILE__; }`,
					"$DEP/include/far.h", `static const char *far(void) { return __FILE__; }`,
					"$SRC/own.h", `static const char *own(void) { return __FILE__ __DATE__ __TIME__ __TIMESTAMP__; }`,
					"$SRC/a.c", "#include <stdio.h>\n#include <dep.h>\n#include \"$SRC/own.h\"\n#include \"$DEP/include/far.h\"\n"+
						`int main(void) { printf("%s %s %s %s", __FILE__, dep(), far(), own()); }`,
					"$SRC/b.s", ".text\nb: nop\n.section .note.GNU-stack", "$SRC/c.S", ".file \"c.S\"\n.text\nc: nop\n.section .note.GNU-stack")
				n.run(compiler + " -isystem $DEP/include -o $BUILD/a.o -c $SRC/a.c")
				if output := n.run(compiler+" -c $SRC/b.s") + n.run(compiler+" -c $SRC/c.S") + n.run(compiler+" $BUILD/a.o b.o c.o -o $BUILD/a"); output != "" {
					t.Errorf("the launcher's options caused: %s", output)
				}
				n.run(compiler + " -I$DEP/include $SRC/a.c $SRC/c.S -o both")
			}
			t.Log(compiler)
			wantSame(t, a, b, "$BUILD/a.o", "$BUILD/b.o", "$BUILD/c.o", "$BUILD/a", "$BUILD/both")
			b.wantText(b.tool("$BUILD/a", ""), "../src/a.c ../../dep/stage/include/dep.h ", "dep/stage/include/far.h ", "lib/src/own.hJan  2 1970")
		})
	}
}

func TestCMakeBuildIsTheSameEverywhereAndIncremental(t *testing.T) {
	for compiler, generator := range map[string]string{gcc: "Unix Makefiles", clang: "Ninja"} {
		a, b := newNode(t), newNode(t, elsewhere, sharing(t))
		for _, n := range []*node{a, b} {
			n.env = append(n.env, "CMAKE_GENERATOR="+generator, "CC="+compiler,
				"CMAKE_C_COMPILER_LAUNCHER="+n.launcher(), "CMAKE_C_LINKER_LAUNCHER="+n.launcher())
			n.write("$SRC/in", "#define N 1", "$SRC/main.c", "int f(void); int main(void) { return printf(\"%d\", f()) < 0; }",
				"$SRC/sub/f.c", "#include <made.h>\nint f(void) { return N; }", "$SRC/sub/CMakeLists.txt", `
				add_custom_command(OUTPUT "$SRC/made.h" COMMAND cp "$SRC/in" "$SRC/made.h" DEPENDS "$SRC/in")
				add_library(f SHARED f.c "$SRC/made.h")
				target_include_directories(f PRIVATE ..)`, "$SRC/CMakeLists.txt", `
				cmake_minimum_required(VERSION 3.21)
				project(p C)
				set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
				add_subdirectory(sub)
				add_executable(main main.c)
				target_precompile_headers(main PRIVATE <stdio.h>)
				target_link_libraries(main f)`)
			n.tool("cmake", "-DCMAKE_BUILD_TYPE=Debug $SRC")
			n.tool("cmake", "--build .")
		}
		wantSame(t, a, b, "$BUILD/sub/libf.so", "$BUILD/main")
		if output := b.tool("cmake", "--build ."); strings.Contains(output, "Building") {
			t.Errorf("a second build did:\n%s", output)
		}
		b.write("$SRC/in", "#define N 2").tool("cmake", "--build .")
		b.wantText(b.tool("$BUILD/main", ""), "2")
	}
}

func TestDebuggerFindsSourcesFromTheBuildDirectory(t *testing.T) {
	for _, compiler := range []string{gcc, clang} {
		n := newNode(t).write("$SRC/a.c", "int main(void) { return 0; /* found */ }", "$BUILD/script", "list main")
		n.run(compiler + " -g $SRC/a.c -o a")
		n.wantText(n.tool("gdb", "-batch -nx -cd "+n.BuildDir+" -x $BUILD/script $BUILD/a"), "/* found */")
	}
}

func TestBuildSystemSeesItsOwnPaths(t *testing.T) {
	for _, compiler := range []string{gcc, clang, gcc + " -fdiagnostics-color=always"} {
		n := newNode(t, elsewhere).write("$DEP/include/w.h", "#warning here", "$BUILD/made.h", "", "$SRC/local.h", "",
			"$SRC/a.c", "#include <w.h>\n#include <made.h>\n#include \"local.h\"\n#include <stdio.h>\nconst char *where = WHERE;")
		output := n.run(compiler + ` -I$DEP/include -I$BUILD -DWHERE="$SRC" -MMD -MP -o $BUILD/a.o -c $SRC/a.c`)
		n.wantText(output, "$DEP/include/w.h:1:", "$SRC/a.c:1")
		n.wantText(string(n.read("$BUILD/a.o")), "$SRC")
		depfile := n.read("$BUILD/a.d")
		n.wantPaths(cmdline.ParseDepfile(depfile), "$SRC/a.c", "$DEP/include/w.h", "$BUILD/made.h", "$SRC/local.h")
		n.wantText(string(depfile), cmdline.EscapeForMake(n.path("$BUILD/a.o"))+":", "\n/usr/include/stdio.h:\n")
	}
}

func TestJournalDescribesACompile(t *testing.T) {
	n := newNode(t).write("$SRC/a.c", "int a;")
	n.run("gcc -c $SRC/a.c")
	r := n.last()
	if r.Source != n.path("$SRC/a.c") || r.Cached || r.Probe || r.PeakMemory < 1<<20 || r.Duration <= 0 {
		t.Errorf("record %+v", r)
	}
	n.wantPaths(r.Outputs, "$BUILD/a.o")
}

func TestOtherCommandsRunUnchanged(t *testing.T) {
	n := newNode(t).write("$SRC/a.c", "int a;")
	n.wantText(n.run("cc --version"), "Free Software Foundation")
	n.wantText(n.run("echo $SRC/a.c -c"), "$SRC/a.c -c")
	n.wantText(n.run("gcc -M $SRC/a.c"), "$SRC/a.c")
	n.run(":")
	n.wantText(n.fail("no-such-compiler -c a.c"), "no-such-compiler")
	n.wantText(n.fail("gcc -c $SRC/a.c -o"), "missing filename")
	n.wantText(n.fail("gcc -c @nowhere"), "nowhere")
	n.records()

	n.run("ccache " + cmdline.ProgramName + " cc -c $SRC/a.c")
	n.run("ar qc liba.a a.o")
	if records := n.records(); len(records) != 1 {
		t.Errorf("records %+v", records)
	}
	n.script("$HOST/pipe", `printf '#include <stddef.h>\nSTRING' | "$@"`)
	n.wantText(n.tool("$HOST/pipe", cmdline.ProgramName+" gcc -DSTRING=piped -E -"), "piped")
}

func TestResponseFiles(t *testing.T) {
	var many strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&many, "-DA_RATHER_LONG_NAME_%d=\\\"a\\ b\\\"\n", i)
	}
	for _, compiler := range []string{gcc, hipcc} {
		n := newNode(t, elsewhere).write("$DEP/include/h.h", "", "$BUILD/inner", many.String(), "$BUILD/outer", `-I"$DEP/include" @inner '$SRC/a.c'`,
			"$SRC/a.c", "#include <h.h>\nconst char *s = __FILE__ A_RATHER_LONG_NAME_5999;")
		if compiler == gcc { // its driver puts all options into one variable, which Linux limits
			n.write("$BUILD/inner", many.String()[strings.Index(many.String(), "-DA_RATHER_LONG_NAME_4000"):])
		}
		n.run(compiler + " @outer -c -o a.o")
		n.wantText(string(n.read("$BUILD/a.o")), "../src/a.ca b")
		n.wantPaths(n.paths(true), "$DEP/include/h.h")
		if left, _ := os.ReadDir(n.path("$BUILD/../tmp")); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestRPaths(t *testing.T) {
	n := newNode(t).write("$SRC/a.c", "int main(void) {}", "$DEP/lib/x", "")
	n.run("gcc -shared $SRC/a.c -o $DEP/lib/libbare.so")
	link := "gcc $SRC/a.c -o a -Wl,--no-as-needed $DEP/lib/libbare.so -Wl,-rpath,$DEP/lib:/opt/one -Wl,-rpath -Wl,$BUILD -Xlinker -rpath=$SRC -Wl,-R,$ORIGIN"
	for drop, want := range map[bool]string{false: "$DEP/lib:/opt/one:$BUILD:$SRC:$ORIGIN", true: "/opt/one:$ORIGIN"} {
		n.DropRPaths = drop
		n.run(link)
		if got := n.dynamic("$BUILD/a", elf.DT_RUNPATH); !slices.Equal(got, []string{n.expand(want)}) {
			t.Errorf("DropRPaths %v: RUNPATH %q", drop, got)
		}
		n.wantPaths(n.dynamic("$BUILD/a", elf.DT_NEEDED), "$DEP/lib/libbare.so")
	}
}

func (n *node) budget(jobs int) {
	server, err := budget.Listen(budget.Limits{Jobs: jobs}, "")
	must(n.t, err)
	n.t.Cleanup(server.Close)
	n.env = append(n.env, server.Env(0)...)
}

func (n *node) script(path, text string) {
	n.write(path, "#!/bin/sh\n"+text)
	must(n.t, os.Chmod(n.path(path), 0o755))
}

func TestKilledCompileIsRetriedOnce(t *testing.T) {
	n := newNode(t).write("$SRC/a.c", "int a;")
	n.budget(2)
	n.script("$HOST/once", `[ -e killed ] || { : >killed; kill -9 $$; }; exec "$@"`)
	if output := n.run("gcc -wrapper $HOST/once -c $SRC/a.c"); output != "" || !cmdline.IsFile(n.path("$BUILD/killed")) {
		t.Errorf("output %q", output)
	}
	n.script("$HOST/always", `echo >>tries; kill -9 $$`)
	n.wantText(n.fail("gcc -wrapper $HOST/always -c $SRC/a.c"), "killed twice")
	if tries := len(n.read("$BUILD/tries")); tries != 2 {
		t.Errorf("%d tries", tries)
	}
}

func TestParallelLinkKeepsToTheBudget(t *testing.T) {
	n := newNode(t).write("$SRC/a.c", "int main(void) {}")
	n.budget(3)
	n.wantText(n.run("gcc -v -flto=64 $SRC/a.c -o a"), "'-flto=3'")
}
