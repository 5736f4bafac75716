package orchestrator

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"time"
)

// A follower makes a worker's events and logs appear here as they are written.
type follower struct {
	run        *run
	task       *task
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
	readFrom(filepath.Join(a.attempt, workerEvents), a.eventsRead, &fresh)
	for line := range bytes.Lines(fresh.Bytes()) {
		var event Event
		if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &event) != nil {
			break
		}
		if a.eventsRead += int64(len(line)); event.Path != "" {
			event.Path = a.run.dir.Log(a.task.node.ID, event.Step)
		}
		switch event.Kind {
		case NodeStarted:
			continue
		case StepStarted:
			a.closeLog()
			_ = os.Remove(event.Path)
			a.log, _ = os.Create(event.Path)
		case StepFinished:
			a.closeLog()
		}
		a.run.emit(event)
	}
	a.copyLog()
}

func (a *attemptTail) copyLog() {
	if a.log != nil {
		a.logCopied += readFrom(filepath.Join(a.attempt, workerLogs, filepath.Base(a.log.Name())), a.logCopied, a.log)
	}
}

func (a *attemptTail) closeLog() {
	if a.copyLog(); a.log != nil {
		_ = a.log.Close()
		a.log, a.logCopied = nil, 0
	}
}
