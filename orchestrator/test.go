package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/toolchains"
)

// TestOptions choose the tests to run.
type TestOptions = suite.Selection

// A TestResult is how the tests of one root ended.
type TestResult struct {
	Node    string        `json:"node"` // its ID
	Outcome suite.Outcome `json:"outcome"`
	Reason  string        `json:"reason,omitempty"` // unless it passed
	Seconds float64       `json:"seconds"`
	// Cases has one named as the recipe for whatever befell the node as a whole.
	Cases   []suite.Case `json:"cases,omitempty"`
	Failure *Failure     `json:"failure,omitempty"` // of a step that ran for the tests
}

// RunTests does what Run does, and then tests each root that was built. It
// returns a result for each root, in order, and ErrFailed if a node or a test failed.
func RunTests(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options, tests TestOptions) (results []TestResult, _ error) {
	start, emit := time.Now(), options.Emit
	options.Emit = func(event Event) {
		if emit != nil && event.Kind != RunFinished { // the tests are part of the run
			emit(event)
		}
	}
	r := newRun(graph, machine, options)
	r.testing = true
	err := r.locked(ctx, func() error {
		err := r.execute(ctx)
		if err != nil && !errors.Is(err, ErrFailed) {
			return err
		}
		results = r.testRoots(ctx, tests, err == nil || options.KeepGoing)
		r.refreshCompileCommands(ctx) // tests may have needed a build tree
		r.events.emit = emit
		r.emit(Event{Kind: RunFinished, Seconds: time.Since(start).Seconds()})
		if slices.ContainsFunc(results, func(result TestResult) bool { return result.Outcome == suite.Failed }) {
			err = ErrFailed
		}
		return cmp.Or(ctx.Err(), err)
	})
	return results, err
}

func (r *run) testRoots(ctx context.Context, options TestOptions, proceed bool) []TestResult {
	results := make([]TestResult, len(r.graph.Roots))
	var gpu sync.Mutex // suites that share a GPU would starve each other of its memory
	var group sync.WaitGroup
	for i, id := range r.graph.Roots {
		t := r.byID[id]
		if !proceed || !t.state.HasStage() {
			results[i] = t.wholeResult(suite.Failed, "the build failed")
			results[i].Outcome = suite.NotBuilt
			continue
		}
		group.Go(func() {
			if t.node.Test.NeedsGPU && r.cluster == nil {
				gpu.Lock()
				defer gpu.Unlock()
			}
			results[i] = r.test(ctx, t, options)
		})
	}
	group.Wait()
	return results
}

func (t *task) wholeResult(outcome suite.Outcome, reason string) TestResult {
	return TestResult{Node: t.node.ID, Outcome: outcome, Reason: reason, Cases: []suite.Case{{Name: t.node.Name, Outcome: outcome, Reason: reason}}}
}

// test runs one root's tests.
func (r *run) test(ctx context.Context, t *task, options TestOptions) TestResult {
	result := TestResult{Node: t.node.ID, Outcome: suite.NoTests}
	if t.isPrebuilt() {
		result.Reason = "it is prebuilt"
		return result
	} else if r.cluster != nil {
		result, err := r.testAsJob(ctx, t, options)
		if err != nil {
			result = t.wholeResult(suite.Failed, err.Error())
		}
		return result
	} else if reason := r.missingGPU(t); reason != "" {
		return t.wholeResult(suite.Skipped, reason)
	}
	err := r.testHere(ctx, t, func(b *builder) error { return b.runTests(ctx, options, &result) })
	if errors.Is(err, tree.ErrChanged) {
		err = fmt.Errorf("the source of %s was changed during the run. Run again", t.node.Name)
	}
	if err != nil {
		if !errors.As(err, &result.Failure) {
			result.Failure = &Failure{Message: err.Error()}
		}
		if suite.Count(result.Cases, suite.Failed) == 0 {
			result.Cases = append(result.Cases, suite.Case{
				Name: t.node.Name, Outcome: suite.Failed, Reason: err.Error(), Seconds: result.Seconds, Output: strings.Join(result.Failure.Excerpt, "\n"),
			})
		}
	}
	switch result.Outcome = suite.Overall(result.Cases); {
	case err != nil:
		result.Reason = err.Error()
	case result.Outcome == suite.NoTests && (options.Include != nil || options.Exclude != nil):
		result.Reason = "none matches the filters"
	case result.Outcome == suite.NoTests:
		result.Reason = "its build defines none, and its recipe has no test.command"
	case result.Outcome == suite.Skipped:
		result.Reason = result.Cases[0].Reason
	}
	return result
}

// testHere waits for its turn, and calls test in the task's dist or build tree.
func (r *run) testHere(ctx context.Context, t *task, test func(*builder) error) error {
	if err := r.building.enter(ctx, 0); err != nil {
		return err
	}
	defer r.building.leave()
	release, err := r.occupy(t)
	if err != nil {
		return err
	}
	defer release()
	if t.node.Test.FromDist {
		return r.testInDist(t, test)
	}
	return r.testInTree(ctx, t, test)
}

