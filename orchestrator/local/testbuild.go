package local

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/observe"
	"rockbuild/orchestrator/proc"
	"rockbuild/orchestrator/suite"
	"rockbuild/orchestrator/worktree"
	"rockbuild/recipes"
)

// A testBuild builds as much of a configured tree as the chosen tests need.
type testBuild struct {
	*builder
	targets []buildsys.Target
	built   []string // sorted
	// isTouched is set if tests have run since the tree was last looked at.
	isTouched bool
}

func newTestBuild(b *builder) *testBuild {
	return &testBuild{builder: b, targets: buildsys.Targets(b.project)}
}

// prepare builds what a selection needs, and returns its tests. They are nil if there are none.
func (t *testBuild) prepare(ctx context.Context, selection suite.Selection) (tests *suite.Suite, err error) {
	needs := selection.Targets
	if len(needs) == 0 {
		needs = t.namesWhere(func(target buildsys.Target) bool { return target.ListsTests })
		// Meson's tests say what they need, also beyond the whole build.
		if !selection.IsPartial() && t.Node.System != recipes.Meson || len(t.targets) == 0 || len(t.Node.Test.Command) > 0 {
			needs = []string{buildsys.All}
		}
	}
	for isFirst := true; ; isFirst = false {
		if grew, err := t.add(ctx, needs); err != nil || !grew && !isFirst {
			return tests, err
		}
		// Listing them may run their programs.
		err = t.aside(t.Dir.State(testLitter), func() (err error) {
			tests, err = findTests(ctx, t.builder, selection, t.targets)
			return err
		})
		if err != nil || tests == nil || len(t.targets) == 0 {
			return tests, err
		}
		if needs = tests.Needs; !selection.IsPartial() {
			needs = append(needs, buildsys.All)
		}
	}
}

func (t *testBuild) namesWhere(test func(buildsys.Target) bool) (names []string) {
	for _, target := range t.targets {
		if test(target) {
			names = append(names, target.Name)
		}
	}
	return names
}

func (t *testBuild) has(name string) bool {
	return slices.Contains(t.built, name) || slices.Contains(t.built, buildsys.All) && t.isInAll(name)
}

func (t *testBuild) isInAll(name string) bool {
	return name == buildsys.All || len(t.Node.BuildTargets) == 0 &&
		slices.ContainsFunc(t.targets, func(target buildsys.Target) bool { return target.Name == name && !target.Optional })
}

// add builds some more targets, and reports whether any was new.
func (t *testBuild) add(ctx context.Context, names []string) (grew bool, err error) {
	if names = slices.DeleteFunc(slices.Clone(names), t.has); len(names) == 0 {
		return false, nil
	}
	if t.isTouched {
		t.tree.Close()
		if err = t.openTree(); err == nil {
			err = t.runConfigure(ctx)
		}
		if t.isTouched = false; err != nil {
			return true, err
		}
	}
	if t.tree.IsBuilt() {
		names = append(names, buildsys.All)
	}
	t.built = slices.Compact(slices.Sorted(slices.Values(append(t.built, names...))))
	_, err = t.runBuild(ctx, t.goalTargets(), true)
	return true, err
}

// goalTargets returns none if the whole build has all that is wanted.
func (t *testBuild) goalTargets() []string {
	if !slices.Contains(t.built, buildsys.All) {
		return t.built
	}
	beyond := slices.DeleteFunc(slices.Clone(t.built), t.isInAll)
	if len(beyond) == 0 {
		return nil
	} else if len(t.Node.BuildTargets) > 0 {
		return append(beyond, t.Node.BuildTargets...)
	}
	return append(beyond, buildsys.All)
}

// testLitter is the folder of a node's state for what is left by listing tests, or by running them a second time.
const testLitter = "test-litter"

// aside calls run, and moves what that leaves in the tree to a folder. Nothing that tests write is ever installed.
func (t *testBuild) aside(folder string, run func() error) error {
	if err := fsx.RemoveAll(folder); err != nil {
		return err
	}
	isRunners := func(name string) bool {
		return strings.HasPrefix(name, "build/.ninja_") || fsx.Within(name, "build/"+suite.MesonLogs)
	}
	var runErr error
	t.isTouched = true
	err := t.tree.AroundTests(func() {
		runErr = run()
		runErr = cmp.Or(runErr, t.runner.Dir.Save(t.Dir.SourceEdits(), t.warn))
	}, folder, buildsys.UsesMake(t.Node), isRunners)
	return cmp.Or(runErr, err)
}

// addWhatTestsMissed finds out whether tests did not pass for lack of a file that the rest of the build makes, such as a plug-in.
// Nothing declares that, so it runs them again under observation. It reports whether it has built such a file.
func (t *testBuild) addWhatTestsMissed(ctx context.Context, selection suite.Selection, cases []suite.Case) (bool, error) {
	selection.Shards, selection.Shard = 0, 0
	for _, c := range cases {
		if c.Outcome != suite.Passed && c.Reason != "Timeout" && c.Reason != "Disabled" {
			selection.Only = append(selection.Only, c.Name)
		}
	}
	unbuilt := t.namesWhere(func(target buildsys.Target) bool {
		return !target.Optional && !t.has(target.Name) && (target.File == "" || !fsx.Exists(target.File))
	})
	if len(selection.Only) == 0 || len(unbuilt) == 0 || !t.observes {
		return false, nil
	}
	t.runner.Events.Notify(t.Node.ID + ": the tests that did not pass run once more, to see whether they need a file that was not built")
	var missed []string
	err := t.aside(t.Dir.State(testLitter), func() error {
		tests, err := findTests(ctx, t.builder, selection, t.targets)
		if tests != nil {
			missed = t.filesMissedBy(ctx, tests)
		}
		return err
	})
	if err != nil || len(missed) == 0 {
		return false, err
	}
	_, err = t.add(ctx, t.namesWhere(func(target buildsys.Target) bool {
		return slices.Contains(unbuilt, target.Name) && slices.ContainsFunc(missed, func(file string) bool {
			// Nobody knows what a custom target writes, but hardly the libraries that the loader tries everywhere.
			return strings.HasPrefix(target.File+".", file+".") || target.File == "" && !tree.IsSharedLibrary(path.Base(file))
		})
	}))
	return slices.ContainsFunc(missed, fsx.Exists), err
}

// filesMissedBy runs tests, and returns the paths in the node's folder at which they found nothing.
func (t *testBuild) filesMissedBy(ctx context.Context, tests *suite.Suite) (missed []string) {
	if timeout := testTimeout(t.builder); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	trace := observe.New(observe.Options{Disk: t.runner.Disk, Table: facts.Table{}, Zone: zones(t.builder), TraitsOf: traitsOf})
	for _, command := range tests.Commands {
		process := proc.Command{
			Args: command.Args, Dir: command.Dir, Env: t.variables(event.Test, tests.Env).reveal(), SessionFile: t.Dir.State("session"), Trace: trace,
		}
		_, _ = proc.Run(ctx, process, func(output io.Reader) error {
			_, err := io.Copy(io.Discard, output)
			return err
		})
	}
	if tests.Cases != nil {
		_, _ = tests.Cases() // it removes reports that may hold credentials
	}
	for _, fact := range trace.Report().Facts {
		if _, inTree := worktree.Root(t.Dir).Name(fact.Path); inTree && fact.State == facts.Absent && !fsx.Exists(fact.Path) {
			missed = append(missed, fact.Path)
		}
	}
	return missed
}
