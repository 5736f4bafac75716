package local

import (
	"cmp"
	"context"
	"os"
	"slices"

	"rockbuild/orchestrator/store"
	"rockbuild/orchestrator/suite"
	"rockbuild/orchestrator/worktree"
	"rockbuild/toolchains"
)

// testInDist needs no source and no build tree. It takes out of the dist whatever the tests leave there.
func testInDist(ctx context.Context, b *builder, selection suite.Selection, result *suite.Result) error {
	b.Toolchain = cmp.Or(b.Toolchain, &toolchains.Toolchain{}) // one that a node builds is found only to compile
	b.visible = nil
	b.env = environmentOf(b, "")
	// Other nodes may have taken hours since the dist was made. What differs after this comes from the tests.
	if err := store.WriteDist(b.Action, func(edits []string) error { return b.runner.Dir.Save(edits, b.warn) }); err != nil {
		return err
	}
	tests, err := findTests(ctx, b, selection, nil)
	if err == nil {
		err = (&testRun{builder: b, tests: tests, selection: selection}).perform(ctx, result)
	}
	return cmp.Or(err, store.WriteDist(b.Action, func([]string) error { return nil }))
}

// testInTree brings as much of an action's build tree up to date as the tests need, without touching its stage, and runs them.
func testInTree(ctx context.Context, b *builder, selection suite.Selection, result *suite.Result) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	if b.tree.Phase < worktree.PartlyBuilt && !selection.IsPartial() {
		b.runner.Events.Notify(b.Node.ID + " is compiled now, because its tests run in its build tree")
	}
	if err := b.runConfigure(ctx); err != nil {
		return err
	}
	for build := newTestBuild(b); ; {
		tests, err := build.prepare(ctx, selection)
		if err == nil && b.StageHolds(b.Result) {
			err = os.RemoveAll(b.Dir.State(progressName))
		}
		if err != nil {
			return err
		}
		// Nothing declares all that a test needs. So in a tree that is built in part, tests are observed.
		run := testRun{builder: b, tests: tests, selection: selection, targets: build.targets, observes: b.observes && len(build.unbuilt()) > 0}
		testErr := build.aside(b.Dir.TestOutput(), func() error { return run.perform(ctx, result) })
		if ctx.Err() != nil || !run.observes {
			return testErr
		}
		if again, err := build.addWhatTestsMissed(ctx, run.seen, slices.ContainsFunc(result.Cases, isInDoubt)); err != nil || !again {
			return cmp.Or(testErr, err)
		}
	}
}
