package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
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
	started, child := make(chan error), &child{ended: make(chan struct{})}
	go func() {
		runtime.LockOSThread() // a tracer is one thread
		defer runtime.UnlockOSThread()
		defer close(child.ended)
		var errno *os.File
		child.pid, errno, child.err = spawn(c, output)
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

// A script is the system calls that a forked child makes. os/exec cannot be used: a traced
// child must wait for its tracer, and then install the filter, before it execs.
type script struct {
	calls [][4]uintptr // number and arguments
	held  []any        // what the arguments point to
}

func (s *script) add(number uintptr, args ...uintptr) {
	call := [4]uintptr{number}
	copy(call[1:], args)
	s.calls = append(s.calls, call)
}

func pointer[T any](s *script, to *T) uintptr {
	s.held = append(s.held, to)
	return uintptr(unsafe.Pointer(to))
}

// spawn returns the child's ID, and a pipe that gets an errno if it cannot exec.
func spawn(c Command, output *os.File) (pid int, _ *os.File, _ error) {
	argv, argvErr := syscall.SlicePtrFromStrings(c.Args)
	envp, envErr := syscall.SlicePtrFromStrings(c.Env)
	dir, dirErr := syscall.BytePtrFromString(c.Dir)
	null, nullErr := os.Open(os.DevNull)
	defer null.Close()
	gate, opener, gateErr := os.Pipe()
	defer func() { _, _ = gate.Close(), opener.Close() }()
	errno, reporter, pipeErr := os.Pipe()
	defer reporter.Close()
	if err := errors.Join(argvErr, envErr, dirErr, nullErr, gateErr, pipeErr); err != nil {
		return 0, nil, err
	}
	s := &script{}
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
	s.add(unix.SYS_EXECVE, pointer(s, argv[0]), pointer(s, &argv[0]), pointer(s, &envp[0]))
	pid, err := s.run(reporter.Fd())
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

// run forks. No signal may reach the child until its last call, because Go's handlers would run there without their runtime.
func (s *script) run(reporter uintptr) (int, error) {
	all, before := &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, all, before); err != nil {
		return 0, err
	}
	pid, errno := fork(s.calls, reporter, pointer(s, before))
	runtime.KeepAlive(s)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, before, nil); errno == 0 {
		return int(pid), err
	}
	return 0, errno
}

// fork returns only in the parent. The child has one thread, so it may not allocate, lock or grow its stack.
//
//go:nosplit
//go:norace
func fork(calls [][4]uintptr, reporter, signalMask uintptr) (uintptr, unix.Errno) {
	const maskSize, cannotExec = 8, 127
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	for i := 0; errno == 0; i++ {
		if i == len(calls)-1 {
			_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, signalMask, 0, maskSize, 0, 0)
		}
		_, _, errno = syscall.RawSyscall6(calls[i][0], calls[i][1], calls[i][2], calls[i][3], 0, 0, 0)
	}
	code := byte(errno)
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, reporter, uintptr(unsafe.Pointer(&code)), 1, 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, cannotExec, 0, 0, 0, 0, 0)
	}
}
