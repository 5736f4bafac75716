// Package proc runs a step's command so that none of its processes outlives it.
package proc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"rockbuild/internal/facts"
	"rockbuild/internal/interrupt"
	"rockbuild/orchestrator/observe"

	"golang.org/x/sys/unix"
)

// A Command is a program to run in a POSIX session of its own.
type Command struct {
	Args []string // Args[0] is an absolute path
	Dir  string
	Env  []string
	// SessionFile exists while the command may be running, and after it was killed outright. See KillSurvivors.
	SessionFile string
	Confinement *Confinement   // nil for none
	Trace       *observe.Trace // nil to run unobserved
}

// A Result says how a command ended.
type Result struct {
	ExitCode   int   // 128 plus the signal's number if one ended it
	PeakMemory int64 // of its largest process, in bytes
}

// Run runs the command, and hands its standard output and error, merged, to
// consume. When ctx ends, all its processes are terminated.
func Run(ctx context.Context, c Command, consume func(io.Reader) error) (Result, error) {
	defer interrupt.Shield(ctx)()
	reader, writer, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	defer reader.Close()
	defer writer.Close()
	record, err := os.Create(c.SessionFile)
	if err != nil {
		return Result{}, err
	}
	defer record.Close()
	// It stays locked while rockbuild or the watcher lives. Without locks, the next run may drop a tree that it could keep.
	_ = unix.Flock(int(record.Fd()), unix.LOCK_EX)
	if c.Trace == nil {
		dismiss, err := startWatcher(record, writer)
		if err != nil {
			return Result{}, err
		}
		defer dismiss()
	}
	c.Env = append([]string{sessionMark(c.SessionFile)}, c.Env...)
	child, err := start(c, writer)
	if err != nil {
		return Result{}, errors.Join(err, os.Remove(c.SessionFile))
	}
	_, recordErr := record.WriteAt([]byte(strconv.Itoa(child.pid)), 0)
	_ = writer.Close()
	consumed := make(chan error, 1)
	go func() {
		err := consume(reader)
		_, _ = io.Copy(io.Discard, reader) // a full disk must not leave the command blocked
		consumed <- err
	}()
	clean := true
	select {
	case <-child.ended:
	case <-ctx.Done():
		if c.Trace != nil {
			c.Trace.Interrupt()
		}
	}
	if c.Trace == nil || ctx.Err() != nil {
		clean = terminate(child.pid, nil)
	}
	<-child.ended
	if clean && child.result.ExitCode != 128+int(syscall.SIGKILL) {
		recordErr = errors.Join(recordErr, os.RemoveAll(c.SessionFile))
	}
	// A daemon that left the session, such as sccache's, may hold the pipe for ever.
	_ = reader.SetReadDeadline(time.Now().Add(drainTime))
	if err = <-consumed; errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return child.result, errors.Join(child.err, err, recordErr)
}

const drainTime = 5 * time.Second

// CanObserve returns why this process cannot trace its children, or nil.
var CanObserve = sync.OnceValue(func() error {
	trace := observe.New(observe.Options{
		Disk: facts.NewDisk(nil, "/"), Table: facts.Table{},
		Zone:     func(string) observe.Zone { return observe.Ignored },
		TraitsOf: func(program string, _ []string) observe.Traits { return observe.Traits{Name: program} },
	})
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	child, err := start(Command{Args: []string{"/bin/sh", "-c", ":"}, Dir: "/", Trace: trace}, null)
	if err != nil {
		return err
	}
	if <-child.ended; child.err != nil {
		return child.err
	}
	if report := trace.Report(); report.Unseen != "" || report.Program == "" || child.result.ExitCode != 0 {
		return errors.New(cmp.Or(report.Unseen, "a traced shell does not work"))
	}
	return nil
})
