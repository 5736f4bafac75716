// Package once computes a value at most once for each key.
package once

import (
	"context"
	"sync"
)

// A Map remembers results by key, failures too. Its zero value is ready, and safe for concurrent use.
type Map[K comparable, V any] struct{ calls sync.Map }

type call[V any] struct {
	turn  chan struct{} // a lock that a waiter can give up on
	done  bool
	value V
	err   error
}

// Do returns compute's result. Only the first caller for a key computes; the others wait for it.
func (m *Map[K, V]) Do(key K, compute func() (V, error)) (V, error) {
	return m.DoContext(context.Background(), key, compute)
}

// DoContext is Do, but stops waiting when ctx ends, and does not remember a failure after that.
func (m *Map[K, V]) DoContext(ctx context.Context, key K, compute func() (V, error)) (none V, _ error) {
	found, ok := m.calls.Load(key)
	if !ok {
		found, _ = m.calls.LoadOrStore(key, &call[V]{turn: make(chan struct{}, 1)})
	}
	c := found.(*call[V])
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if !c.done {
		if c.value, c.err = compute(); c.err != nil && ctx.Err() != nil {
			return none, ctx.Err()
		}
		c.done = true
	}
	return c.value, c.err
}

// Forget has the next caller for a key compute again.
func (m *Map[K, V]) Forget(key K) { m.calls.Delete(key) }

// Clear forgets every key.
func (m *Map[K, V]) Clear() { m.calls.Clear() }
