package local

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/store"
	"rockbuild/orchestrator/suite"
	"rockbuild/orchestrator/worktree"
	"rockbuild/toolchains"
)

// testInDist needs no source and no build tree. It takes out of the dist whatever the tests leave there.
func testInDist(b *builder, test func() error) error {
	b.Toolchain = cmp.Or(b.Toolchain, &toolchains.Toolchain{}) // one that a node builds is found only to compile
	b.visible = nil
	b.env = environmentOf(b, "")
	// Other nodes may have taken hours since the dist was made. What differs after this comes from the tests.
	if err := store.WriteDist(b.Action, func(edits []string) error { return b.runner.Dir.Save(edits, b.warn) }); err != nil {
		return err
	}
	testErr := test()
	return cmp.Or(testErr, store.WriteDist(b.Action, func([]string) error { return nil }))
}

// testInTree brings an action's build tree up to date, without touching its stage, and calls test.
// Nothing that the tests leave there is ever installed.
func testInTree(ctx context.Context, b *builder, test func() error) error {
	if err := b.open(ctx); err != nil {
		return err
	}
	if b.tree.Phase < worktree.Built {
		b.runner.Events.Notify(b.Node.ID + " is compiled now, because its tests run in its build tree")
	}
	if err := b.runConfigure(ctx); err != nil {
		return err
	}
	if _, err := b.runBuild(ctx, true); err != nil {
		return err
	}
	if err := errors.Join(fsx.RemoveAll(b.Dir.TestOutput()), os.RemoveAll(b.Dir.State(progressName))); err != nil {
		return err
	}
	var testErr error
	run := func() {
		testErr = test()
		testErr = cmp.Or(testErr, b.runner.Dir.Save(b.Dir.SourceEdits(), b.warn))
	}
	isRunners := func(name string) bool {
		return strings.HasPrefix(name, "build/.ninja_") || fsx.Within(name, "build/"+suite.MesonLogs)
	}
	err := b.tree.AroundTests(run, b.Dir.TestOutput(), buildsys.UsesMake(b.Node), isRunners)
	return cmp.Or(testErr, err)
}
