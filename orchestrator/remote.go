package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"rockbuild/internal/fsx"
	"rockbuild/stage/cache"
	"rockbuild/stage/cache/remote"
)

// A sharedCache is a run's remote cache, with the pushes that are under way.
type sharedCache struct {
	*remote.Remote
	pushes sync.WaitGroup
	failed atomic.Pointer[error]
}

func (r *run) openRemote() error {
	if r.options.RemoteCache == "" || r.options.NoCache {
		return nil
	}
	opened, err := remote.Open(r.options.RemoteCache, r.machine.Cache, func(text string) { r.emit(Event{Kind: Warning, Text: text}) })
	if err == nil {
		r.remote = &sharedCache{Remote: opened}
	}
	return err
}

// lookUp finds a cached result that holds here. It downloads no stage.
func (r *run) lookUp(ctx context.Context, t *task, key cache.Key) *cache.Result {
	if r.options.NoCache {
		return nil
	}
	first := func(results []*cache.Result, usable func(*cache.Result) bool) *cache.Result {
		for _, result := range results {
			if usable(result) && len(r.objections(t, result)) == 0 {
				return result
			}
		}
		return nil
	}
	local, isShared := r.machine.Cache.Lookup(key), func(result *cache.Result) bool { return result.Scope == "" }
	if found := first(local, r.machine.Cache.HasStage); found != nil || r.remote == nil {
		return found
	} else if found := first(local, isShared); found != nil && t.files == nil {
		return found // one whose stage was never needed here, and may not be now
	}
	return first(r.remote.Lookup(ctx, key), isShared)
}

// pull brings a result's stage into the local cache, if it is not there.
func (r *run) pull(ctx context.Context, result *cache.Result) error {
	if r.remote == nil || r.machine.Cache.HasStage(result) {
		return nil
	}
	if r.remote.Pull(ctx, result.Output) != nil {
		return errors.Join(ctx.Err(), cache.ErrDamaged) // it has warned
	}
	r.stored.Add(r.machine.Cache.StageSize(result))
	_ = r.machine.Cache.Record(result) // without it, the next build directory asks the server again
	return nil
}

// leaveUnneededRemote lets a run that builds nothing download only what its dists are made of.
func (r *run) leaveUnneededRemote(ctx context.Context) {
	if r.remote == nil || slices.ContainsFunc(r.tasks, r.mayBuild) {
		return
	}
	needed := map[*task]bool{}
	for _, t := range slices.Backward(r.tasks) {
		if needed[t] = needed[t] || t.isRoot || fsx.Exists(t.dir.dist()); needed[t] {
			for _, dep := range t.runtimeDeps {
				needed[dep] = true
			}
		}
	}
	unneeded := func(t *task) bool {
		return !needed[t] && t.files == nil && !t.isPrebuilt() && !r.machine.Cache.HasStage(t.result)
	}
	// The rest comes first: if one of those must be built after all, it needs its dependencies.
	var incomplete atomic.Bool
	_ = r.walk(ctx, func(ctx context.Context, t *task, _ func()) error {
		if t.state == Cached && !unneeded(t) && r.restore(ctx, t) != nil {
			incomplete.Store(true)
		}
		return nil
	})
	for _, t := range r.tasks {
		if !incomplete.Load() && unneeded(t) {
			t.state, t.reasons, t.leftRemote = Current, []string{"it is in the remote cache, and no dist needs its stage"}, true
			_ = r.machine.Cache.Record(t.result)
		}
	}
}

// push starts sharing a finished task's result, while the run goes on.
func (r *run) push(ctx context.Context, t *task) {
	if r.remote == nil || !r.options.Push || t.isPrebuilt() || t.leftRemote {
		return
	}
	if t.result.Scope != "" {
		r.warn(t, "it is not pushed: only a stage that was built from an empty tree and holds no build directory is shared")
		return
	}
	r.remote.pushes.Go(func() {
		var err error
		if !r.machine.Cache.HasStage(t.result) {
			err = r.machine.Cache.Store(t.result, t.dir.stage(), t.files)
		}
		if err == nil {
			err = r.remote.Push(ctx, t.result)
		}
		if err != nil {
			err = fmt.Errorf("%s is built, but not shared: %w", t.node.ID, err)
			r.remote.failed.CompareAndSwap(nil, &err)
		}
	})
}

// awaitPushes returns the first push that failed.
func (r *run) awaitPushes() error {
	if r.remote == nil {
		return nil
	}
	if r.remote.pushes.Wait(); r.remote.failed.Load() != nil {
		return *r.remote.failed.Load()
	}
	return nil
}
