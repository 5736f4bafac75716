package e2e

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
)

var (
	sequences = flag.Int("sequences", 6, "random sequences of edits to try")
	kills     = flag.Int("kills", 10, "random kills to try")
)

// seedOf returns the seed of the edits and kills. The Makefile gives a new one each time.
func seedOf(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ROCKBUILD_TEST_SEED"), "1"), 10, 64)
	must(t, err)
	t.Logf("ROCKBUILD_TEST_SEED=%d", seed)
	return seed
}

// editsOf returns the edits for the graph of a root.
func editsOf(root string) map[string]func(*world) {
	return map[string]map[string]func(*world){"app": edits, "plain": generatorEdits}[root]
}

func next[T comparable](value *T, choices ...T) {
	*value = choices[(slices.Index(choices, *value)+1)%len(choices)]
}

// edits are the changes to a world. Each cycles through few values, so that sequences come back to earlier states.
var edits = map[string]func(*world){
	"code":                         func(w *world) { next(&w.Code, 0, 1, 2) },
	"size of exported data":        func(w *world) { next(&w.Table, 0, 1) },
	"comment":                      func(w *world) { next(&w.Comment, 0, 1) },
	"header":                       func(w *world) { next(&w.Header, 0, 1) },
	"static library":               func(w *world) { next(&w.Static, 0, 1) },
	"file that configure reads":    func(w *world) { next(&w.Data, 0, 1) },
	"device-only header":           func(w *world) { next(&w.DeviceHeader, 0, 1, 2) },
	"host header":                  func(w *world) { next(&w.HostHeader, 0, 1) },
	"rename, delete or add a file": func(w *world) { next(&w.Extra, "a", "b", "") },
	"add, change or drop a define": func(w *world) { next(&w.Define, "", "one", "two") },
	"shadowing header":             func(w *world) { w.Shadow = !w.Shadow },
	"shadowing host header":        func(w *world) { w.HostShadow = !w.HostShadow },
	"option default":               func(w *world) { w.Option = !w.Option },
	"edge":                         func(w *world) { w.Edge = !w.Edge },
	"build type":                   func(w *world) { next(&w.BuildType, "Release", "Debug") },
	"compiler":                     func(w *world) { next(&w.Compiler, "host", "clang") },
	"GPU list":                     func(w *world) { next(&w.GPUs, "gfx906", "gfx906,gfx1030") },
}

// TestIncrementalEqualsClean applies random edits, and checks each run: it equals a clean build, and repeats no command.
func TestIncrementalEqualsClean(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{"checks": strconv.Itoa(*sequences), "seed": strconv.FormatUint(seedOf(t), 10), "nofailfile": "true"} {
		must(t, flag.Set("rapid."+name, value))
	}
	l := newLab(t)
	rapid.Check(t, func(t *rapid.T) {
		// rapid favours the first of its choices; a generator that it seeds takes all edits alike.
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), rapid.Uint64().Draw(t, "stream")))
		w, dir := firstWorld(pick(random.IntN(3) == 0, "app", "plain")), "build"
		edits := editsOf(w.Root)
		names := slices.Sorted(maps.Keys(edits))
		for _, old := range []string{"build", "moved", "cache/stages"} {
			must(t, fsx.RemoveAll(filepath.Join(l.root, old)))
		}
		l.write(t, w, false)
		clear(l.built)
		l.runAndCount(t, w, dir)
		for range rapid.IntRange(2, 4).Draw(t, "runs") {
			before := w
			for range 1 + random.IntN(2) {
				name := names[random.IntN(len(names))]
				t.Log("edit:", name)
				edits[name](&w)
			}
			at := func(name string) string { return filepath.Join(l.root, dir, name) }
			backdate := random.IntN(2) == 0
			unread := before
			unread.Gen.Readme = w.Gen.Readme
			mishap := random.IntN(10)
			switch mishap {
			case 0:
				t.Log("the edit is made during a build")
				next(&before.Code, 0, 1, 2)
				next(&before.Gen.Table, 0, 1, 2)
				clear(l.built)
				l.write(t, before, false)
				command := l.command(before, dir)
				must(t, command.Start())
				time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
				l.write(t, w, backdate)
				_ = command.Wait() // it may have seen half of the edit
			case 1:
				t.Log("a stage is changed by hand")
				must(t, os.WriteFile(at(pick(w.Root == "app", "base/stage/include/base.h", "tables/stage/include/table.h")), []byte("#error\n"), 0))
				must(t, os.Remove(at(pick(w.Root == "app", "kernel/stage/lib/libkernel.so", "plain/stage/made"))))
			case 2:
				t.Log("the dist is changed by hand")
				must(t, os.WriteFile(at(pick(w.Root == "app", "app/dist/bin/app", "plain/dist/program")), nil, 0))
				must(t, os.Remove(at(pick(w.Root == "app", "app/dist/lib/libbase.so", "plain/dist/made"))))
			case 3:
				t.Log("the build directory is moved")
				from := at("")
				clear(l.built)
				next(&dir, "build", "moved")
				must(t, os.Rename(from, at("")))
			}
			l.write(t, w, backdate)
			if output := l.checkAgainstClean(t, w, dir); w == unread && mishap > 3 && strings.Contains(output, string(event.StepStarted)) {
				t.Fatalf("a step ran, though nothing that one reads has changed:\n%s", output)
			}
		}
	})
}

