package local

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/suite"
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
		if len(t.targets) == 0 || len(t.Node.Test.Command) > 0 {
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
	if earlier, isCurrent := t.tree.Has(); isCurrent && len(earlier) == 0 {
		names = append(names, buildsys.All)
	} else if isCurrent {
		names = append(names, earlier...)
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

// testLitter is the folder of a node's state for what is left by listing tests.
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
