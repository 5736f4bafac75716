package proc

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

// How long processes get to clean up after SIGTERM. One that ignores the signal has nothing to wait for but its children.
const (
	gracePeriod = 3 * time.Second
	deafPeriod  = 500 * time.Millisecond
)

// KillSurvivors ends what is left of an earlier command, and reports whether
// that was killed outright, with no chance to remove its half-written files.
func KillSurvivors(sessionFile string) bool {
	record, err := os.OpenFile(sessionFile, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer record.Close()
	_ = unix.Flock(int(record.Fd()), unix.LOCK_EX) // its watcher may still be at work
	data, _ := io.ReadAll(record)
	if session, err := strconv.Atoi(string(data)); err == nil && session > 1 {
		// The number may be a stranger's by now; the mark in the environment is not.
		terminate(session, func(pid int) bool {
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			return bytes.Contains(environment, []byte(sessionMark(sessionFile)))
		})
	}
	_ = os.Remove(sessionFile)
	return string(data) != endedCleanly
}

func sessionMark(sessionFile string) string {
	return "ROCKBUILD_STEP=" + digest.OfStrings(sessionFile).Short()
}

// terminate returns once a session has no process left that isOurs (nil for all),
// and reports whether every make got to delete the targets of its running jobs.
//
// A make is frozen until those jobs are gone. Otherwise it could take a job that
// was cut short for a success, or delete a target before the job writes it.
// Signalling the process group would not do: Ninja gives each job a group of its own.
func terminate(session int, isOurs func(pid int) bool) (clean bool) {
	asked, frozen, thawed := map[int]bool{}, map[int]bool{}, false
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		alive := slices.DeleteFunc(members(session), func(m member) bool {
			return isOurs != nil && !isOurs(m.pid) || unix.Kill(m.pid, 0) != nil
		})
		for _, m := range alive {
			if m.isMake && !thawed && !asked[m.pid] {
				_, frozen[m.pid] = unix.Kill(m.pid, unix.SIGSTOP), true
			}
		}
		if !thawed && !slices.ContainsFunc(alive, func(m member) bool { return !frozen[m.pid] || !asked[m.pid] }) {
			thawed, clean, start = true, true, time.Now()
			for _, m := range alive {
				_ = unix.Kill(m.pid, unix.SIGCONT)
			}
		}
		if len(alive) == 0 {
			return clean
		}
		for _, m := range alive {
			overdue := time.Since(start) > gracePeriod || time.Since(start) > deafPeriod && m.isDeaf
			if overdue && (thawed || !frozen[m.pid]) {
				_, clean = unix.Kill(m.pid, unix.SIGKILL), clean && !m.isMake
			} else if !asked[m.pid] {
				_ = unix.Kill(m.pid, unix.SIGTERM)
			}
			asked[m.pid] = true
		}
	}
}

// A member is a process of a session.
type member struct {
	pid    int
	isMake bool
	isDeaf bool // it ignores SIGTERM
}

// members lists a session's processes, but not the dead ones that wait for a parent.
func members(session int) (found []member) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if name[0] > '9' {
			continue
		}
		pid, _ := strconv.Atoi(name)
		if sid, err := unix.Getsid(pid); err != nil || sid != session {
			continue
		}
		stat, err := os.ReadFile("/proc/" + name + "/stat")
		if end := bytes.LastIndexByte(stat, ')'); err == nil && end > 0 && !bytes.HasPrefix(stat[end:], []byte(") Z")) {
			program := string(stat[bytes.IndexByte(stat, '(')+1 : end])
			found = append(found, member{pid, program == "make" || program == "gmake", ignoresTERM(stat[end+1:])})
		}
	}
	return found
}

// ignoresTERM reads the fields of /proc/PID/stat that follow the program's name.
func ignoresTERM(stat []byte) bool {
	const sigignore = 30
	fields := bytes.Fields(stat)
	if len(fields) <= sigignore {
		return false
	}
	ignored, _ := strconv.ParseUint(string(fields[sigignore]), 10, 64)
	return ignored&(1<<(unix.SIGTERM-1)) != 0
}
