package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
)

// Test runs the tests of an action that has its stage.
func (r *Runner) Test(ctx context.Context, a *action.Action, options suite.Selection) suite.Result {
	result := suite.Result{Node: a.Node.ID, Outcome: suite.NoTests}
	if reason := missingGPU(r.Machine, a); reason != "" {
		return suite.Whole(a.Node, suite.Skipped, reason)
	}
	err := r.inTurn(ctx, action.Order{Action: a}, func(b *builder) error {
		if a.Node.Test.FromDist {
			return testInDist(ctx, b, options, &result)
		}
		return testInTree(ctx, b, options, &result)
	})
	if errors.Is(err, tree.ErrChanged) {
		err = fmt.Errorf("the source of %s was changed during the run. Run again", a.Node.Name)
	}
	if err != nil {
		result.Failure = event.FailureOf(err)
		if suite.Count(result.Cases, suite.Failed) == 0 {
			result.Cases = append(result.Cases, suite.Case{
				Name: a.Node.Name, Outcome: suite.Failed, Reason: err.Error(), Seconds: result.Seconds, Output: strings.Join(result.Failure.Excerpt, "\n"),
			})
		}
	}
	switch result.Outcome = suite.Overall(result.Cases); {
	case err != nil:
		result.Reason = err.Error()
	case result.Outcome == suite.NoTests && (options.IsPartial() || len(options.Args) > 0):
		result.Reason = "none matches the filters"
	case result.Outcome == suite.NoTests:
		result.Reason = "its build defines none, and its recipe has no test.command"
	case result.Outcome == suite.Skipped:
		result.Reason = result.Cases[0].Reason
	}
	return result
}

// findTests returns the step that runs the chosen tests of a node, or nil if there are none.
func findTests(ctx context.Context, b *builder, options suite.Selection, targets []buildsys.Target) (*suite.Suite, error) {
	home := b.Dir.State("test-tmp")
	if err := fsx.EmptyDir(home); err != nil {
		return nil, err
	}
	env := testEnvironment(b, home)
	tests, err := suiteOf(ctx, b, options, targets, env)
	if err != nil || tests == nil || tests.Whole && !options.WantsWhole(b.Node.Name) {
		return nil, err
	}
	tests.Env = append(env.List(), tests.Env...)
	return tests, nil
}

func suiteOf(ctx context.Context, b *builder, options suite.Selection, targets []buildsys.Target, env Environment) (*suite.Suite, error) {
	a, dir := b.Action, b.Dir.Dist()
	if !a.Node.Test.FromDist {
		dir = buildToolDir(b)
	}
	switch command := a.Node.Test.Command; {
	case len(command) > 0:
		program, err := env.LookPath(command[0], dir)
		if err != nil {
			return nil, fmt.Errorf("%s: test.command names %q, which is no program in %s or on PATH", a.Node.At, command[0], dir)
		}
		commands := []buildsys.Command{{Dir: dir, Args: slices.Concat([]string{program}, command[1:], options.Args)}}
		return &suite.Suite{Step: buildsys.Step{Commands: commands}, Whole: true}, nil
	case a.Node.Test.FromDist:
		if dir = installedTests(a); dir == "" {
			return nil, fmt.Errorf("%s: %s has test.from_dist, but installs no %s. Give it a test.command", a.Node.At, a.Node.Name, suite.CTestFile)
		}
	case a.Node.System == recipes.Meson:
		return suite.Meson(b.project, options)
	case a.Node.System != recipes.CMake:
		return suite.Make(ctx, a.System, b.project, b.variables(event.Test, env.List()).reveal(), options.Args), nil
	case !fsx.Exists(dir + "/" + suite.CTestFile):
		return nil, nil
	}
	cmake, err := b.runner.Machine.Tool(a.Node.Toolchain, "cmake")
	if err != nil {
		return nil, err
	}
	ctest := suite.CTest{
		CMake: cmake.Path, Tests: dir, Scratch: a.Dir.State("ctest"), BuildType: a.Node.BuildType, LibraryPath: env[libraryPathVariable], Targets: targets,
	}
	env[libraryPathVariable] = os.Getenv(libraryPathVariable)
	ctest.Env = b.variables(event.Test, env.List()).reveal()
	return ctest.Suite(ctx, options)
}

// installedTests returns the topmost folder of the dist in which the node installed a list of tests.
func installedTests(a *action.Action) (dir string) {
	for _, entry := range a.Stage {
		candidate := filepath.Join(a.Dir.Dist(), path.Dir(entry.Path))
		if path.Base(entry.Path) == suite.CTestFile && (dir == "" || strings.Count(candidate, "/") < strings.Count(dir, "/")) {
			dir = candidate
		}
	}
	return dir
}

func missingGPU(m *machine.Machine, a *action.Action) string {
	if !a.Node.Test.NeedsGPU {
		return ""
	}
	kinds := []string{a.Node.Toolchain.Kind}
	for _, dep := range a.Visible() {
		kinds = append(kinds, dep.Node.Toolchain.Kind)
	}
	return m.MissingGPU(kinds)
}

// testEnvironment returns what tests get beyond, or in place of, what other steps do. home is their HOME and TMPDIR:
// that of the other steps is part of the tree.
func testEnvironment(b *builder, home string) Environment {
	a, env := b.Action, Environment{}
	for _, name := range []string{"HOME", "TMPDIR"} {
		if b.env[name] == a.Dir.Temp() {
			env[name] = home
		}
	}
	env["PATH"], env[libraryPathVariable] = b.variables(event.Build, nil).revealShared()["PATH"], action.LibraryPath(b.visible, nil)
	if a.Node.Test.FromDist {
		// With no library path of ours, the tests also show that the dist works by itself.
		dist := Environment{}
		dist.addDist(a)
		env["PATH"] = joinPaths(dist["PATH"], env["PATH"])
		env["CMAKE_PREFIX_PATH"], env["PKG_CONFIG_PATH"] = dist["CMAKE_PREFIX_PATH"], dist["PKG_CONFIG_PATH"]
	}
	// The user's folders come last. They may hold the GPU's driver.
	env[libraryPathVariable] = joinPaths(env[libraryPathVariable], a.Node.Env[libraryPathVariable], os.Getenv(libraryPathVariable))
	env["PATH"] = joinPaths(env["PATH"], os.Getenv("PATH"))
	return env
}
