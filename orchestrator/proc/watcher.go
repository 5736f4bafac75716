package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
)

// WatchFlag is the argument for which the program must call Watch.
const WatchFlag = "--end-abandoned-step"

// The descriptors that a watcher inherits.
const (
	programFD = 3 + iota
	recordFD
	outputFD
)

// endedCleanly takes the place of the session's number in its file.
const endedCleanly = "ended cleanly"

// startWatcher starts a process that ends a command in good order if rockbuild is killed.
// A death signal would not do: it reaches no sub-make, and make dies of the
// broken pipe as it announces that it will delete a half-written file.
//
// A traced command needs none: the kernel kills it, and nothing that it leaves half-written is trusted.
// The watcher starts as a shell, which costs next to nothing, and becomes rockbuild only when its input ends.
func startWatcher(record, output *os.File) (dismiss func(), _ error) {
	program, programErr := os.Open("/proc/self/exe")
	reader, readerErr := os.Open(fmt.Sprintf("/proc/self/fd/%d", output.Fd()))
	defer func() { _, _ = program.Close(), reader.Close() }()
	process := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", fmt.Sprintf("read _; exec /proc/self/fd/%d %s", programFD, WatchFlag)},
		Dir: "/", Env: []string{}, ExtraFiles: []*os.File{program, record, reader}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	_, pipeErr := process.StdinPipe()
	if err := errors.Join(programErr, readerErr, pipeErr); err != nil {
		return nil, err
	}
	return func() { _, _ = process.Process.Kill(), process.Wait() }, process.Start()
}

// Watch is the main function of a watcher whose rockbuild has died.
func Watch() {
	go func() { _, _ = io.Copy(io.Discard, os.NewFile(outputFD, "output")) }()
	record := os.NewFile(recordFD, "session")
	data, _ := io.ReadAll(record)
	session, err := strconv.Atoi(string(data))
	if err != nil || session <= 1 {
		return
	}
	// A leader that is gone may have been killed along with rockbuild.
	hadLeader := slices.ContainsFunc(members(session), func(m member) bool { return m.pid == session })
	if terminate(session, nil) && hadLeader {
		_, _ = record.WriteAt([]byte(endedCleanly), 0)
	}
}
