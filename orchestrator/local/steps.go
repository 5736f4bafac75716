package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/compiledb"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/worktree"
	"rockbuild/toolchains/launcher"
)

// traceName is the file of a node's state in which CMake lists its commands. It may hold credentials, and goes at once.
const traceName = "trace/configure"

// runConfigure configures, unless the tree is. That always starts without anything that an earlier one cached or generated.
func (b *builder) runConfigure(ctx context.Context) error {
	if b.tree.Phase > worktree.Copied {
		return nil
	}
	return b.runStep(ctx, event.Configure, func(s *step) error {
		if changed := b.tree.ConfigureChange; changed != "" {
			s.note("configure runs again because of a change to " + changed)
		}
		commands, trace, isTraced := b.configure, b.Dir.State(traceName), false
		if b.tree.SawSourceSizes && fsx.EmptyDir(filepath.Dir(trace)) == nil { // a first configure is spared the cost
			commands, isTraced = buildsys.WithTrace(b.project, commands, trace)
			defer os.RemoveAll(filepath.Dir(trace))
		}
		report, err := s.run(commands, observation(b))
		if s.last = b.configure; !isTraced || buildsys.AskedForSizes(trace) {
			report.Facts = append(report.Facts, report.Sizes...)
		}
		b.Dir.MarkSource()
		var findings buildsys.Findings
		if err == nil && b.configure.Finish != nil {
			findings, err = b.configure.Finish()
		}
		if err == nil {
			err = compiledb.Keep(b.Dir, b.project, report.Outputs, portable(b))
		}
		if err != nil {
			return err
		}
		return b.tree.AdoptConfigure(&report.Accesses, findings.Cached, findings.SystemPackages)
	})
}

// goalOf describes a run of the build tool for some targets, or with none for all that the node installs.
func (b *builder) goalOf(ctx context.Context, targets []string) (worktree.Goal, buildsys.Step) {
	asked, oneJob := targets, *b.project
	if oneJob.Jobs = 1; len(targets) == 0 {
		asked = b.Node.BuildTargets
	}
	return worktree.Goal{
		Targets: targets, Environment: b.identify(b.System.Build(&oneJob, b.Node.BuildTargets)),
		Lines:       func() ([]string, error) { return buildsys.CommandLines(ctx, b.project, asked) },
		RuleOutputs: buildsys.RuleOutputs(b.project),
	}, b.System.Build(b.project, asked)
}

// runBuild runs the build tool, unless the tree has those targets, and reports whether it did.
func (b *builder) runBuild(ctx context.Context, targets []string, forTests bool) (ran bool, _ error) {
	goal, commands := b.goalOf(ctx, targets)
	goal.KeepExtras = forTests && len(targets) == 0 && buildsys.UsesMake(b.Node) // so that `make check` need not compile its programs again
	pass, err := b.plan(goal)
	if pass == nil {
		return false, err
	}
	return true, b.runStep(ctx, event.Build, func(s *step) error {
		for {
			report, failure := s.run(commands, supervision(b, pass))
			again, err := pass.Finish(&report.Accesses, failure == nil, s.ctx.Err() != nil)
			b.Dir.NoteGenerated(b.tree.MadeInSource())
			if pass.Reused > 0 {
				s.event.Reused += pass.Reused
				s.note(fmt.Sprintf("%d of the commands above were skipped, because nothing that they read has changed", pass.Reused))
			}
			if !again || err != nil {
				return cmp.Or(failure, err)
			}
			s.note("the build tool may have missed a change, so it goes through all commands once more")
			if pass, err = b.plan(goal); err != nil {
				return err
			}
		}
	})
}

func (b *builder) plan(goal worktree.Goal) (pass *worktree.Pass, _ error) {
	err := b.Dir.WriteSource(b.source.Files, func() (err error) {
		pass, err = b.tree.Plan(goal)
		return err
	})
	return pass, err
}

// runStep calls work for a step of the build, and notes how far that has come.
func (b *builder) runStep(ctx context.Context, name event.Step, work func(*step) error) error {
	b.announce()
	b.progress.Step = name
	journal := b.Dir.State("journal")
	if err := errors.Join(fsx.WriteJSON(b.Dir.State(progressName), b.progress), os.RemoveAll(journal)); err != nil {
		return err
	}
	finished, err := runLogged(ctx, b, name, cmp.Or(b.Node.Resources.Timeout, b.runner.Timeout), work)
	for _, record := range launcher.ReadJournal(journal) {
		if record.Source != "" && !record.Probe {
			finished.Compiles = append(finished.Compiles, event.Compile{
				Source: string(userPaths(b, []byte(record.Source))), Seconds: record.Duration.Seconds(),
				PeakMemory: record.PeakMemory, Cached: record.Cached, Whole: record.Whole,
			})
		}
	}
	cost := &b.progress.Cost
	cost.Duration += time.Duration(finished.Seconds * float64(time.Second))
	cost.PeakMemory, cost.Compiles = max(cost.PeakMemory, finished.PeakMemory), cost.Compiles+len(finished.Compiles)
	b.runner.Events.Emit(finished)
	if err == nil && name != event.Install && b.IsWhole() {
		return nil
	}
	_ = fsx.WriteJSON(b.Dir.State(progressName), b.progress) // for the cost so far
	replaced, toolErr := checkTools(b.Action, b.runner.Machine)
	if replaced { // nobody knows which of the two made what
		return errors.Join(toolErr, b.tree.Drop())
	} else if _, failed := errors.AsType[*event.Failure](err); failed {
		return cmp.Or(toolErr, err)
	}
	return err
}
