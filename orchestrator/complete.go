package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/store"
	"rockbuild/stage/cache"
)

// complete takes one task from its assessment to its final state, and reports that.
func (e *Executor) complete(ctx context.Context, t *task, awaitDeps func()) {
	// A restore needs no dependency, so a chain of cached nodes is restored all at once.
	var spent time.Duration
	if start := time.Now(); t.state == event.Cached && ctx.Err() == nil {
		_ = e.restore(ctx, t) // on an error, update tries again
		spent = time.Since(start)
	}
	awaitDeps()
	start := time.Now()
	var err error
	if unfinished := t.depsWhere(func(dep *task) bool { return !dep.state.HasStage() }); len(unfinished) > 0 {
		t.become(event.Skipped, action.Because("needs "+strings.Join(unfinished, ", ")))
	} else if err = errors.Join(ctx.Err(), t.obstacle); err == nil {
		if err = e.update(ctx, t, &start); err == nil && t.state.HasStage() {
			err = e.updateDist(t)
		}
	}
	finished := event.Event{Kind: event.NodeFinished, Node: t.Node.ID, Seconds: (spent + time.Since(start)).Seconds()}
	if err != nil && ctx.Err() != nil {
		t.become(event.Interrupted, t.reasons)
	} else if err != nil {
		t.become(event.Failed, t.reasons)
		finished.Failure = event.FailureOf(err)
	}
	if t.Publish(); t.state.HasStage() && len(t.Result.Leaks) > 0 && t.state != event.Current {
		e.warn(t, "the path of the build directory is in %s, so no other build directory can reuse this result", event.Summarize(t.Result.Leaks))
	}
	finished.State, finished.Reasons = t.state, t.reasons.Texts
	e.events.Emit(finished)
}

func (e *Executor) warn(t *task, format string, args ...any) {
	e.events.Warner(t.Node.ID)(fmt.Sprintf(format, args...))
}

func (e *Executor) saver(t *task) store.Saver {
	return func(edits []string) error { return e.options.BuildDir.Save(edits, e.events.Warner(t.Node.ID)) }
}

// update gives a task the stage that its inputs call for. It moves start to when the work could begin.
func (e *Executor) update(ctx context.Context, t *task, start *time.Time) error {
	const mostAttempts = 5
	planned := t.Below
	if t.CompleteInputs(); t.Result == nil || t.Below != planned {
		e.assess(ctx, t)
	}
	for attempt := 1; ; attempt++ {
		var err error
		if t.Result != nil && !t.leftRemote {
			err = e.restore(ctx, t)
		}
		if err == nil && e.mayBuild(t) {
			err = e.build(ctx, t, start)
		}
		switch {
		case errors.Is(err, cache.ErrDamaged) && ctx.Err() == nil && attempt < mostAttempts:
			t.Result, t.standing = nil, nil
			t.become(event.Stale, action.Because(append(t.reasons.Texts, "its cache entry could not be read")...))
		case !errors.Is(err, tree.ErrChanged):
			return err
		case attempt >= mostAttempts:
			return fmt.Errorf("the source of %s keeps changing while it is copied (%w). Stop what writes to it, or ignore that file in git", t.Node.Name, err)
		default: // the user has edited a file since the survey: build what is there now
			e.sources.Forget(t.Node.Source)
			if err := e.survey(ctx, t); err != nil {
				return err
			}
			e.assess(ctx, t)
		}
	}
}

// build has the runner run a task's steps, and makes the stage of what they install.
func (e *Executor) build(ctx context.Context, t *task, start *time.Time) error {
	order := action.Order{Action: t.Action, Reasons: t.reasonsForSteps(), Priority: t.priority, Part: t.part, Standing: t.standing}
	outcome, err := e.runner.Build(ctx, order)
	if t.shell = outcome.Shell; !outcome.Start.IsZero() {
		*start = outcome.Start
	}
	if err == nil && outcome.Result == nil && t.Result == nil {
		t.become(event.Partial, t.reasons)
	}
	if err != nil || outcome.Result == nil {
		return err
	}
	if outcome.Host != "" {
		if err := e.adoptFromWorker(t, &outcome); err != nil {
			return err
		}
	}
	result := outcome.Result
	switch {
	case result.Unobserved && !e.options.TrustUnobserved:
		result.Scope = e.attempt()
	case len(result.Leaks) > 0:
		result.Scope = e.around.Scopes[1]
	case outcome.Local:
		result.Scope = e.around.Scopes[0]
	}
	if t.SetResult(result); outcome.Fresh == "" {
		err = e.restore(ctx, t)
	} else {
		err = e.adoptFresh(t, outcome)
	}
	if err == nil {
		t.become(event.Built, t.reasons)
	}
	return err
}

