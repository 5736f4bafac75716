package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/event"
)

// A world is all that decides the output of a small graph: a C library, a HIP
// library and a program, with headers on the host. With the Root "plain", it is the graph of Gen.
type world struct {
	Code, Comment, Header, DeviceHeader, HostHeader, Data, Static, Table int

	Extra, Define                    string
	Shadow, HostShadow, Option, Edge bool
	BuildType, Compiler, GPUs        string

	Root string
	Gen  generators
}

func firstWorld(root string) world {
	return world{Root: root, Extra: "a", Edge: true, BuildType: "Release", Compiler: "host", GPUs: "gfx906"}
}

func pick(on bool, yes, no string) string {
	if on {
		return yes
	}
	return no
}

// commands gives, for each node and each of its compiles and commands that print RAN, all that the command depends on.
func (w world) commands() map[string]map[string]string {
	if w.Root != "app" {
		return w.Gen.commands()
	}
	flags := fmt.Sprint(w.BuildType, w.Compiler)
	return map[string]map[string]string{
		"base": {
			"helper.c": fmt.Sprint(flags, w.Static),
			"base.c":   fmt.Sprint(flags, []any{w.Code, w.Comment, w.Table, w.Header, w.HostHeader, w.Data, w.Define, w.Shadow, w.HostShadow, w.Option}),
		},
		"kernel": {"kernel.cpp": fmt.Sprint(w.BuildType, w.GPUs, []any{w.DeviceHeader, w.Edge, w.Header})},
		"app":    {"app.c": fmt.Sprint(flags, w.Header)},
	}
}

func (w world) files(root string) map[string]string {
	if w.Root != "app" {
		return w.Gen.files(root)
	}
	project := func(name, language, body string) string {
		return fmt.Sprintf("cmake_minimum_required(VERSION 3.16)\nproject(%s %s)\n%s\ninstall(TARGETS %s)\n", name, language, body, name)
	}
	files := map[string]string{
		"recipes.toml": fmt.Sprintf(`
[toolchains.clang]
cc = "clang-15"
[toolchains.hip]
cxxflags = ["-nogpuinc"] # HIP's headers would triple the time
[recipes.base]
source.path = "base"
defines.HOST = %q
%s
[recipes.kernel]
source.path = "kernel"
toolchain = "hip"
%s
[recipes.app]
source.path = "app"
runtime_deps = ["base", "kernel"]
`, root+"/host", pick(w.Define != "", `defines.WORD = "`+w.Define+`"`, ""), pick(w.Edge, `build_deps = ["base"]`, "")),

		"base/CMakeLists.txt": project("base", "C", `option(FAST "" `+pick(w.Option, "ON", "OFF")+`)
set(WORD none CACHE STRING "")
file(READ data.txt data)
configure_file(config.h.in config.h)
add_library(base SHARED base.c)
add_library(helper STATIC helper.c)
target_include_directories(base PRIVATE first include ${CMAKE_BINARY_DIR} ${HOST}/first ${HOST}/second)
target_compile_definitions(base PRIVATE WORD="${WORD}")
install(TARGETS helper)
install(DIRECTORY include/ DESTINATION include)`),
		"base/config.h.in":    "#cmakedefine01 FAST\n#define DATA ${data}\n",
		"base/data.txt":       fmt.Sprint(w.Data),
		"base/first/README":   "Searched first.\n",
		"base/include/base.h": fmt.Sprintf("#define HEADER %d\n", w.Header),
		"base/helper.c":       fmt.Sprintf("int helper(void) { return %d; }\n", w.Static),
		"base/base.c": fmt.Sprintf(`#include <base.h>
#include <config.h>
#include <host.h>
const char *word = WORD __FILE__; /* %d */
int base(void) { return %d + 10 * HEADER + 100 * HOST + 1000 * FAST + 10000 * DATA; }
int table[%d]; /* the program holds a copy */
`, w.Comment, w.Code*w.Code*w.Code*100, 1+w.Table),
		"host/first/README":  "Searched first.\n",
		"host/second/host.h": fmt.Sprintf("#define HOST %d\n", w.HostHeader),

		"kernel/CMakeLists.txt": project("kernel", "CXX", `add_library(kernel SHARED kernel.cpp)
foreach(target IN LISTS GPU_TARGETS)
  target_compile_options(kernel PRIVATE --offload-arch=${target})
endforeach()`),
		"kernel/device.h": fmt.Sprintf("#define DEVICE %d\n", w.DeviceHeader),
		"kernel/kernel.cpp": `#ifdef __HIP_DEVICE_COMPILE__
#include "device.h"
#else
#define DEVICE 0
#endif
#if __has_include(<base.h>)
#include <base.h>
#else
#define HEADER 7
#endif
__attribute__((device)) int value = DEVICE + 10 * HEADER;
`,
		"app/CMakeLists.txt": project("app", "C", "add_executable(app app.c)\ntarget_link_libraries(app -lbase -lhelper)"),
		"app/app.c":          "#include <base.h>\nextern int table[];\nint base(void), helper(void);\nint main(void) { return table[0] + base() + helper() + HEADER; }\n",
	}
	if w.Extra != "" {
		files["base/include/"+w.Extra+".h"] = "/* installed, and never included */\n"
	}
	if w.Shadow {
		files["base/first/base.h"] = "#define HEADER 9\n"
	}
	if w.HostShadow {
		files["host/first/host.h"] = "#define HOST 9\n"
	}
	return files
}

