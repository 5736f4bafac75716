package orchestrator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/hostfiles"
	"rockbuild/orchestrator/proc"
	"rockbuild/orchestrator/steplog"
)

// runStep runs a step with its log, and then brings the tree's record up to
// date. If the step succeeded, succeeded may add to that record.
func (b *builder) runStep(ctx context.Context, name Step, step buildsys.Step, succeeded func() error) error {
	t, start := b.task, time.Now()
	b.tree.StepStart = hostfiles.Now()
	if err := errors.Join(b.tree.save(), fsx.EmptyDir(t.dir.temp())); err != nil {
		return err
	}
	finished, err := b.runCommands(ctx, name, step, cmp.Or(t.node.Resources.Timeout, b.run.options.Timeout))
	if name == Configure {
		_ = aside.SetMark(t.dir.state(sourceMark))
	}
	var findings buildsys.Findings
	if err == nil && step.Finish != nil {
		findings, err = step.Finish()
	}
	compiles, absorbErr := b.absorb(findings)
	if err = cmp.Or(err, absorbErr, b.noteSourceCopy(name)); err == nil && succeeded != nil {
		err = succeeded()
	}
	spent := b.tree.Cost
	b.tree.Cost = cost{spent.Duration + time.Since(start), max(spent.PeakMemory, finished.PeakMemory), spent.Compiles + len(compiles)}
	finished.Compiles = compiles
	b.run.emit(finished)
	replaced, toolErr := b.checkTools()
	if replaced { // nobody knows which of the two made what
		return errors.Join(toolErr, b.dropTree(false))
	}
	if _, failed := errors.AsType[*Failure](err); failed {
		err = cmp.Or(toolErr, err)
	}
	return cmp.Or(err, b.saveAbsorbed())
}

// runCommands runs a step's commands until one fails, and returns the event that says how it went.
func (b *builder) runCommands(ctx context.Context, name Step, step buildsys.Step, timeout time.Duration) (Event, error) {
	t, start := b.task, time.Now()
	event := Event{Kind: StepStarted, Node: t.node.ID, Step: name, Path: b.run.dir.Log(t.node.ID, name)}
	b.run.emit(event)
	event.Kind = StepFinished
	server, err := b.run.budget()
	if err != nil {
		return event, err
	}
	log, err := steplog.Create(event.Path)
	if err != nil {
		return event, err
	}
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	env, filter := b.environmentOf(name, step.Env), b.outputFilter(name, step.Filter)
	for _, command := range step.Commands {
		var result proc.Result
		if err = cmp.Or(limited.Err(), log.Exec(command.Dir, command.Args)); err == nil {
			result, err = proc.Run(limited, proc.Command{
				Args: command.Args, Dir: command.Dir, Env: slices.Concat(env.reveal(), server.Env(t.priority)),
				SessionFile: t.dir.state("session"), Confinement: b.confinement(name),
			}, func(output io.Reader) error { return log.Copy(output, filter) })
		}
		event.ExitCode, event.PeakMemory = result.ExitCode, max(event.PeakMemory, result.PeakMemory)
		if err = cmp.Or(limited.Err(), err); err != nil || result.ExitCode != 0 {
			event.ExitCode = cmp.Or(event.ExitCode, 1)
			break
		}
	}
	err = cmp.Or(err, log.End(event.ExitCode))
	event.Seconds = time.Since(start).Seconds()
	switch {
	case ctx.Err() != nil && err != nil:
		return event, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return event, b.explainFailure(name, step, env, fmt.Sprintf("%s did not finish within its time-out of %s", name, timeout))
	case err == nil && event.ExitCode != 0:
		return event, b.explainFailure(name, step, env, fmt.Sprintf("%s failed with exit code %d", name, event.ExitCode))
	}
	return event, err
}

// outputFilter names the user's files in a step's output, and makes events of it.
func (b *builder) outputFilter(name Step, own steplog.Filter) steplog.Filter {
	id := b.task.node.ID
	return func(line []byte) ([]byte, bool) {
		if own != nil {
			var keep bool
			if line, keep = own(line); !keep {
				return nil, false
			}
		}
		line = b.userPaths(line)
		if done, total, ok := parseProgress(line); ok {
			b.run.emit(Event{Kind: StepProgress, Node: id, Step: name, Done: done, Total: total})
		}
		if b.run.options.Output {
			b.run.emit(Event{Kind: StepOutput, Node: id, Step: name, Text: string(line)})
		}
		return line, true
	}
}

// parseProgress reads Ninja's "[3/10] " or a Makefile's "[ 30%] " at the start of a line.
func parseProgress(line []byte) (done, total int64, ok bool) {
	if len(line) == 0 || line[0] != '[' {
		return 0, 0, false
	}
	counter, _, _ := bytes.Cut(line[1:], []byte("]"))
	first, second, _ := bytes.Cut(bytes.Replace(bytes.TrimSpace(counter), []byte("%"), []byte("/100"), 1), []byte("/"))
	done, doneErr := strconv.ParseInt(string(first), 10, 64)
	total, totalErr := strconv.ParseInt(string(second), 10, 64)
	return done, total, doneErr == nil && totalErr == nil
}
