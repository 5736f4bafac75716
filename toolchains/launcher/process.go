package launcher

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
)

// An outcome is what running a command gave, or would give.
type outcome struct {
	code           int
	stdout, stderr []byte
	headers        []string   // and sources, as the compiler names them
	children       []int      // that were run for it
	noted          facts.List // what they relied on, once that is known
	cached         bool
	peak           int64
	waited         time.Duration // for a slot
}

// then adds the outcome of a later process.
func (o *outcome) then(next outcome) {
	o.code = next.code
	o.stdout = slices.Concat(o.stdout, next.stdout)
	o.stderr = slices.Concat(o.stderr, next.stderr)
	o.headers = unique(slices.Concat(o.headers, next.headers))
	o.children = slices.Concat(o.children, next.children)
	o.cached = o.cached && next.cached
	o.peak = max(o.peak, next.peak)
}

// killed reports whether SIGKILL, which is how the kernel frees memory, ended the process or a child of it.
func (o *outcome) killed() bool {
	return o.code == 128+int(syscall.SIGKILL) || o.code != 0 && o.says(
		"Killed signal terminated program", "internal compiler error: Killed", "unable to execute command: Killed",
		"terminated with signal 9", "child died with signal 9", "died due to signal 9")
}

func (o *outcome) says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return bytes.Contains(o.stderr, []byte(phrase)) || bytes.Contains(o.stdout, []byte(phrase))
	})
}

// spawn runs one process. The caller holds a slot.
func (in *invocation) spawn(ctx context.Context, argv []string, env ...string) outcome {
	return in.spawnWith(ctx, argv, nil, env)
}

// spawnWith is spawn for a process that inherits files, as descriptors from 3 on.
func (in *invocation) spawnWith(ctx context.Context, argv []string, files []*os.File, env []string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, &stdout, &stderr
	cmd.ExtraFiles = files
	if in.stdin != nil {
		cmd.Stdin = bytes.NewReader(in.stdin)
	}
	// A launcher further down would wait for the slot that this one holds.
	cmd.Env = slices.Concat(os.Environ(), []string{budget.Variable + "="}, in.env, env)
	if argv[0] == in.config.Ccache { // it is switched off for the project's own commands
		cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "CCACHE_DISABLE=") })
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets it remove its temporary files
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return failure(err)
	}
	result := outcome{code: exitCode(cmd.ProcessState), stdout: stdout.Bytes(), stderr: stderr.Bytes(), children: []int{cmd.Process.Pid}}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		result.stderr = fmt.Appendf(result.stderr, "%s: %s: %v\n", ProgramName, argv[0], status.Signal())
	}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		result.peak = usage.Maxrss << 10
	}
	return result
}

func exitCode(state *os.ProcessState) int {
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// failure is the outcome of a command that could not be run.
func failure(err error) outcome {
	return outcome{code: 126, stderr: fmt.Appendf(nil, "%s: %v\n", ProgramName, err)}
}

// request asks for the slot of one part of the command: a GPU target, or all of it.
func (in *invocation) request(part string) budget.Request {
	if in.probe {
		return budget.Request{}
	}
	request := budget.Request{Key: in.identity() + ":" + part}
	if len(in.sources) > 0 {
		request.Memory = in.config.CompileMemory
	}
	return request
}

// inSlot does work under the budget. If that is killed, it does it once more with nothing beside it.
func inSlot(request budget.Request, work func(jobs int) outcome) outcome {
	var waited time.Duration
	for {
		start := time.Now()
		slot, _ := budget.Acquire(context.Background(), request)
		waited += time.Since(start)
		result := work(slot.Jobs)
		slot.Release(result.measurement())
		if request.Alone && result.killed() {
			result.stderr = fmt.Appendf(result.stderr, "%s: killed twice, the second time with no other compile running. It probably needs more memory than there is\n", ProgramName)
		}
		if request.Alone || !result.killed() {
			result.waited = waited
			return result
		}
		request.Alone = true
	}
}

// measurement is the peak memory, if it tells what the work will need next time.
func (o *outcome) measurement() int64 {
	if o.cached || o.code != 0 {
		return 0
	}
	return o.peak
}

// collect returns all that run's processes write to the pipe that it is given.
// Each pass of a HIP compile, and each source of a command, would overwrite a file.
func collect(run func(pipe *os.File)) ([]byte, error) {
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

// pathOf names an open file for child processes, also behind a wrapper that closes descriptors.
func pathOf(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }
