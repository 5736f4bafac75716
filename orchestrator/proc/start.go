package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"rockbuild/orchestrator/observe"
)

// A child is a command that has been started. Its result and error are set once it has ended.
type child struct {
	pid    int
	ended  chan struct{}
	result Result
	err    error
}

// start runs a command with output as its standard output and error.
func start(c Command, output *os.File) (*child, error) {
	dropChildSignals()
	started, child := make(chan error), &child{ended: make(chan struct{})}
	go func() {
		runtime.LockOSThread() // a tracer is one thread
		defer runtime.UnlockOSThread()
		defer close(child.ended)
		var errno *os.File
		s := &script{}
		defer runtime.KeepAlive(s)
		child.pid, errno, child.err = s.spawn(c, output)
		if started <- child.err; child.err != nil {
			return
		}
		defer errno.Close()
		var status unix.WaitStatus
		var usage unix.Rusage
		if c.Trace != nil {
			status, usage = c.Trace.Follow(child.pid)
		} else {
			status, usage = wait(child.pid)
		}
		if child.result = (Result{status.ExitStatus(), usage.Maxrss << 10}); status.Signaled() {
			child.result.ExitCode = 128 + int(status.Signal())
		}
		var code [1]byte
		if n, _ := errno.Read(code[:]); n > 0 {
			child.err = fmt.Errorf("starting %s in %s: %w", c.Args[0], c.Dir, unix.Errno(code[0]))
		}
	}()
	return child, <-started
}

func wait(pid int) (status unix.WaitStatus, usage unix.Rusage) {
	for {
		if _, err := unix.Wait4(pid, &status, 0, &usage); !errors.Is(err, unix.EINTR) {
			return status, usage
		}
	}
}

// A script is the system calls that a new child makes. os/exec cannot be used: a traced
// child must wait for its tracer, and then install the filter, before it execs.
type script struct {
	calls []call
	held  []any // what the arguments point to
}

// A call is a system call's number and arguments.
type call [5]uintptr

func (s *script) add(number uintptr, args ...uintptr) {
	next := call{number}
	copy(next[1:], args)
	s.calls = append(s.calls, next)
}

// clone starts a child that makes calls until one fails, or is an exec that works. It returns its ID, or minus an errno.
// The child shares this process's memory, which saves copying the page tables, and so may touch no stack.
func clone(flags uintptr, calls *call, reporter uintptr) (pid int)

func pointer[T any](s *script, to *T) uintptr {
	s.held = append(s.held, to)
	return uintptr(unsafe.Pointer(to))
}

// spawn returns the child's ID, and a pipe that gets an errno if it cannot exec.
func (s *script) spawn(c Command, output *os.File) (pid int, _ *os.File, _ error) {
	argv, argvErr := syscall.SlicePtrFromStrings(c.Args)
	envp, envErr := syscall.SlicePtrFromStrings(c.Env)
	dir, dirErr := syscall.BytePtrFromString(c.Dir)
	null, nullErr := os.Open(os.DevNull)
	gate, opener, gateErr := os.Pipe()
	defer func() { _, _, _ = null.Close(), gate.Close(), opener.Close() }()
	errno, reporter, pipeErr := os.Pipe()
	defer reporter.Close()
	if err := errors.Join(argvErr, envErr, dirErr, nullErr, gateErr, pipeErr); err != nil {
		return 0, nil, err
	}
	s.add(unix.SYS_SETSID)
	for fd, file := range []*os.File{null, output, output} {
		s.add(unix.SYS_DUP3, file.Fd(), uintptr(fd))
	}
	s.add(unix.SYS_CHDIR, pointer(s, dir))
	s.add(unix.SYS_CLOSE, opener.Fd())
	s.add(unix.SYS_READ, gate.Fd(), pointer(s, new(byte)), 1)
	if c.Confinement != nil || c.Trace != nil {
		s.add(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	}
	if c.Confinement != nil {
		ruleset, err := c.Confinement.ruleset()
		if err != nil {
			return 0, nil, err
		}
		defer unix.Close(ruleset)
		s.add(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	}
	if c.Trace != nil {
		filter := observe.Filter()
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		// Without the flag, older kernels slow a filtered process down to guard it against Spectre.
		s.add(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, pointer(s, program))
	}
	// Go's handlers must never run in the child. It gets no signal until just before its exec, and then has none for those that end it.
	all, before := &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &unix.Sigset_t{}
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGQUIT} {
		s.add(unix.SYS_RT_SIGACTION, uintptr(signal), pointer(s, &defaultAction), 0, maskSize)
	}
	s.add(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, pointer(s, before), 0, maskSize)
	s.add(unix.SYS_EXECVE, pointer(s, argv[0]), pointer(s, &argv[0]), pointer(s, &envp[0]))
	err := unix.PthreadSigmask(unix.SIG_SETMASK, all, before)
	if err == nil {
		pid = clone(unix.CLONE_VM|uintptr(unix.SIGCHLD), &s.calls[0], reporter.Fd())
		if err = unix.PthreadSigmask(unix.SIG_SETMASK, before, nil); pid < 0 {
			err = unix.Errno(-pid)
		}
	}
	if err == nil && c.Trace != nil {
		if err = observe.Attach(pid); err != nil {
			_ = unix.Kill(pid, unix.SIGKILL)
			wait(pid)
		}
	}
	if err != nil {
		return 0, nil, errors.Join(err, errno.Close())
	}
	_, _ = opener.Write([]byte{0})
	return pid, errno, nil
}

// defaultAction is the kernel's struct sigaction for SIG_DFL.
var defaultAction [4]uint64

const maskSize = 8

// Each stop of a traced process raises SIGCHLD. Nothing here waits for that, and Go's handler for it costs a tenth of the stop.
var dropChildSignals = sync.OnceFunc(func() {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, maskSize, 0, 0)
})