func (e *Executor) adoptFresh(t *task, outcome action.Outcome) error {
	if t.Result.Scope != e.around.Attempt {
		if err := e.store.Keep(t.Result, outcome.Fresh, outcome.Files); err != nil {
			e.warn(t, "the result is not cached: %v", err)
		}
	}
	if err := store.ReplaceStage(t.Action, outcome.Fresh, outcome.Files, e.saver(t)); err != nil {
		return err
	}
	return errors.Join(e.recordResult(t), fsx.RemoveAll(t.Dir.Install()))
}

// adoptFromWorker refuses a result that this machine would not have built.
func (e *Executor) adoptFromWorker(t *task, outcome *action.Outcome) error {
	result := outcome.Result
	e.store.Count(result)
	var differences []string
	for _, list := range []*facts.List{&result.Configure.Host, &result.Build.Host} {
		var here facts.Builder
		for fact, reader := range list.All() {
			// No two machines have quite the same folders. With these listings, the result serves only here.
			if now := e.around.Disk.State(fact.Aspect, fact.Path); now != fact.State && fact.Aspect.IsListing() {
				fact.State, outcome.Local = now, true
			} else if now != fact.State {
				differences = append(differences, action.DescribeHostChange(facts.Change{Fact: fact, Now: now}))
			}
			here.Add(fact, reader)
		}
		*list = here.List()
	}
	if len(differences) > 0 {
		return fmt.Errorf("%s was built on %s, against which this machine differs: %s. Install the same packages on both, or choose nodes with --slurm-constraint",
			t.Node.ID, outcome.Host, event.Summarize(differences))
	}
	if result.Unobserved && !e.options.TrustUnobserved {
		e.warn(t, "its steps were not observed on %s, %s", outcome.Host, machine.Unobserved)
	}
	return nil
}

// restore fills the stage with the task's result.
func (e *Executor) restore(ctx context.Context, t *task) error {
	if t.last == t.Result {
		return nil
	}
	if !t.StageHolds(t.Result) {
		err := t.Dir.Claim()
		if err == nil && !t.IsPrebuilt() {
			err = e.store.Pull(ctx, t.Result)
		}
		if err != nil {
			return err
		}
		e.bookkeeping <- struct{}{}
		defer func() { <-e.bookkeeping }()
		fresh, files, err := e.store.Unpack(t.Action)
		if err != nil {
			return err
		}
		if err := store.ReplaceStage(t.Action, fresh, files, e.saver(t)); err != nil {
			return err
		}
	}
	if !t.IsPrebuilt() && t.Result.Scope != e.around.Attempt {
		e.store.Record(t.Result)
	}
	return e.recordResult(t)
}

func (e *Executor) recordResult(t *task) error {
	if t.state != event.Current { // or else the stage was made for the reasons that are on record
		if err := t.reasons.Keep(t.Dir); err != nil {
			return err
		}
	}
	if err := store.RecordResult(t.Action); err != nil {
		return err
	}
	t.last = t.Result
	return nil
}

// updateDist makes the dist of a root right. A dist from an earlier run is kept right too.
func (e *Executor) updateDist(t *task) (err error) {
	if t.distClosure != t.Closure.String() && (t.isRoot || fsx.Exists(t.Dir.Dist())) {
		e.bookkeeping <- struct{}{}
		err = store.WriteDist(t.Action, e.saver(t))
		<-e.bookkeeping
	}
	if errors.Is(err, tree.ErrChanged) {
		return fmt.Errorf("a stage was changed during the run (%s). Run again", err.Error())
	} else if err == nil && t.isRoot {
		e.events.Emit(event.Event{Kind: event.DistReady, Node: t.Node.ID, Path: t.Dir.Dist()})
	}
	return err
}

// push starts sharing a finished task's result, if that was asked for.
func (e *Executor) push(ctx context.Context, t *task) {
	switch {
	case !e.store.HasRemote() || !e.options.Push || t.IsPrebuilt() || t.leftRemote:
	case t.Result.Scope == e.around.Attempt:
		e.warn(t, "it is not pushed: its steps were not observed")
	case t.Result.Scope != "":
		e.warn(t, "it is not pushed: only a stage that was built from an empty tree and holds no build directory is shared")
	default:
		e.store.Push(ctx, t.Action)
	}
}
