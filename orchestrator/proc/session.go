package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

// gracePeriod is how long processes get to clean up after SIGTERM.
const gracePeriod = 3 * time.Second

// KillSurvivors ends what is left of a command whose rockbuild was killed, and
// reports whether there was such a command.
func KillSurvivors(sessionFile string) bool {
	data, err := os.ReadFile(sessionFile)
	if err != nil {
		return false
	}
	if session, err := strconv.Atoi(string(data)); err == nil && session > 1 {
		// The number may be a stranger's by now; the mark in the environment is not.
		terminate(session, func(pid int) bool {
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			return bytes.Contains(environment, []byte(sessionMark(sessionFile)))
		})
	}
	_ = os.Remove(sessionFile)
	return true
}

func sessionMark(sessionFile string) string {
	return "ROCKBUILD_STEP=" + digest.OfStrings(sessionFile).Short()
}

// terminate returns once a session has no process left that isOurs (nil for all).
// Signalling the process group would not do: Ninja gives each job a group of its own.
func terminate(session int, isOurs func(pid int) bool) {
	asked := map[int]bool{}
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		alive := false
		for _, pid := range members(session) {
			if isOurs != nil && !isOurs(pid) {
				continue
			}
			var err error
			if time.Since(start) > gracePeriod {
				err = unix.Kill(pid, unix.SIGKILL)
			} else if !asked[pid] {
				err = unix.Kill(pid, unix.SIGTERM)
			}
			asked[pid], alive = true, alive || err == nil
		}
		if !alive {
			return
		}
	}
}

// members lists a session's processes, but not the dead ones that wait for a parent.
func members(session int) (pids []int) {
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
		if err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z")) {
			pids = append(pids, pid)
		}
	}
	return pids
}
