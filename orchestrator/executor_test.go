package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"rockbuild/internal/budget"
	"rockbuild/internal/fsx"
	"rockbuild/internal/testbin"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/orchestrator/machine"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

func TestMain(m *testing.M) { testbin.Main(m) }

type states = map[string]event.State

// A workspace is a folder of real projects, which the executor builds in this process so that the race detector sees it.
type workspace struct {
	*testing.T
	dir, recipes string
}

func newWorkspace(t *testing.T) *workspace { return &workspace{T: t, dir: t.TempDir()} }

func (w *workspace) check(errs ...error) {
	w.Helper()
	if err := errors.Join(errs...); err != nil {
		w.Fatal(err)
	}
}

func (w *workspace) write(name, text string) { w.check(fsx.WriteFile(w.dir+"/"+name, []byte(text))) }

// add makes a CMake project. It is unconfined, because the nodes signal to each other through files.
func (w *workspace) add(name, settings, cmake string) {
	w.recipes += fmt.Sprintf("[recipes.%s]\nsource.path = %[1]q\nunconfined = true\n%s\n", name, settings)
	w.write("recipes.toml", w.recipes)
	w.write(name+"/CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\ninstall(FILES CMakeLists.txt DESTINATION "+name+")\n"+cmake)
}

// addScript makes a project whose build step runs a shell script in the workspace.
func (w *workspace) addScript(name, settings, script string) {
	w.add(name, settings, "add_custom_target(work ALL COMMAND timeout 60 sh "+name+".sh WORKING_DIRECTORY ../../..)")
	w.write(name+".sh", script)
}

func (w *workspace) run(ctx context.Context, options orchestrator.Options, roots ...string) (states, error) {
	host := machine.Open(cache.Open(w.dir+"/cache", ""))
	defer host.Close()
	file, err := recipes.Load(w.dir+"/recipes.toml", os.DirFS(w.dir))
	w.check(err)
	graph, err := file.Resolve(roots, file.Settings, host)
	binary, binaryErr := exec.LookPath("rockbuild")
	build, buildErr := layout.Resolve(w.dir + "/build")
	w.check(err, binaryErr, buildErr)
	ended, watch := states{}, options.Emit
	options.Binary, options.BuildDir, options.Limits = binary, build, budget.Limits{Jobs: 3, Memory: 64 << 30}
	options.Emit = func(ev event.Event) {
		if ev.Kind == event.NodeFinished {
			if ended[ev.Node] = ev.State; ev.Failure != nil {
				w.Log(ev.Node, *ev.Failure)
			}
		}
		if watch != nil {
			watch(ev)
		}
	}
	return ended, orchestrator.Run(ctx, graph, host, options)
}

// expect builds the diamond, and checks the error and the states of base, left, right and top.
func (w *workspace) expect(ctx context.Context, options orchestrator.Options, wantErr error, s ...event.State) {
	w.Helper()
	got, err := w.run(ctx, options, "top")
	if want := (states{"base": s[0], "left": s[1], "right": s[2], "top": s[3]}); !errors.Is(err, wantErr) || !maps.Equal(got, want) {
		w.Fatalf("got %v and %v, want %v and %v", got, err, want, wantErr)
	}
}

func newDiamond(t *testing.T, left, right string) *workspace {
	w := newWorkspace(t)
	w.add("base", "", "")
	w.addScript("left", `runtime_deps = ["base"]`, left)
	w.addScript("right", `runtime_deps = ["base"]`, right)
	w.add("top", `runtime_deps = ["left", "right"]`, "")
	return w
}

const (
	built, cached, current       = event.Built, event.Cached, event.Current
	failed, skipped, interrupted = event.Failed, event.Skipped, event.Interrupted
)

// signals is a folder that steps may watch. Anywhere else, a file that appears while they look would spoil their result.
const signals = "cache/compiles/"

func touch(name string) string   { return "touch " + signals + name + "\n" }
func waitFor(name string) string { return "until [ -e " + signals + name + " ]; do sleep 0.02; done\n" }