// testInDist needs no source and no build tree. It takes out of the dist whatever the tests leave there.
func (r *run) testInDist(t *task, test func(*builder) error) error {
	t.toolchain = cmp.Or(t.toolchain, &toolchains.Toolchain{}) // one that a node builds is found only to compile
	// Other nodes may have taken hours since the dist was made. What differs after this comes from the tests.
	if err := t.writeDist(func(edits []string) error { return r.save(t, edits) }); err != nil {
		return err
	}
	testErr := test(&builder{run: r, task: t})
	return cmp.Or(testErr, t.writeDist(func([]string) error { return nil }))
}

// runTests runs the test step, and notes its cases and time in result.
func (b *builder) runTests(ctx context.Context, options TestOptions, result *TestResult) error {
	t := b.task
	if err := fsx.EmptyDir(t.dir.temp()); err != nil {
		return err
	}
	env := b.testEnvironment()
	tests, err := b.findTests(ctx, options, env)
	if err != nil || tests == nil || tests.Whole && !options.Wants(t.node.Name) {
		return err
	}
	timeout := cmp.Or(t.node.Test.Timeout, t.node.Resources.Timeout, b.run.options.Timeout)
	if tests.Whole {
		timeout = cmp.Or(options.Timeout, timeout)
	}
	tests.Env = append(env.List(), tests.Env...)
	finished, err := b.runCommands(ctx, Test, tests.Step, timeout)
	b.run.emit(finished)
	if result.Seconds = finished.Seconds; tests.Cases != nil {
		var readErr error
		result.Cases, readErr = tests.Cases()
		err = cmp.Or(err, readErr)
	}
	switch {
	case len(t.node.Test.Command) > 0 && finished.ExitCode == suite.SkipCode:
		result.Cases = t.wholeResult(suite.Skipped, fmt.Sprintf("its command ended with code %d", suite.SkipCode)).Cases
		return nil
	case err == nil && tests.Whole && (len(result.Cases) == 0 || suite.Overall(result.Cases) == suite.Failed):
		// The exit code decides: a test may print what looks like a verdict.
		result.Cases = []suite.Case{{Name: t.node.Name, Outcome: suite.Passed, Seconds: finished.Seconds}}
	}
	return err
}

// findTests returns the step that runs a node's tests, or nil if it has none.
func (b *builder) findTests(ctx context.Context, options TestOptions, env Environment) (*suite.Suite, error) {
	t, dir := b.task, b.task.dir.dist()
	if !t.node.Test.FromDist { // where the build tool runs
		commands := t.system.Build(b.project, nil).Commands
		dir = commands[len(commands)-1].Dir
	}
	switch command := t.node.Test.Command; {
	case len(command) > 0:
		program, err := env.LookPath(command[0], dir)
		if err != nil {
			return nil, fmt.Errorf("%s: test.command names %q, which is no program in %s or on PATH", t.node.At, command[0], dir)
		}
		commands := []buildsys.Command{{Dir: dir, Args: append([]string{program}, command[1:]...)}}
		return &suite.Suite{Step: buildsys.Step{Commands: commands}, Whole: true}, nil
	case t.node.Test.FromDist:
		if dir = t.installedTests(); dir == "" {
			return nil, fmt.Errorf("%s: %s has test.from_dist, but installs no %s. Give it a test.command", t.node.At, t.node.Name, suite.CTestFile)
		}
	case t.node.System == recipes.Meson:
		return suite.Meson(b.project, options)
	case t.node.System != recipes.CMake:
		return suite.Make(ctx, t.system, b.project, b.environmentOf(Test, env.List()).reveal()), nil
	case !fsx.Exists(dir + "/" + suite.CTestFile):
		return nil, nil
	}
	cmake, err := b.run.machine.Tool(t.node.Toolchain, "cmake")
	if err != nil {
		return nil, err
	}
	ctest := suite.CTest{CMake: cmake.Path, Tests: dir, Scratch: t.dir.state("ctest"), BuildType: t.node.BuildType, LibraryPath: env[libraryPathVariable]}
	env[libraryPathVariable] = os.Getenv(libraryPathVariable)
	return ctest.Suite(options)
}

// installedTests returns the topmost folder of the dist in which the node installed a list of tests.
func (t *task) installedTests() (dir string) {
	for _, entry := range t.files {
		candidate := filepath.Join(t.dir.dist(), path.Dir(entry.Path))
		if path.Base(entry.Path) == suite.CTestFile && (dir == "" || strings.Count(candidate, "/") < strings.Count(dir, "/")) {
			dir = candidate
		}
	}
	return dir
}
