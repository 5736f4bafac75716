package slurm

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"time"

	"rockbuild/orchestrator/event"
)

// A follower makes a worker's events and logs appear here as they are written.
type follower struct {
	runner     *Runner
	node       string // its ID
	quit, done chan struct{}
}

// follow turns to a new attempt.
func (f *follower) follow(attempt string) {
	f.stop()
	f.quit, f.done = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(f.done)
		tail := attemptTail{follower: f, attempt: attempt}
		defer tail.closeLog()
		for last := false; !last; tail.catchUp() {
			select {
			case <-f.quit:
				last = true
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
}

// stop ends the following, after a last look.
func (f *follower) stop() {
	if f.quit != nil {
		close(f.quit)
		<-f.done
		f.quit = nil
	}
}

type attemptTail struct {
	*follower
	attempt               string
	eventsRead, logCopied int64
	log                   *os.File // the local copy of the running step's
}

// readFrom opens the file anew each time, which is when a network file system shows what was appended.
func readFrom(path string, offset int64, to io.Writer) int64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	n, _ := io.Copy(to, io.NewSectionReader(file, offset, 1<<62))
	return n
}

func (a *attemptTail) catchUp() {
	var fresh bytes.Buffer
	readFrom(filepath.Join(a.attempt, WorkerEvents), a.eventsRead, &fresh)
	for line := range bytes.Lines(fresh.Bytes()) {
		var ev event.Event
		if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &ev) != nil {
			break
		}
		if a.eventsRead += int64(len(line)); ev.Path != "" {
			ev.Path = a.runner.Dir.Log(a.node, ev.Step)
		}
		switch ev.Kind {
		case event.NodeStarted:
			continue
		case event.StepStarted:
			a.closeLog()
			_ = os.Remove(ev.Path)
			a.log, _ = os.Create(ev.Path)
		case event.StepFinished:
			a.closeLog()
		}
		a.runner.Events.Emit(ev)
	}
	a.copyLog()
}

func (a *attemptTail) copyLog() {
	if a.log != nil {
		a.logCopied += readFrom(filepath.Join(a.attempt, WorkerLogs, filepath.Base(a.log.Name())), a.logCopied, a.log)
	}
}

func (a *attemptTail) closeLog() {
	if a.copyLog(); a.log != nil {
		_ = a.log.Close()
		a.log, a.logCopied = nil, 0
	}
}