func TestDiamondRunsInParallelAndIsRestored(t *testing.T) {
	w, none := newDiamond(t, touch("l")+waitFor("r"), touch("r")+waitFor("l")), orchestrator.Options{}
	w.expect(t.Context(), none, nil, built, built, built, built)
	w.expect(t.Context(), none, nil, current, current, current, current)
	w.check(os.RemoveAll(w.dir + "/build"))
	w.expect(t.Context(), none, nil, cached, cached, cached, cached)
	if !fsx.Exists(w.dir + "/build/top/dist/base/CMakeLists.txt") {
		t.Error("the dist lacks the file of base")
	}
}

func TestFailureStopsTheOthersUnlessKeepGoing(t *testing.T) {
	w := newDiamond(t, waitFor("r")+"false", touch("r")+waitFor("go"))
	w.expect(t.Context(), orchestrator.Options{}, orchestrator.ErrFailed, built, failed, interrupted, skipped)
	afterFailure := func(ev event.Event) {
		if ev.State == failed {
			_ = fsx.WriteFile(w.dir+"/"+signals+"go", nil)
		}
	}
	w.expect(t.Context(), orchestrator.Options{KeepGoing: true, Emit: afterFailure}, orchestrator.ErrFailed, current, failed, built, skipped)
}

func TestCancelledRunResumes(t *testing.T) {
	script := waitFor("go")
	w := newDiamond(t, script, script)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.expect(ctx, orchestrator.Options{Emit: func(ev event.Event) {
		if ev.Kind == event.StepStarted && ev.Node == "left" && ev.Step == event.Build {
			cancel()
		}
	}}, context.Canceled, built, interrupted, interrupted, skipped)
	w.write(signals+"go", "")
	w.expect(t.Context(), orchestrator.Options{Emit: func(ev event.Event) {
		if ev.Node == "left" && ev.Step == event.Configure {
			t.Error("left is configured again")
		}
	}}, nil, current, built, built, built)
}

// The compiler notes when each compile begins and ends. It holds the first ones until three overlap, and each a little longer.
const countingCompiler = `#!/bin/sh
case "$*" in *"-c "*unit*)
  log=$(dirname "$0")/overlap
  echo + >>"$log"
  for i in $(seq 1000); do [ "$(grep -c + "$log")" -ge 3 ] && break; sleep 0.02; done
  sleep 0.2
  echo - >>"$log"
esac
exec gcc "$@"
`

func TestJobsCapAllNodesAndServeOneAlone(t *testing.T) {
	w := newWorkspace(t)
	w.check(os.WriteFile(w.dir+"/cc", []byte(countingCompiler), 0o755))
	w.recipes = fmt.Sprintf("[toolchains.counting]\ncc = %q\n", w.dir+"/cc")
	for name, generator := range map[string]string{"a": "Ninja", "b": "Ninja", "c": "Unix Makefiles", "alone": "Ninja"} {
		w.add(name, fmt.Sprintf("toolchain = \"counting\"\ngenerator = %q", generator), "enable_language(C)\nfile(GLOB units *.c)\nadd_library(units OBJECT ${units})")
		for i := range 4 {
			w.write(fmt.Sprintf("%s/unit%d.c", name, i), "int "+name+";")
		}
	}
	for _, roots := range [][]string{{"a", "b", "c"}, {"alone"}} {
		w.write("overlap", "")
		_, err := w.run(t.Context(), orchestrator.Options{Options: local.Options{NoCache: true}}, roots...)
		log, readErr := os.ReadFile(w.dir + "/overlap")
		w.check(err, readErr)
		running, most := 0, 0
		for mark := range strings.FieldsSeq(string(log)) {
			running += map[string]int{"+": 1, "-": -1}[mark]
			most = max(most, running)
		}
		if compiles := strings.Count(string(log), "+"); most != 3 || compiles != 4*len(roots) {
			t.Errorf("%v: %d compiles, at most %d at once; want %d and 3", roots, compiles, most, 4*len(roots))
		}
	}
}
