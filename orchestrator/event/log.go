package event

import (
	"encoding/json"
	"os"
	"sync"
	"time"
)

// A Log hands events to the caller one at a time, and keeps those of a run that does work, for reports.
type Log struct {
	// Receiver may be nil.
	Receiver func(Event)

	mu   sync.Mutex
	file *os.File
}

// Record writes the events from now on to a file too, until Close.
func (l *Log) Record(path string) { l.file, _ = os.Create(path) }

// Close ends the recording.
func (l *Log) Close() {
	if l.file != nil {
		_ = l.file.Close()
	}
}

// Emit stamps an event with the time, and passes it on.
func (l *Log) Emit(event Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	event.Time = time.Now()
	if l.file != nil && event.Kind != StepOutput && event.Kind != StepProgress && event.Kind != DownloadProgress {
		_ = json.NewEncoder(l.file).Encode(event) // a report is not worth failing a build for
	}
	if l.Receiver != nil {
		l.Receiver(event)
	}
}

// Notify emits a Notice.
func (l *Log) Notify(text string) { l.Emit(Event{Kind: Notice, Text: text}) }

// Warner returns a function that emits warnings about a node, or about none if its ID is empty.
func (l *Log) Warner(node string) func(text string) {
	return func(text string) { l.Emit(Event{Kind: Warning, Node: node, Text: text}) }
}
