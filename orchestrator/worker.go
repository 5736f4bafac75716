package orchestrator

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/slurm"
	"rockbuild/stage/cache"
)

// Work does the job described in a file, and writes its events, logs and outcome to the folder attempt.
func Work(ctx context.Context, jobFile, attempt string) error {
	syscall.Umask(0o022)
	j, err := fsx.ReadJSON[slurm.Assignment](jobFile)
	if err != nil {
		return err
	}
	events, err := os.Create(filepath.Join(attempt, slurm.WorkerEvents))
	if err != nil {
		return err
	}
	defer events.Close()
	var answer slurm.Answer
	answer.Host, _ = os.Hostname()
	err = work(ctx, j, attempt, func(ev event.Event) { _ = json.NewEncoder(events).Encode(ev) }, &answer)
	if ctx.Err() != nil {
		return ctx.Err() // cancelled, preempted or out of time: Slurm knows which
	} else if err != nil && !errors.As(err, &answer.Failure) {
		answer.Failure = &event.Failure{Message: err.Error()}
	} else if err != nil && slices.ContainsFunc(answer.Failure.Excerpt, func(line string) bool { return strings.Contains(line, "Killed") }) {
		return fmt.Errorf("%w, and a process was killed", err) // without an Answer, a job that lacked memory gets more
	}
	return fsx.Write(filepath.Join(attempt, slurm.ResultName), func(w io.Writer) error { return gob.NewEncoder(w).Encode(answer) })
}

// work runs the same code as a local build does, in a scratch build directory of this machine's.
func work(ctx context.Context, j slurm.Assignment, attempt string, emit func(event.Event), answer *slurm.Answer) error {
	scratch, err := os.MkdirTemp("", "rockbuild-worker")
	if err != nil {
		return err
	}
	defer func() { _ = fsx.RemoveAll(scratch) }()
	options := Options{Options: j.Options, CacheLimit: j.CacheLimit, Emit: emit}
	options.Limits = slurm.Allocation()
	var dirErr, binaryErr error
	options.BuildDir, dirErr = layout.Resolve(scratch)
	options.Binary, binaryErr = os.Executable()
	logs := filepath.Join(attempt, slurm.WorkerLogs)
	if err := errors.Join(dirErr, binaryErr, os.Mkdir(logs, 0o777), os.Symlink(logs, options.BuildDir.Logs())); err != nil {
		return err
	}
	m := machine.Open(cache.Open(j.CacheDir, j.Lease))
	defer m.Close()
	e := newExecutor(j.Graph, m, options)
	e.sources = &slurm.UnpackedSource{PackedSource: j.Source, Cache: m.Cache, Dir: options.BuildDir.State("source")}
	return e.locked(ctx, func() error {
		t := e.roots[0]
		if err := prepareWork(ctx, e, j); err != nil {
			return err
		} else if j.Tests != nil {
			if err = e.updateDist(t); err == nil {
				answer.Tests = e.runner.Test(ctx, t.Action, *j.Tests)
			}
			return err
		}
		outcome, err := e.runner.Build(ctx, action.Order{Action: t.Action})
		if err != nil {
			return err
		}
		answer.Result = outcome.Result
		return m.Cache.StoreTree(outcome.Files, func(entry tree.Entry) string { return outcome.Fresh + "/" + entry.Path })
	})
}

// prepareWork restores the stages that a job names, and refuses to go on with other tools than the key's.
func prepareWork(ctx context.Context, e *Executor, j slurm.Assignment) error {
	root := e.roots[0]
	if err := e.survey(ctx, root); err != nil {
		return err
	}
	for _, t := range e.tasks {
		t.CompleteInputs()
		if output, given := j.Stages[t.Node.ID]; given {
			t.SetResult(&cache.Result{Inputs: t.Inputs, Output: output})
		}
	}
	var differences []string
	for _, difference := range action.Differences(j.Inputs, root.Inputs) {
		differences = append(differences, difference.String())
	}
	if len(differences) > 0 {
		return fmt.Errorf("this Slurm node cannot build %s as it is keyed: %s. Install the same tools on both, or choose nodes with --slurm-constraint",
			root.Node.ID, strings.Join(differences, "; "))
	}
	return walk(ctx, e.tasks, func(_ context.Context, t *task, _ func()) error {
		if t.Result == nil {
			return nil
		}
		if err := errors.Join(t.Dir.Claim(), os.Mkdir(t.Dir.Stage(), 0o777)); err != nil {
			return err
		}
		files, err := e.machine.Cache.RestoreTree(t.Result.Output, t.Dir.Stage())
		if t.SetStage(append(tree.Manifest{}, files...)); err != nil {
			return fmt.Errorf("the stage of %s in %s: %w", t.Node.ID, j.CacheDir, err)
		}
		return nil
	})
}
