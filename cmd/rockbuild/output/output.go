// Package output shows the orchestrator's events to people and to programs.
package output

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/suite"
)

// A Display shows the events of one command.
type Display interface {
	Show(event.Event)
	// ShowTests shows how the tests of one root ended.
	ShowTests(suite.Result)
	// Close prints what comes last: the failures and the summary.
	Close()
}

// Options choose a display.
type Options struct{ JSON bool }

// A view is one form of output. It is called by one goroutine at a time, after the progress is brought up to date.
type view interface {
	show(event.Event)
	tick(now time.Time)
	close()
}

const (
	tickInterval = 100 * time.Millisecond
	// maxBacklog is how many bytes may wait for a slow reader before the steps' output and progress are left out.
	maxBacklog = 16 << 20
)

type display struct {
	mu       sync.Mutex
	progress *progress
	view     view
	queue    *queue
	omitted  int

	interrupted context.Context
	release     func()
	closed      bool
}

// New returns the display that suits the options and the environment. It
// neither waits for its reader nor minds write errors: a build is worth more than its output.
func New(stdout, stderr io.Writer, options Options) Display {
	d := &display{progress: newProgress(), queue: newQueue()}
	d.interrupted, d.release = signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	lines := &plain{progress: d.progress, stdout: d.queue.to(stdout), stderr: d.queue.to(stderr)}
	switch screen, isTerminal := terminalOf(stdout); {
	case options.JSON:
		d.view = jsonLines{d.progress, lines.stdout}
	case onGitHub():
		d.view = newGitHub(lines, os.Getenv("GITHUB_WORKSPACE"), os.Getenv("GITHUB_STEP_SUMMARY"))
	case isTerminal:
		d.view = newLive(lines, screen, d.queue, os.Getenv("NO_COLOR") == "")
	default:
		d.view = lines
	}
	time.AfterFunc(tickInterval, d.tick)
	return d
}

func (d *display) Show(e event.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.progress.apply(e)
	frequent := e.Kind == event.StepOutput || e.Kind == event.StepProgress || e.Kind == event.DownloadProgress
	if !frequent || d.queue.backlog() < maxBacklog {
		d.view.show(e)
	} else if e.Kind == event.StepOutput {
		d.omitted++
	}
}

func (d *display) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.view.tick(time.Now())
		time.AfterFunc(tickInterval, d.tick)
	}
}

func (d *display) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.release()
	if d.closed = true; d.omitted > 0 {
		text := fmt.Sprintf("%d lines of output were left out, because nothing read them in time. The logs have them all", d.omitted)
		d.view.show(event.Event{Kind: event.Warning, Time: time.Now(), Text: text})
	}
	d.view.close()
	d.queue.close(d.interrupted.Done())
}