// A lab is a folder in which worlds are built.
type lab struct {
	root    string
	written map[string]string
	// clean remembers the dist of each world's clean build.
	clean map[world]tree.Manifest
	// built has, for each node, the world of its last build step, where that is known.
	built map[string]world
}

// failer is what testing.T and rapid.T have in common.
type failer interface{ Fatalf(string, ...any) }

func newLab(t *testing.T) *lab {
	return &lab{root: t.TempDir(), clean: map[world]tree.Manifest{}, built: map[string]world{}}
}

func must(t failer, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// write makes the files those of a world. With backdate, what changes gets an mtime from long ago.
func (l *lab) write(t failer, w world, backdate bool) {
	files := w.files(l.root)
	for name := range l.written {
		if _, kept := files[name]; !kept {
			must(t, os.Remove(filepath.Join(l.root, name)))
		}
	}
	for name, text := range files {
		if old, known := l.written[name]; !known || old != text {
			path := filepath.Join(l.root, name)
			must(t, fsx.WriteFile(path, []byte(text)))
			if past := time.Unix(1e9, 0); backdate {
				must(t, os.Chtimes(path, past, past))
			}
		}
	}
	l.written = maps.Clone(files)
}

func (l *lab) command(w world, buildDir string, args ...string) *exec.Cmd {
	command := exec.Command("rockbuild", append([]string{"run", w.Root, "-j2", "-B", buildDir, "--cache-dir", "cache",
		"--build-type", w.BuildType, "--toolchain", w.Compiler, "--gpu-targets", w.GPUs}, args...)...)
	command.Dir = l.root
	return command
}

func (l *lab) run(t failer, w world, buildDir string, args ...string) (output string, dist tree.Manifest) {
	printed, err := l.command(w, buildDir, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	dist, err = tree.Scan(filepath.Join(l.root, buildDir, w.Root, "dist"), nil)
	must(t, err)
	return string(printed), dist
}

// runAndCount builds the world in buildDir, and checks that no command runs whose inputs are those of its last run.
func (l *lab) runAndCount(t failer, w world, buildDir string) (output string, dist tree.Manifest) {
	output, dist = l.run(t, w, buildDir, "--json")
	for line := range strings.Lines(output) {
		var step event.Event
		if json.Unmarshal([]byte(line), &step) != nil || step.Kind != event.StepFinished || step.Step != event.Build {
			continue
		}
		log, err := os.ReadFile(step.Path)
		must(t, err)
		names := saidRan(string(log))
		for _, compile := range step.Compiles {
			names = append(names, filepath.Base(compile.Source))
		}
		before, known := l.built[step.Node]
		for i, name := range names {
			inputs, listed := w.commands()[step.Node][name]
			if !listed || slices.Contains(names[:i], name) || known && inputs == before.commands()[step.Node][name] {
				t.Fatalf("%s ran %s needlessly, from\n%+v to\n%+v\n%s\n%s", step.Node, name, before, w, log, output)
			}
		}
		l.built[step.Node] = w
	}
	return output, dist
}

// checkAgainstClean builds the world in buildDir, and compares that with a build that has no cache and a new directory.
func (l *lab) checkAgainstClean(t failer, w world, buildDir string) (output string) {
	output, dist := l.runAndCount(t, w, buildDir)
	if l.clean[w] == nil {
		must(t, fsx.RemoveAll(filepath.Join(l.root, "clean-build")))
		_, l.clean[w] = l.run(t, w, "clean-build", "--no-cache", "--no-split")
	}
	for _, change := range tree.Diff(l.clean[w], dist) {
		t.Fatalf("%s is %s against a clean build of %+v\n%s", change.Path(), change.Verb(), w, output)
	}
	if again, _ := l.run(t, w, buildDir); strings.Contains(again, " took ") {
		t.Fatalf("a second run did work again:\n%s\n%s", output, again)
	}
	return output
}
