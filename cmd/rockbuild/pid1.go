package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// A container's first process inherits every orphan, and must reap them. The
// real work goes on in a child, because waiting for any process would take the
// exit codes that os/exec is waiting for.
func init() {
	if os.Getpid() != 1 {
		return
	}
	code, err := superviseSelf()
	if err != nil {
		fmt.Fprintf(os.Stderr, "rockbuild is process 1 and cannot start itself (%v). Mount /proc, or run it under an init.\n", err)
		code = exitFailed
	}
	os.Exit(code)
}

// superviseSelf runs this command again, passes signals on to it, and reaps all that ends until it does.
func superviseSelf() (exitCode int, _ error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	binary, err := os.Executable()
	if err != nil {
		return 0, err
	}
	child, err := os.StartProcess(binary, os.Args, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = child.Signal(received)
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		case pid == child.Pid && status.Signaled():
			return 128 + int(status.Signal()), nil
		case pid == child.Pid:
			return status.ExitStatus(), nil
		}
	}
}
