// Package process runs the launcher's processes, within the budget.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"rockbuild/internal/budget"
	"rockbuild/internal/facts"
	"rockbuild/toolchains/launcher/cmdline"
)

// An Outcome is what running a command gave, or would give.
type Outcome struct {
	Code           int
	Stdout, Stderr []byte
	Headers        []string   // and sources, as the compiler names them
	Children       []int      // that were run for it
	Noted          facts.List // what they relied on, once that is known
	Cached         bool
	Peak           int64
	Waited         time.Duration // for a slot
}

// Then adds the outcome of a later process.
func (o *Outcome) Then(next Outcome) {
	o.Code = next.Code
	o.Stdout = slices.Concat(o.Stdout, next.Stdout)
	o.Stderr = slices.Concat(o.Stderr, next.Stderr)
	o.Headers = cmdline.Unique(slices.Concat(o.Headers, next.Headers))
	o.Children = slices.Concat(o.Children, next.Children)
	o.Cached = o.Cached && next.Cached
	o.Peak = max(o.Peak, next.Peak)
}

// Killed reports whether SIGKILL, which is how the kernel frees memory, ended the process or a child of it.
func (o *Outcome) Killed() bool {
	return o.Code == 128+int(syscall.SIGKILL) || o.Code != 0 && o.Says(
		"Killed signal terminated program", "internal compiler error: Killed", "unable to execute command: Killed",
		"terminated with signal 9", "child died with signal 9", "died due to signal 9")
}

// Says reports whether the output holds one of the phrases.
func (o *Outcome) Says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return bytes.Contains(o.Stderr, []byte(phrase)) || bytes.Contains(o.Stdout, []byte(phrase))
	})
}

// Spawn runs one process. The caller holds a slot.
func Spawn(ctx context.Context, in *cmdline.Invocation, argv []string, env ...string) Outcome {
	return SpawnWith(ctx, in, argv, nil, env)
}

// SpawnWith is spawn for a process that inherits files, as descriptors from 3 on.
func SpawnWith(ctx context.Context, in *cmdline.Invocation, argv []string, files []*os.File, env []string) Outcome {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, &stdout, &stderr
	cmd.ExtraFiles = files
	if in.Stdin != nil {
		cmd.Stdin = bytes.NewReader(in.Stdin)
	}
	// A launcher further down would wait for the slot that this one holds.
	cmd.Env = slices.Concat(os.Environ(), []string{budget.Variable + "="}, in.Env, env)
	if argv[0] == in.Config.Ccache { // it is switched off for the project's own commands
		cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "CCACHE_DISABLE=") })
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets it remove its temporary files
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Failure(err)
	}
	result := Outcome{Code: ExitCode(cmd.ProcessState), Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Children: []int{cmd.Process.Pid}}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.Stderr = fmt.Appendf(result.Stderr, "%s: %s: %v\n", cmdline.ProgramName, argv[0], status.Signal())
	}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		result.Peak = usage.Maxrss << 10
	}
	return result
}

// ExitCode is 128 plus the signal's number if one ended the process.
func ExitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// Failure is the outcome of a command that could not be run.
func Failure(err error) Outcome {
	return Outcome{Code: 126, Stderr: fmt.Appendf(nil, "%s: %v\n", cmdline.ProgramName, err)}
}

// RequestFor asks for the slot of one part of the command: a GPU target, or all of it.
func RequestFor(in *cmdline.Invocation, part string) budget.Request {
	if in.Probe {
		return budget.Request{}
	}
	request := budget.Request{Key: in.Identity() + ":" + part}
	if len(in.Sources) > 0 {
		request.Memory = in.Config.CompileMemory
	}
	return request
}

// InSlot does work under the budget. If that is killed, it does it once more with nothing beside it.
func InSlot(request budget.Request, work func(jobs int) Outcome) Outcome {
	var waited time.Duration
	for {
		start := time.Now()
		slot, _ := budget.Acquire(context.Background(), request)
		waited += time.Since(start)
		result := work(slot.Jobs)
		slot.Release(result.Measurement())
		if request.Alone && result.Killed() {
			result.Stderr = fmt.Appendf(result.Stderr, "%s: killed twice, the second time with no other compile running. It probably needs more memory than there is\n", cmdline.ProgramName)
		}
		if request.Alone || !result.Killed() {
			result.Waited = waited
			return result
		}
		request.Alone = true
	}
}

// Measurement is the peak memory, if it tells what the work will need next time.
func (o *Outcome) Measurement() int64 {
	if o.Cached || o.Code != 0 {
		return 0
	}
	return o.Peak
}

// Collect returns all that run's processes write to the pipe that it is given.
// Each pass of a HIP compile, and each source of a command, would overwrite a file.
func Collect(run func(pipe *os.File)) ([]byte, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	var data []byte
	done := make(chan error)
	go func() {
		var err error
		data, err = io.ReadAll(reader)
		done <- err
	}()
	run(writer)
	err = errors.Join(writer.Close(), <-done, reader.Close())
	return data, err
}

// PathOf names an open file for child processes, also behind a wrapper that closes descriptors.
func PathOf(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }

// Accidental reports whether a failure came from the machine's state, and so answers nothing.
func (o *Outcome) Accidental() bool {
	return o.Killed() || o.Says("No space left", "quota exceeded", "Permission denied", "Read-only file system", "Input/output error",
		"out of memory", "memory exhausted", "Cannot allocate", "temporarily unavailable", "Too many open files", "File too large",
		"internal compiler error", "cannot execute", "unable to execute", "ignal", "temporary file", "output file", "while loading shared")
}
