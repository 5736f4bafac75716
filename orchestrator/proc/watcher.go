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

	"golang.org/x/sys/unix"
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

// A watcher is a process that ends a command in good order if rockbuild is killed.
// A death signal would not do: it reaches no sub-make, and make dies of the
// broken pipe as it announces that it will delete a half-written file.
type watcher struct {
	process *exec.Cmd
	// record is the session's file. It stays locked while rockbuild or the watcher lives.
	record *os.File
}

// startWatcher starts a shell, which costs next to nothing, and becomes rockbuild only when its input ends.
func startWatcher(sessionFile string, output *os.File) (*watcher, error) {
	program, programErr := os.Open("/proc/self/exe")
	reader, readerErr := os.Open(fmt.Sprintf("/proc/self/fd/%d", output.Fd()))
	record, recordErr := os.Create(sessionFile)
	defer func() { _, _ = program.Close(), reader.Close() }()
	process := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", fmt.Sprintf("read _; exec /proc/self/fd/%d %s", programFD, WatchFlag)},
		Dir: "/", Env: []string{}, ExtraFiles: []*os.File{program, record, reader}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err := errors.Join(programErr, readerErr, recordErr)
	if err == nil {
		_ = unix.Flock(int(record.Fd()), unix.LOCK_EX) // without locks, the next run may drop a tree that it could keep
		_, err = process.StdinPipe()
	}
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		_ = record.Close()
		return nil, err
	}
	return &watcher{process, record}, nil
}

func (w *watcher) follow(session int) error {
	_, err := w.record.WriteAt([]byte(strconv.Itoa(session)), 0)
	return err
}

func (w *watcher) dismiss() {
	_ = w.process.Process.Kill()
	_ = w.process.Wait()
	_ = w.record.Close()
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
