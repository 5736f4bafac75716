package remote

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/stage/cache"
)

// A stall is a push that ran out of time. For stallRest after it, pushes fail at once rather than each wait in turn.
type stall struct {
	err error
	at  time.Time
}

const stallRest = 5 * time.Minute

// Push shares a result whose stage is in the local cache. The stage goes first, so no
// record lacks it. What is there already is skipped, unless it has been found damaged.
func (r *Remote) Push(ctx context.Context, result *cache.Result) error {
	const mostAttempts = 4
	err := r.push(ctx, result)
	// Some servers fail a request while another writer replaces the same object.
	for attempt := 1; err != nil && attempt < mostAttempts && ctx.Err() == nil && r.stall.Load() == nil; attempt++ {
		time.Sleep(rand.N(time.Duration(attempt) * 200 * time.Millisecond))
		err = r.push(ctx, result)
	}
	if err != nil {
		return fmt.Errorf("pushing to %s: %w", r.url, err)
	}
	return nil
}

func (r *Remote) push(ctx context.Context, result *cache.Result) error {
	key := result.Inputs.Key()
	name, record := path.Join(keyFolder(key), result.Name(key)), result.Encode()
	if result.Scope != "" {
		return errors.New("the result is valid only in its own build directory")
	} else if len(record) > maxRecordSize {
		return fmt.Errorf("the result's record has %d bytes, and the limit is %d", len(record), maxRecordSize)
	}
	old, err := write(ctx, r, r.queries, func(ctx context.Context, m *meter) (*cache.Result, error) {
		return r.record(ctx, m, key, name)
	})
	if errors.Is(err, cache.ErrDamaged) {
		// Other bytes, for the reason given at padding.
		altered := *result
		altered.Duration += 1 + rand.N(time.Millisecond)
		record = altered.Encode()
	} else if err != nil && !errors.Is(err, errAbsent) {
		return err
	}
	recorded := old != nil && old.Output == result.Output && old.Scope == ""
	repairs := r.isDamaged(result.Output) // in a registry, the record must then name the new pack
	_, err, _ = r.transfers.Do("push "+result.Output.String(), func() (any, error) {
		return nil, r.pushPack(ctx, result.Output, recorded)
	})
	if err != nil || recorded && !repairs {
		return err
	}
	for _, key := range slices.Backward(result.Keys()) { // the one that is looked for above comes last
		if err := r.put(ctx, path.Join(keyFolder(key), result.Name(key)), bytes.NewReader(record), int64(len(record)), nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *Remote) pushPack(ctx context.Context, output digest.Digest, recorded bool) error {
	name, source := packName(output), r.local.PackPath(output)
	stored, err := write(ctx, r, r.queries, func(ctx context.Context, _ *meter) (int64, error) { return r.store.size(ctx, name) })
	if err != nil && !errors.Is(err, errAbsent) {
		return err
	}
	there := err == nil && !r.isDamaged(output)
	info, err := os.Stat(source)
	// A shorter pack that no record vouches for may be the remains of a broken upload.
	if there && (recorded || err != nil || stored >= info.Size()) {
		return nil
	} else if err != nil {
		return err
	}
	pack, err := os.Open(source)
	if err != nil {
		return err
	}
	defer pack.Close()
	if info, err = pack.Stat(); err != nil {
		return err
	}
	if err := cache.CheckPack(pack, output); err != nil {
		return fmt.Errorf("%s is %w. Run `rockbuild cache verify`, and build again", source, err)
	}
	var trailer []byte
	if r.isDamaged(output) {
		trailer = padding()
	}
	if err = r.put(ctx, name, pack, info.Size(), trailer); err == nil {
		r.damaged.Delete(output)
	}
	return err
}

// padding is a zstd frame that readers skip. It gives a repaired pack a new
// digest: a registry answers the upload of a known one by keeping its damaged copy.
func padding() []byte {
	return binary.LittleEndian.AppendUint64([]byte{0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0}, rand.Uint64())
}

func (r *Remote) put(ctx context.Context, name string, content io.ReaderAt, size int64, trailer []byte) error {
	_, err := write(ctx, r, r.uploads, func(ctx context.Context, m *meter) (any, error) {
		return nil, r.store.put(ctx, name, upload{m, content, size, trailer}.section())
	})
	return err
}

// write runs one operation of a push.
func write[T any](ctx context.Context, r *Remote, p *pace, operation func(context.Context, *meter) (T, error)) (T, error) {
	value, err := keep(ctx, p, func(ctx context.Context, m *meter) (none T, _ error) {
		if last := r.stall.Load(); last != nil && time.Since(last.at) < stallRest {
			return none, errors.New(last.err.Error())
		}
		return operation(ctx, m)
	})
	if errors.Is(err, errSlow) {
		r.stall.Store(&stall{err, time.Now()})
	}
	return value, err
}
