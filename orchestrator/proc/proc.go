// Package proc runs a step's command so that none of its processes outlives it.
package proc

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"rockbuild/internal/interrupt"
)

// A Command is a program to run in a POSIX session of its own.
type Command struct {
	Args []string // Args[0] is an absolute path
	Dir  string
	Env  []string
	// SessionFile exists while the command may be running, and after it was killed outright. See KillSurvivors.
	SessionFile string
	Confinement *Confinement // nil for none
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
	watcher, err := startWatcher(c.SessionFile, writer)
	if err != nil {
		return Result{}, errors.Join(err, writer.Close())
	}
	defer watcher.dismiss()
	command := &exec.Cmd{
		Path: c.Args[0], Args: c.Args, Dir: c.Dir, Stdout: writer, Stderr: writer,
		Env:         append([]string{sessionMark(c.SessionFile)}, c.Env...),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Confinement belongs to the thread that forks. It is never
		// unlocked, so it ends with this goroutine and runs nothing else.
		runtime.LockOSThread()
		err := c.Confinement.restrictThread()
		if err == nil {
			err = command.Start()
		}
		if started <- err; err == nil {
			_ = command.Wait()
			close(exited)
		}
	}()
	if err := errors.Join(<-started, writer.Close()); err != nil {
		return Result{}, errors.Join(err, os.Remove(c.SessionFile))
	}
	session := command.Process.Pid
	recordErr := watcher.follow(session)
	consumed := make(chan error, 1)
	go func() {
		err := consume(reader)
		_, _ = io.Copy(io.Discard, reader) // a full disk must not leave the command blocked
		consumed <- err
	}()

	select {
	case <-exited:
	case <-ctx.Done():
	}
	clean := terminate(session, nil)
	<-exited
	result := resultOf(command.ProcessState)
	if clean && result.ExitCode != 128+int(syscall.SIGKILL) {
		recordErr = errors.Join(recordErr, os.RemoveAll(c.SessionFile))
	}
	// A daemon that left the session, such as sccache's, may hold the pipe for ever.
	_ = reader.SetReadDeadline(time.Now().Add(drainTime))
	if err = <-consumed; errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return result, errors.Join(err, recordErr)
}

const drainTime = 5 * time.Second

func resultOf(state *os.ProcessState) Result {
	result := Result{ExitCode: state.ExitCode(), PeakMemory: state.SysUsage().(*syscall.Rusage).Maxrss << 10}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		result.ExitCode = 128 + int(status.Signal())
	}
	return result
}

func init() {
	// The main thread cannot end, so no goroutine that confines its thread may land on it.
	runtime.LockOSThread()
}
