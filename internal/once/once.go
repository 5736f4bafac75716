// Package once computes a value at most once for each key.
package once

import "sync"

// A Map remembers results by key. Its zero value is ready, and safe for concurrent use.
type Map[K comparable, V any] struct{ results sync.Map }

// Do returns compute's result. Only the first caller for a key computes; the others wait for it.
func (m *Map[K, V]) Do(key K, compute func() (V, error)) (V, error) {
	result, ok := m.results.Load(key)
	if !ok {
		result, _ = m.results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return result.(func() (V, error))()
}
