package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

var errSlow = errors.New("it is too slow")

// A pace is the least that a store must do for some kind of operation. In each window that an operation
// lasts it must move something, and all of its kind together, since they share a link, must reach the floor.
type pace struct {
	window time.Duration
	floor  int64 // bytes a second
	slots  chan struct{}
	moved  atomic.Int64
}

func newPace(window time.Duration, floor int64, atOnce int) *pace {
	return &pace{window: window, floor: floor, slots: make(chan struct{}, atOnce)}
}

// keep runs an operation, and gives it up if it falls behind. It returns even
// if the operation cannot be cancelled, as on a file system whose server is gone.
func keep[T any](ctx context.Context, p *pace, operation func(context.Context, *meter) (T, error)) (T, error) {
	var none T
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		value T
		err   error
		m     = &meter{ctx: ctx, pace: p}
		done  = make(chan struct{})
	)
	go func() {
		defer close(done)
		value, err = operation(ctx, m)
	}()
	for ctx.Err() == nil {
		own, all := m.moved.Load(), p.moved.Load()
		select {
		case <-done:
			if err != nil && ctx.Err() != nil {
				return none, context.Cause(ctx)
			}
			return value, err
		case <-ctx.Done():
		case <-time.After(p.window):
			if m.moved.Load() == own {
				cancel(fmt.Errorf("%w: nothing for %v", errSlow, p.window))
			} else if float64(p.moved.Load()-all) < float64(p.floor)*p.window.Seconds() {
				cancel(fmt.Errorf("%w: under %s/s for %v", errSlow, humanize.Bytes(uint64(p.floor)), p.window))
			}
		}
	}
	select { // a moment to remove its temporary file
	case <-done:
	case <-time.After(time.Second):
	}
	return none, context.Cause(ctx)
}

// A meter counts the bytes of one operation, and ends its reads once it is cancelled.
type meter struct {
	ctx   context.Context
	pace  *pace
	moved atomic.Int64
}

func (m *meter) count(n int, err error) (int, error) {
	m.moved.Add(int64(n))
	m.pace.moved.Add(int64(n))
	if m.ctx.Err() != nil {
		return n, m.ctx.Err()
	}
	return n, err
}

// A download is a metered stream. It remembers why it broke off, which is no fault of its content.
type download struct {
	*meter
	body   io.Reader
	copy   io.Writer
	broken error
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.count(d.body.Read(p))
	if _, copyErr := d.copy.Write(p[:n]); copyErr != nil {
		err = copyErr
	}
	if err != nil && err != io.EOF && d.broken == nil { //nolint:errorlint // a wrapped EOF is a fault
		d.broken = err
	}
	return n, err
}

// An upload is metered content, with a trailer after its size bytes.
type upload struct {
	*meter
	content io.ReaderAt
	size    int64
	trailer []byte
}

func (u upload) section() *io.SectionReader {
	return io.NewSectionReader(u, 0, u.size+int64(len(u.trailer)))
}

func (u upload) ReadAt(p []byte, offset int64) (int, error) {
	n, err := u.content.ReadAt(p, offset)
	if end := offset + int64(n); errors.Is(err, io.EOF) && end >= u.size {
		n, err = n+copy(p[n:], u.trailer[end-u.size:]), nil
	}
	return u.count(n, err)
}
