package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage"
	"rockbuild/stage/cache"
)

// complete takes one task from its assessment to its final state, and reports that.
func (r *run) complete(ctx context.Context, t *task, awaitDeps func()) {
	// A restore needs no dependency, so a chain of cached nodes is restored all at once.
	var spent time.Duration
	if start := time.Now(); t.state == Cached && ctx.Err() == nil {
		_ = r.restore(ctx, t) // on an error, settle tries again
		spent = time.Since(start)
	}
	awaitDeps()
	start := time.Now()
	var err error
	if unfinished := t.depsWhere(func(dep *task) bool { return !dep.state.HasStage() }); len(unfinished) > 0 {
		t.state, t.reasons = Skipped, []string{"needs " + strings.Join(unfinished, ", ")}
	} else if err = errors.Join(ctx.Err(), t.obstacle); err == nil {
		if err = r.settle(ctx, t, &start); err == nil && t.state.HasStage() {
			err = r.updateDist(t)
		}
	}
	event := Event{Kind: NodeFinished, Node: t.node.ID, Seconds: (spent + time.Since(start)).Seconds()}
	if err != nil && ctx.Err() != nil {
		t.state = Interrupted
	} else if err != nil {
		if t.state = Failed; !errors.As(explainFullDisk(err), &event.Failure) {
			event.Failure = &Failure{Message: err.Error()}
		}
	}
	if t.state.HasStage() && len(t.result.Leaks) > 0 && t.state != Current {
		r.warn(t, "the path of the build directory is in %s, so no other build directory can reuse this result", summarize(t.result.Leaks))
	}
	event.State, event.Reasons = t.state, t.reasons
	r.emit(event)
}

// settle gives a task the stage that its inputs call for. It moves start to when the work could begin.
func (r *run) settle(ctx context.Context, t *task, start *time.Time) error {
	const mostAttempts = 5
	planned := t.below
	if t.completeInputs(); t.result == nil || t.below != planned {
		r.assess(ctx, t)
	}
	if err := r.keepIfLinksAreSame(t); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		var err error
		if t.state == Cached {
			if err = r.restore(ctx, t); errors.Is(err, cache.ErrDamaged) && ctx.Err() == nil {
				t.state, t.result, t.reasons = Stale, nil, append(t.reasons, "its cache entry could not be read")
				err = nil
			}
		}
		if err == nil && r.mayBuild(t) {
			err = r.build(ctx, t, start)
		}
		if !errors.Is(err, tree.ErrChanged) {
			return err
		} else if attempt == mostAttempts {
			return fmt.Errorf("the source of %s keeps changing while it is copied (%w). Stop what writes to it, or ignore that file in git", t.node.Name, err)
		}
		// The user has edited a file since the survey: build what is there now.
		r.sources.Forget(t.node.Source)
		if err := r.survey(ctx, t); err != nil {
			return err
		}
		r.assess(ctx, t)
	}
}

// restore fills the stage with the task's result.
func (r *run) restore(ctx context.Context, t *task) error {
	if t.last == t.result {
		return nil
	}
	if t.stageHolds(t.result) {
		return t.recordResult()
	}
	err := t.dir.claim()
	if err == nil && !t.isPrebuilt() {
		err = r.pull(ctx, t.result)
	}
	if err != nil {
		return err
	}
	r.bookkeeping <- struct{}{}
	defer func() { <-r.bookkeeping }()
	fresh := t.dir.state("restored")
	err = fsx.EmptyDir(fresh)
	var files tree.Manifest
	if err == nil && t.isPrebuilt() {
		files, err = t.copyPrebuilt(fresh)
	} else if err == nil {
		files, err = r.machine.Cache.Restore(t.result, fresh)
	}
	if err != nil {
		return err
	}
	return r.replaceStage(t, fresh, files)
}

// replaceStage makes the folder fresh, which holds the task's result, its stage.
func (r *run) replaceStage(t *task, fresh string, files tree.Manifest) error {
	folder := t.dir.stageFolder()
	have, err := folder.scan() // the survey may be hours old
	if err != nil {
		return err
	}
	if err := r.save(t, folder.editsByHand(have, files)); err != nil {
		return err
	}
	if have == nil && t.files != nil {
		have = tree.Manifest{}
	}
	if err := folder.rewrite(files, func() error { return stage.Replace(folder.path(), have, fresh, files) }); err != nil {
		return err
	}
	t.files, t.filesDigest = append(tree.Manifest{}, files...), t.result.Output
	return t.recordResult()
}

// recordResult notes what the stage now holds. The source manifest and the reasons serve only to explain.
func (t *task) recordResult() error {
	err := errors.Join(
		fsx.Update(t.dir.state("source.manifest"), t.sourceFiles.Encode()),
		fsx.Update(t.dir.stageFolder().manifest(), t.files.Encode()),
		fsx.WriteJSON(t.dir.state("reasons"), t.reasons),
		fsx.WriteFile(t.dir.state("result"), t.result.Encode()))
	if err == nil {
		t.last, t.lastObjections = t.result, nil
	}
	return err
}

// summarize lists the first few of some names.
func summarize(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
