package local

import (
	"context"
	"maps"
	"os"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
)

// buildPart does an order that asks for less than a stage, in a configured tree.
func buildPart(ctx context.Context, b *builder) (outcome action.Outcome, err error) {
	switch {
	case b.Until == event.Configure:
		// What an edit has outdated goes now, since a build tool that is run by hand would take it for good.
		goal, _ := b.goalOf(ctx, b.tree.Targets)
		if _, err = b.plan(goal); err == nil {
			outcome.Shell, err = shellOf(b)
		}
	case b.Tests != nil:
		_, err = newTestBuild(b).prepare(ctx, *b.Tests)
	default:
		_, err = b.runBuild(ctx, b.Targets, false)
	}
	if err != nil {
		return outcome, err
	}
	b.progress.Step = ""
	return outcome, fsx.WriteJSON(b.Dir.State(progressName), b.progress)
}

// buildToolDir is where the build tool runs.
func buildToolDir(b *builder) string {
	commands := b.System.Build(b.project, nil).Commands
	return commands[len(commands)-1].Dir
}

// shellOf gives a person what tests get, so that GPUs and the user's own programs are at hand.
func shellOf(b *builder) (*action.Shell, error) {
	env, home := b.variables(event.Test, nil).revealShared(), b.Dir.State("shell-home")
	maps.Copy(env, testEnvironment(b, home))
	return &action.Shell{Dir: buildToolDir(b), Env: env}, os.MkdirAll(home, 0o777)
}
