package orchestrator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/stage/cache"
)

// An eventLog hands events to the caller one at a time, and keeps those of a run that does work, for reports.
type eventLog struct {
	mu   sync.Mutex
	emit func(Event)
	file *os.File
}

func (l *eventLog) record(path string) { l.file, _ = os.Create(path) }

func (l *eventLog) close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}

func (r *run) emit(event Event) {
	l := &r.events
	l.mu.Lock()
	defer l.mu.Unlock()
	event.Time = time.Now()
	if l.file != nil && event.Kind != StepOutput && event.Kind != StepProgress && event.Kind != DownloadProgress {
		_ = json.NewEncoder(l.file).Encode(event) // a report is not worth failing a build for
	}
	if l.emit != nil {
		l.emit(event)
	}
}

func (r *run) warn(t *task, format string, args ...any) {
	r.emit(Event{Kind: Warning, Node: t.node.ID, Text: fmt.Sprintf(format, args...)})
}

// compareSettings tells which settings differ from the last run's: a forgotten flag is a costly way to find out.
func (r *run) compareSettings() {
	path := r.dir.state("settings")
	last, err := fsx.ReadJSON[map[string]string](path)
	if r.options.Settings == nil || err == nil && maps.Equal(last, r.options.Settings) {
		return
	}
	show := func(value string) string { return cmp.Or(value, "the default") }
	for _, name := range changedInputs(last, r.options.Settings) {
		if err == nil {
			r.emit(Event{Kind: Notice, Text: fmt.Sprintf("%s is %s; in the last run it was %s", name, show(r.options.Settings[name]), show(last[name]))})
		}
	}
	_ = fsx.WriteJSON(path, r.options.Settings)
}

// pruneCache holds the cache to its limit. Measuring a large cache takes time,
// so small additions are followed by that only once an hour.
func (r *run) pruneCache() {
	stored, stamp := r.stored.Load(), r.machine.Cache.Path("last-pruned")
	if stored == 0 {
		return
	}
	limit := cmp.Or(r.options.CacheLimit, cache.DefaultLimit)
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()) < time.Hour && stored < limit/1000 {
		return
	}
	r.machine.Cache.Release()
	if _, _, err := r.machine.Cache.Prune(limit); err == nil {
		_ = fsx.WriteFile(stamp, nil)
	}
}
