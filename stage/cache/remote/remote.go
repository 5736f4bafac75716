// Package remote shares a stage cache through a folder, an S3 bucket or an OCI
// registry. All that it reads is verified, and no fault of the other side costs
// a reader more than one warning and a bounded wait.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/stage/cache"
)

const (
	maxResults    = 32 // of one key: the newest are read
	maxRecordSize = 64 << 20
	maxTransfers  = 8 // in each direction
)

// A Remote is a shared cache, for the length of one run. It is safe for concurrent use.
type Remote struct {
	url   string
	store store
	local cache.Cache

	queries, downloads, uploads *pace
	transfers                   singleflight.Group

	warn    func(string)
	warned  sync.Once
	reading context.Context // ends with the first read that fails
	giveUp  context.CancelCauseFunc
	damaged sync.Map // the stages found damaged or missing, by output
	stall   atomic.Pointer[stall]
}

// Open checks a URL, and uses no network. Warn is called at most once.
func Open(url string, local cache.Cache, warn func(string)) (*Remote, error) {
	store, err := openStore(url)
	if err != nil {
		return nil, err
	}
	r := &Remote{
		url: url, store: store, local: local, warn: warn,
		queries:   newPace(10*time.Second, 250_000, 2*maxTransfers),
		downloads: newPace(10*time.Second, 250_000, maxTransfers),
		// A server may take a while to commit a large object, and a push has no alternative.
		uploads: newPace(time.Minute, 25_000, maxTransfers),
	}
	r.reading, r.giveUp = context.WithCancelCause(context.Background())
	return r, nil
}

func packName(output digest.Digest) string { return path.Join(cache.Stages, output.String()+".zst") }
func keyFolder(key cache.Key) string       { return path.Join(cache.Results, key.String()) }

// Lookup returns the results of a key, newest first. It downloads no stage, and records nothing locally.
func (r *Remote) Lookup(ctx context.Context, key cache.Key) []*cache.Result {
	results, _ := read(ctx, r, r.queries, func(ctx context.Context, m *meter) ([]*cache.Result, error) {
		names, err := r.store.list(ctx, keyFolder(key))
		if err != nil {
			return nil, err
		}
		results := make([]*cache.Result, min(len(names), maxResults))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(4)
		for i := range results {
			group.Go(func() (err error) {
				results[i], err = r.record(ctx, m, key, names[i])
				if isBadEntry(err) {
					r.warnOfEntry(names[i], err)
					return nil
				}
				return err
			})
		}
		return results, group.Wait()
	})
	return slices.DeleteFunc(results, func(result *cache.Result) bool {
		return result == nil || result.Scope != "" || r.isDamaged(result.Output)
	})
}

func (r *Remote) record(ctx context.Context, m *meter, key cache.Key, name string) (*cache.Result, error) {
	body, err := r.store.get(ctx, name)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(&download{meter: m, body: body, copy: io.Discard}, maxRecordSize))
	if err != nil {
		return nil, err
	}
	result, err := cache.DecodeResult(data)
	if err != nil || !slices.Contains(result.Keys(), key) {
		return nil, cache.ErrDamaged
	}
	return result, nil
}

// Pull puts a stage into the local cache, unless it is there. The pack is verified as it
// arrives, and appears whole or not at all. An error has been warned of: the caller only needs to build.
func (r *Remote) Pull(ctx context.Context, output digest.Digest) error {
	name, target := packName(output), r.local.PackPath(output)
	_, err, _ := r.transfers.Do("pull "+name, func() (any, error) {
		if fsx.Exists(target) {
			return nil, nil
		}
		return read(ctx, r, r.downloads, func(ctx context.Context, m *meter) (any, error) {
			err := r.fetchPack(ctx, m, output)
			if isBadEntry(err) {
				r.damaged.Store(output, true)
				r.warnOfEntry(name, err)
			}
			return nil, err
		})
	})
	if err != nil {
		return fmt.Errorf("remote cache %s: %s: %w", r.url, name, err)
	}
	return nil
}

func (r *Remote) fetchPack(ctx context.Context, m *meter, output digest.Digest) error {
	body, err := r.store.get(ctx, packName(output))
	if err != nil {
		return err
	}
	defer body.Close()
	return fsx.Write(r.local.PackPath(output), func(w io.Writer) error {
		stream := &download{meter: m, body: body, copy: w}
		err := cache.CheckPack(stream, output)
		if err == nil {
			_, _ = io.CopyN(io.Discard, stream, 1<<20) // the end of the last frame
		}
		if stream.broken != nil {
			return fmt.Errorf("a download broke off: %w", stream.broken)
		}
		return err
	})
}

// read runs an operation that a local build can replace. The first fault that is not one entry's ends all reading.
func read[T any](ctx context.Context, r *Remote, p *pace, operation func(context.Context, *meter) (T, error)) (T, error) {
	var none T
	if r.reading.Err() != nil {
		return none, context.Cause(r.reading)
	}
	both, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.reading, func() { cancel(context.Cause(r.reading)) })()
	value, err := keep(both, p, operation)
	if err == nil {
		return value, nil
	}
	if ctx.Err() == nil && !isBadEntry(err) {
		r.warnOnce("%v. This run builds without it", err)
		r.giveUp(err)
	}
	return none, err
}

func isBadEntry(err error) bool { return errors.Is(err, cache.ErrDamaged) || errors.Is(err, errAbsent) }

func (r *Remote) isDamaged(output digest.Digest) bool {
	_, found := r.damaged.Load(output)
	return found
}

func (r *Remote) warnOfEntry(name string, fault error) {
	r.warnOnce("%q is %v. Its node is built instead, and --push repairs the entry", name, fault)
}

func (r *Remote) warnOnce(format string, args ...any) {
	r.warned.Do(func() { r.warn("remote cache " + r.url + ": " + fmt.Sprintf(format, args...)) })
}
