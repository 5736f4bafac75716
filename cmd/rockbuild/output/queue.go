package output

import (
	"io"
	"slices"
	"sync"
	"time"
)

// A queue does writes in their order on a goroutine of its own, so that no reader can hold up a build.
type queue struct {
	mu      sync.Mutex
	chunks  []chunk
	waiting int // bytes, those being written included
	wake    chan struct{}
	drained chan struct{}
}

type chunk struct {
	to   *queuedWriter
	data []byte
}

type queuedWriter struct {
	queue *queue
	out   io.Writer
}

func newQueue() *queue {
	q := &queue{wake: make(chan struct{}, 1), drained: make(chan struct{})}
	go q.drain()
	return q
}

// to returns a writer to out that never blocks and never fails.
func (q *queue) to(out io.Writer) io.Writer { return &queuedWriter{q, out} }

func (w *queuedWriter) Write(data []byte) (int, error) {
	q := w.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if last := len(q.chunks) - 1; last >= 0 && q.chunks[last].to == w {
		q.chunks[last].data = append(q.chunks[last].data, data...)
	} else {
		q.chunks = append(q.chunks, chunk{w, slices.Clone(data)})
	}
	q.waiting += len(data)
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(data), nil
}

func (q *queue) drain() {
	defer close(q.drained)
	for range q.wake {
		q.mu.Lock()
		chunks := q.chunks
		q.chunks = nil
		q.mu.Unlock()
		for _, c := range chunks {
			_, _ = c.to.out.Write(c.data)
			q.mu.Lock()
			q.waiting -= len(c.data)
			q.mu.Unlock()
		}
	}
}

func (q *queue) backlog() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

// close waits until all is written, but only briefly after an interrupt. Nothing may be written afterwards.
func (q *queue) close(interrupted <-chan struct{}) {
	close(q.wake)
	select {
	case <-q.drained:
	case <-interrupted:
		select {
		case <-q.drained:
		case <-time.After(time.Second):
		}
	}
}