// TestKilledAtAnyMoment sends SIGKILL at random moments, to rockbuild or to all its processes, and compares what resuming gives.
func TestKilledAtAnyMoment(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(seedOf(t), 0))
	for _, root := range []string{"app", "plain"} {
		killAtRandom(t, random, firstWorld(root), (*kills+1)/2)
	}
}

func killAtRandom(t *testing.T, random *rand.Rand, w world, times int) {
	l, edits, window := newLab(t), editsOf(w.Root), time.Second
	changes := slices.Sorted(maps.Keys(edits))
	if w.Root == "app" { // its clean builds are slow, and these come back to few worlds
		changes = []string{"code", "header", "option default", "shadowing header"}
	}
	for killed := 0; killed < times; {
		edits[changes[random.IntN(len(changes))]](&w)
		clear(l.built)
		l.write(t, w, false)
		// Without the earlier stages there is work to interrupt. Sometimes they stay, so that a restore is interrupted.
		for _, dir := range [][]string{{"cache/stages"}, {"cache/stages"}, {"cache", "build"}, {"build"}}[random.IntN(4)] {
			must(t, fsx.RemoveAll(filepath.Join(l.root, dir)))
		}
		for range 1 + random.IntN(3) {
			command := l.command(w, "build")
			must(t, command.Start())
			delay, everything := time.Duration(random.Float64()*random.Float64()*float64(window)), random.IntN(2) == 0
			timer := time.AfterFunc(delay, func() { kill(command.Process, everything) })
			err := command.Wait()
			if timer.Stop(); command.ProcessState.Sys().(syscall.WaitStatus).Signaled() {
				killed++
				window = min(window*11/10, 4*time.Second)
			} else if window = window * 9 / 10; err != nil && !everything {
				t.Fatalf("a run after a kill failed: %v", err)
			}
		}
		l.checkAgainstClean(t, w, "build")
	}
}

// kill sends SIGKILL to a process, and with everything to its descendants, as when a container is stopped.
func kill(process *os.Process, everything bool) {
	var doomed []int
	for queue := []int{process.Pid}; everything && len(queue) > 0; queue = queue[1:] {
		lists, _ := filepath.Glob("/proc/" + strconv.Itoa(queue[0]) + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(child)
				queue, doomed = append(queue, pid), append(doomed, pid)
			}
		}
	}
	for _, pid := range doomed {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	_ = process.Kill()
}
