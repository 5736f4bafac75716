package split

import (
	"context"
	"os"
	"sync"
	"sync/atomic"

	"rockbuild/internal/budget"
	"rockbuild/toolchains/launcher/process"
)

// An earlyHost runs the host job beside the device jobs, on a slot that nobody else wants.
// clang reads the bundle only after it has parsed the source, so it is given a pipe in its place.
type earlyHost struct {
	*splitter
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	taken   atomic.Bool // by the early job, or by finish to say that it is too late for one
	bundle  chan []byte
	result  process.Outcome
}

func (s *splitter) newEarlyHost() *earlyHost {
	ctx, cancel := context.WithCancel(context.Background())
	return &earlyHost{splitter: s, ctx: ctx, cancel: cancel, bundle: make(chan []byte, 1)}
}

// startAfter asks for a slot once every device job has one. Any sooner, it could hold the one that they wait for.
func (h *earlyHost) startAfter(begun *sync.WaitGroup) {
	ready := make(chan struct{})
	go func() {
		begun.Wait()
		close(ready)
	}()
	h.running.Go(func() {
		select {
		case <-ready:
			h.work()
		case <-h.ctx.Done():
		}
	})
}

func (h *earlyHost) work() {
	request := process.RequestFor(h.Invocation, "host")
	request.Spare = true
	slot, err := budget.Acquire(h.ctx, request)
	if err != nil {
		return
	}
	defer func() { slot.Release(h.result.Measurement()) }()
	reader, writer, err := os.Pipe()
	if err != nil {
		return
	}
	defer reader.Close()
	defer writer.Close()
	if h.taken.Swap(true) {
		return
	}
	go func() {
		select {
		case data := <-h.bundle:
			_, _ = writer.Write(data) // fails if clang needed none
			_ = writer.Close()
		case <-h.ctx.Done():
		}
	}()
	h.result = runCompile(h.ctx, h.Invocation, h.host.with(h.plan.bundle, process.PathOf(reader)))
}

// finish hands over the bundle, and returns the outcome if the job was started.
func (h *earlyHost) finish(bundle []byte) (process.Outcome, bool) {
	if !h.taken.Swap(true) || h.ctx.Err() != nil {
		h.abandon()
		return process.Outcome{}, false
	}
	h.bundle <- bundle
	h.running.Wait()
	return h.result, true
}

// abandon ends the job and frees its slot.
func (h *earlyHost) abandon() {
	h.cancel()
	h.running.Wait()
}
