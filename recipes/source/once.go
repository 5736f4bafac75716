package source

import (
	"context"
	"sync"
)

// once computes the result for each key once, however many callers ask at a time.
type once[K comparable, V any] struct{ calls sync.Map }

type call[V any] struct {
	turn  chan struct{}
	done  bool
	value V
	err   error
}

// do keeps failures too, unless they come from a cancelled context.
func (o *once[K, V]) do(ctx context.Context, key K, compute func() (V, error)) (value V, err error) {
	found, ok := o.calls.Load(key)
	if !ok {
		found, _ = o.calls.LoadOrStore(key, &call[V]{turn: make(chan struct{}, 1)})
	}
	c := found.(*call[V])
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if !c.done {
		if c.value, c.err = compute(); c.err != nil && ctx.Err() != nil {
			return value, ctx.Err()
		}
		c.done = true
	}
	return c.value, c.err
}

func (o *once[K, V]) forget(key K) { o.calls.Delete(key) }

func (o *once[K, V]) clear() { o.calls.Clear() }
