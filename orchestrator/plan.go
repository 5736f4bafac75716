package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/store"
	"rockbuild/stage/cache"
)

// plan assesses every task as far as that is possible without building.
func (e *Executor) plan(ctx context.Context) {
	each(e.tasks, cap(e.bookkeeping), func(t *task) { t.obstacle = e.survey(ctx, t) })
	_ = walk(ctx, e.tasks, func(ctx context.Context, t *task, awaitDeps func()) error {
		if awaitDeps(); t.obstacle == nil {
			e.assess(ctx, t)
		} else {
			t.become(event.Stale, action.Because(t.obstacle.Error()))
		}
		return nil
	})
}

// survey learns all about a task that does not depend on other tasks. It changes nothing.
func (e *Executor) survey(ctx context.Context, t *task) error {
	files, err := t.Dir.StageFolder().Scan()
	if err != nil {
		return err
	}
	t.SetStage(files)
	t.last, t.isOutdated = store.LastResult(t.Action)
	t.distClosure = store.DistClosure(t.Action)
	if t.last != nil { // here all tasks do it at once, and the machine remembers the answers
		t.last.Configure.Host.Changes(e.machine.Host)
		t.last.Build.Host.Changes(e.machine.Host)
	}
	if src := t.Node.Source; src.Path != "" && fsx.Within(layout.RealPath(src.Path), string(e.options.BuildDir)) {
		for _, other := range e.tasks {
			if err := other.Dir.CheckSource(layout.RealPath(src.Path), src.Owner, other == t); err != nil {
				return err
			}
		}
	}
	return t.Identify(ctx, e.machine, e.sources)
}

// assess decides what a task needs, given its dependencies' results. It changes nothing on disk.
func (e *Executor) assess(ctx context.Context, t *task) {
	defer t.Publish()
	t.Result, t.Inputs = nil, nil
	if waiting := t.depsWhere(func(dep *task) bool { return dep.Result == nil }); len(waiting) > 0 {
		if reasons := t.explainAlone(e.around.SituationOf(t.Action)); len(reasons.Texts) > 0 {
			t.become(event.Stale, reasons)
		} else {
			t.become(event.Pending, action.Because("only if "+strings.Join(waiting, " or ")+" installs other files than before"))
		}
		return
	}
	t.CompleteInputs()
	now := e.around.SituationOf(t.Action)
	cached := e.store.Results(ctx, t.Action, now.Family)
	if t.IsPrebuilt() {
		cached = slices.Values([]*cache.Result{{Inputs: t.Inputs, Output: t.SourceFiles.Digest()}})
	}
	decision := action.Decide(now, t.last, t.StageHolds(t.last), cached)
	if t.standing = decision.Standing; decision.Result != nil {
		t.SetResult(decision.Result)
	}
	switch {
	case decision.State != event.Current:
		t.become(decision.State, t.explain(decision.Last))
	case decision.Result != t.last:
		t.become(event.Current, action.Because("no step used what has changed"))
	default:
		t.become(event.Current, action.Reasons{})
	}
}

func (e *Executor) mayBuild(t *task) bool {
	return !t.IsPrebuilt() && (t.Result == nil || !t.part.IsWhole())
}

// fetchSources gets the sources of the wanted tasks. One that cannot be had, or that the runner refuses, becomes its task's obstacle.
func (e *Executor) fetchSources(ctx context.Context, wanted func(*task) bool) {
	const parallelDownloads = 6
	each(e.tasks, parallelDownloads, func(t *task) {
		if t.obstacle == nil && wanted(t) && e.runner != nil {
			t.obstacle = e.runner.Check(ctx, t.Action)
		}
		if t.obstacle == nil && wanted(t) {
			t.obstacle = e.sources.Fetch(ctx, t.Node.Source)
		}
	})
}

// obstacles joins what keeps tasks from being built, telling each thing once.
func (e *Executor) obstacles() error {
	var all []error
	told := map[string]bool{}
	for _, t := range e.tasks {
		found := []error{t.obstacle}
		if joined, ok := t.obstacle.(interface{ Unwrap() []error }); ok {
			found = joined.Unwrap()
		}
		for _, err := range found {
			if err != nil && !told[err.Error()] {
				told[err.Error()] = true
				all = append(all, err)
			}
		}
	}
	return errors.Join(all...)
}

// prioritize ranks each task by the longest path of expected work that starts with it.
func (e *Executor) prioritize() {
	for _, t := range slices.Backward(e.tasks) {
		if e.mayBuild(t) {
			t.priority += int64(cmp.Or(e.machine.Costs().Of(t.Node).Duration, time.Second))
		}
		for _, dep := range t.deps {
			dep.priority = max(dep.priority, t.priority)
		}
	}
}

func (e *Executor) planned() []event.Planned {
	planned := make([]event.Planned, len(e.tasks))
	for i, t := range e.tasks {
		planned[i] = event.Planned{
			Node: t.Node.ID, Version: t.Node.Version, Deps: t.Node.Deps(), State: t.state, Reasons: t.reasons.Texts, ReadBy: t.reasons.ReadBy,
			GPUTargets: t.Node.GPUTargets, Prebuilt: t.IsPrebuilt(),
		}
		if t.Inputs != nil {
			planned[i].Key = t.Inputs.Key().String()
		}
		if t.Result == nil {
			planned[i].Seconds = e.machine.Costs().Of(t.Node).Duration.Seconds()
		}
	}
	return planned
}

// leaveUnneededRemote lets a run that builds nothing download only what its dists are made of.
func (e *Executor) leaveUnneededRemote(ctx context.Context) {
	if !e.store.HasRemote() || slices.ContainsFunc(e.tasks, e.mayBuild) {
		return
	}
	needed := map[*action.Action]bool{}
	for _, t := range slices.Backward(e.tasks) {
		if needed[t.Action] = needed[t.Action] || t.isRoot || fsx.Exists(t.Dir.Dist()); needed[t.Action] {
			for _, dep := range t.RuntimeDeps {
				needed[dep] = true
			}
		}
	}
	unneeded := func(t *task) bool {
		return !needed[t.Action] && t.Stage == nil && !t.IsPrebuilt() && !e.machine.Cache.HasStage(t.Result)
	}
	// The rest comes first: if one of those must be built after all, it needs its dependencies.
	var incomplete atomic.Bool
	each(e.tasks, len(e.tasks), func(t *task) {
		if t.state == event.Cached && !unneeded(t) && e.restore(ctx, t) != nil {
			incomplete.Store(true)
		}
	})
	for _, t := range e.tasks {
		if !incomplete.Load() && unneeded(t) {
			t.become(event.Current, action.Because("it is in the remote cache, and no dist needs its stage"))
			t.leftRemote = true
			e.store.Record(t.Result)
		}
	}
}
