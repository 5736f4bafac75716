package local

import (
	"cmp"
	"context"
	"os"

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
		err = runTests(ctx, b, tests, selection, result)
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
		testErr := build.aside(b.Dir.TestOutput(), func() error { return runTests(ctx, b, tests, selection, result) })
		if ctx.Err() != nil || !selection.IsPartial() {
			return testErr
		}
		if again, err := build.addWhatTestsMissed(ctx, selection, result.Cases); err != nil || !again {
			return cmp.Or(testErr, err)
		}
	}
}
