// Package interrupt makes a signal end the program promptly, whatever it is computing. That is safe because all
// state survives a kill. Only work that must stop other processes first is waited for.
package interrupt

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"time"
)

// patience is how long the program gets to end in good order, from the signal and from the end of the last Shield.
const patience = 600 * time.Millisecond

type shields struct {
	mu       sync.Mutex
	active   int
	released time.Time
}

type key struct{}

// OnSignal returns a context that any of the signals ends. If the program is still there a moment later, exit is called.
func OnSignal(exit func(), signals ...os.Signal) context.Context {
	s := &shields{}
	ctx, _ := signal.NotifyContext(context.WithValue(context.Background(), key{}, s), signals...)
	context.AfterFunc(ctx, func() {
		time.Sleep(patience)
		for s.holdsBack() {
			time.Sleep(patience / 10)
		}
		exit()
	})
	return ctx
}

func (s *shields) holdsBack() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active > 0 || time.Since(s.released) < patience
}

// Shield holds back the exit until done is called. The caller must itself end when ctx does.
func Shield(ctx context.Context) (done func()) {
	s, ok := ctx.Value(key{}).(*shields)
	if !ok {
		return func() {}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.active, s.released = s.active-1, time.Now()
	}
}
