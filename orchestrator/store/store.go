// Package store moves results between the caches and the build directory.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/stage/cache"
	"rockbuild/stage/cache/remote"
)

// A Store is the caches of one run.
type Store struct {
	Cache cache.Cache
	// Off uses and fills none.
	Off bool

	remote *remote.Remote // nil for none
	pushes sync.WaitGroup
	failed atomic.Pointer[error] // the first push
	stored atomic.Int64          // bytes added to the cache
}

// OpenRemote adds a shared cache to read, unless url is empty.
func (s *Store) OpenRemote(url string, warn func(string)) (err error) {
	if url != "" && !s.Off {
		s.remote, err = remote.Open(url, s.Cache, warn)
	}
	return err
}

// HasRemote reports whether there is a shared cache.
func (s *Store) HasRemote() bool { return s.remote != nil }

// Results yields the cached results that could serve an action, the cheapest to get first. It downloads no stage.
func (s *Store) Results(ctx context.Context, a *action.Action, family func() cache.Key) iter.Seq[*cache.Result] {
	return func(yield func(*cache.Result) bool) {
		offer := func(results []*cache.Result, usable func(*cache.Result) bool) bool {
			return !slices.ContainsFunc(results, func(result *cache.Result) bool { return usable(result) && !yield(result) })
		}
		if s.Off {
			return
		}
		local := s.Cache.Lookup(a.Inputs.Key())
		if !offer(local, s.Cache.HasStage) || family() != (cache.Key{}) && !offer(s.Cache.Lookup(family()), s.Cache.HasStage) || s.remote == nil {
			return
		}
		isShared := func(result *cache.Result) bool { return result.Scope == "" }
		// One whose stage was never needed here may not be now.
		wasLeftRemote := func(result *cache.Result) bool {
			return isShared(result) && a.Stage == nil && !s.Cache.HasStage(result)
		}
		if offer(local, wasLeftRemote) && offer(s.remote.Lookup(ctx, a.Inputs.Key()), isShared) && family() != (cache.Key{}) {
			offer(s.remote.Lookup(ctx, family()), isShared)
		}
	}
}

// Keep caches a result, whose files are in dir.
func (s *Store) Keep(result *cache.Result, dir string, files tree.Manifest) error {
	if s.Off {
		return nil
	}
	s.stored.Add(files.Size() + int64(len(result.Configure.Host)+len(result.Build.Host)))
	return s.Cache.Store(result, dir, files)
}

// Record caches a result whose stage is in a cache already, unless it is there. Without it, there is at most one more build.
func (s *Store) Record(result *cache.Result) {
	if !s.Off && !slices.ContainsFunc(s.Cache.Lookup(result.Inputs.Key()), result.Equal) {
		_ = s.Cache.Record(result)
	}
}

// Count notes a stage that somebody else has put into the cache for this run.
func (s *Store) Count(result *cache.Result) { s.stored.Add(s.Cache.StageSize(result)) }

// Pull brings a result's stage into the local cache, if it is not there.
func (s *Store) Pull(ctx context.Context, result *cache.Result) error {
	if s.remote == nil || s.Cache.HasStage(result) {
		return nil
	}
	if s.remote.Pull(ctx, result.Output) != nil {
		return errors.Join(ctx.Err(), cache.ErrDamaged) // it has warned
	}
	s.Count(result)
	return nil
}

// Push starts sharing a finished action's result, while the run goes on.
func (s *Store) Push(ctx context.Context, a *action.Action) {
	s.pushes.Go(func() {
		var err error
		if !s.Cache.HasStage(a.Result) {
			err = s.Cache.Store(a.Result, a.Dir.Stage(), a.Stage)
		}
		if err == nil {
			err = s.remote.Push(ctx, a.Result)
		}
		if err != nil {
			err = fmt.Errorf("%s is built, but not shared: %w", a.Node.ID, err)
			s.failed.CompareAndSwap(nil, &err)
		}
	})
}

// AwaitPushes returns the first push that failed.
func (s *Store) AwaitPushes() error {
	if s.pushes.Wait(); s.failed.Load() != nil {
		return *s.failed.Load()
	}
	return nil
}

// Prune holds the cache to a limit, which is 0 for the default. Measuring a large cache takes time,
// so small additions are followed by that only once an hour.
func (s *Store) Prune(limit int64) {
	stored, stamp := s.stored.Load(), s.Cache.Path("last-pruned")
	if stored == 0 {
		return
	}
	limit = cmp.Or(limit, cache.DefaultLimit)
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()) < time.Hour && stored < limit/1000 {
		return
	}
	s.Cache.Release()
	if _, _, err := s.Cache.Prune(limit); err == nil {
		_ = fsx.WriteFile(stamp, nil)
	}
}
