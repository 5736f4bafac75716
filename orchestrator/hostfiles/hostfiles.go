// Package hostfiles records the state of the files outside the build directory
// that a build used or looked for, and checks whether they are still the same.
package hostfiles

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/cpu"
	"rockbuild/internal/digest"
	"rockbuild/internal/once"
)

// A Record has one line "STATE PATH" for each path, sorted by path. STATE is a
// digest or one of the words below. A path with a * stands for the names that match it.
type Record string

const (
	absent = "absent"
	folder = "folder"
	// unsettled marks a file that changed while a step ran. It matches no state,
	// because nobody knows which content the step saw.
	unsettled = "unsettled"
)

// A Checker looks at each host file once a run. It is safe for concurrent use.
type Checker struct {
	Memo     *digest.Memo
	states   once.Map[string, string]
	listings listings
}

// Changes describes each path of the record that is now different.
func (c *Checker) Changes(record Record) (changes []string) {
	for line := range strings.Lines(string(record)) {
		recorded, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		current, _ := c.states.Do(path, func() (string, error) { return c.state(path, &c.listings), nil })
		switch {
		case current == recorded:
		case recorded == unsettled:
			changes = append(changes, "host file "+path+" changed during the last build")
		case recorded == absent:
			changes = append(changes, "host file "+path+" appeared")
		case current == absent:
			changes = append(changes, "host file "+path+" is gone")
		default:
			changes = append(changes, "host file "+path+" changed")
		}
	}
	return changes
}

// Extend adds to a record what a step that began at start has read, and has looked for.
func (c *Checker) Extend(record Record, read, sought []string, start time.Time) Record {
	states := map[string]string{}
	for line := range strings.Lines(string(record)) {
		state, path, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		states[path] = state
	}
	var fresh listings
	for i, path := range slices.Concat(read, sought) {
		if strings.Contains(path, "\n") {
			continue
		}
		state := c.state(path, &fresh)
		vanished := state == absent && i < len(read)
		earlier, known := states[path]
		if vanished || known && earlier != state || state != folder && state != absent && changedSince(path, start) {
			state = unsettled
		}
		states[path] = state
	}
	var text strings.Builder
	for _, path := range slices.Sorted(maps.Keys(states)) {
		text.WriteString(states[path] + " " + path + "\n")
	}
	return Record(text.String())
}

func (c *Checker) state(path string, dirs *listings) string {
	if path == cpu.InfoPath {
		return cpu.Identity().String()
	}
	if strings.Contains(path, "*") {
		matches, _ := fs.Glob(dirs, path[1:])
		if len(matches) == 0 {
			return absent
		}
		return digest.OfStrings(matches...).String()
	}
	info, err := os.Stat(path)
	if err != nil {
		return absent
	} else if !info.Mode().IsRegular() {
		return folder
	}
	sum, err := c.Memo.File(path)
	if err != nil {
		return absent
	}
	return sum.String()
}

// listings is the root file system, in which each folder is read once: many patterns look into /usr/lib.
type listings struct {
	dirs once.Map[string, []fs.DirEntry]
}

func (l *listings) Open(name string) (fs.File, error) { return os.Open("/" + name) }

func (l *listings) ReadDir(name string) ([]fs.DirEntry, error) {
	return l.dirs.Do(name, func() ([]fs.DirEntry, error) { return os.ReadDir("/" + name) })
}

// changedSince reports whether a file, or the link to it, was touched after start.
func changedSince(path string, start time.Time) bool {
	for _, stat := range []func(string, *unix.Stat_t) error{unix.Lstat, unix.Stat} {
		var info unix.Stat_t
		if path == cpu.InfoPath || stat(path, &info) != nil {
			continue
		}
		// A time in the future comes from another machine's clock.
		if changed := time.Unix(info.Ctim.Unix()); !changed.Before(start) && !changed.After(time.Now()) {
			return true
		}
	}
	return false
}

// Now returns the time by the coarse clock that the kernel stamps files with.
func Now() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return time.Unix(now.Unix())
}
