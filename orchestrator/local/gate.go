package local

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// A gate lets a limited number of nodes through, the highest priority first.
type gate struct {
	mu      sync.Mutex
	free    int
	waiting []*waiter // by rising priority
}

type waiter struct {
	priority int64
	admitted chan struct{}
}

func newGate(width int) *gate { return &gate{free: max(width, 1)} }

// enter waits for a place. Unless it fails, the caller must leave.
func (g *gate) enter(ctx context.Context, priority int64) error {
	w := &waiter{priority, make(chan struct{})}
	g.mu.Lock()
	i, _ := slices.BinarySearchFunc(g.waiting, w, func(a, b *waiter) int { return cmp.Compare(a.priority, b.priority) })
	g.waiting = slices.Insert(g.waiting, i, w)
	g.admit()
	g.mu.Unlock()
	// Those inside leave when ctx ends, so every waiter gets its turn to notice.
	<-w.admitted
	err := ctx.Err()
	if err != nil {
		g.leave()
	}
	return err
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.free++
	g.admit()
}

func (g *gate) admit() {
	for ; g.free > 0 && len(g.waiting) > 0; g.free-- {
		last := len(g.waiting) - 1
		close(g.waiting[last].admitted)
		g.waiting = g.waiting[:last]
	}
}
