package aside

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Mark is the moment at which rockbuild last worked in some folder, kept as the time of a file.
// What was changed there later is a person's doing. The zero Mark precedes everything.
type Mark struct {
	time time.Time
	// copied is set if the folder was copied or given to another owner, which renews every ctime.
	copied bool
}

const (
	beat = 250 * time.Millisecond
	lead = time.Second // by which a held mark runs ahead, so that a kill leaves it after the last write
)

// ReadMark reads the first of the files that exists.
func ReadMark(paths ...string) Mark {
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil {
			mtime := time.Unix(stat.Mtim.Unix())
			return Mark{mtime, time.Unix(stat.Ctim.Unix()).After(mtime)}
		}
	}
	return Mark{}
}

// IsZero reports whether there was no file.
func (m Mark) IsZero() bool { return m.time.IsZero() }

// SetMark sets the mark in a file to now, by the clock of its file system.
func SetMark(path string) error {
	err := unix.Utimes(path, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return os.WriteFile(path, nil, 0o666)
	}
	return err
}

// HoldMark keeps the mark in a file current until release is called.
func HoldMark(path string) (release func()) {
	advance := func() { _ = os.Chtimes(path, time.Time{}, time.Now().Add(lead)) }
	_ = SetMark(path) // without it, more is kept than need be
	advance()
	stop := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for ticks := time.Tick(beat); ; {
			select {
			case <-ticks:
				advance()
			case <-stop:
				return
			}
		}
	})
	return func() {
		close(stop)
		beating.Wait()
		_ = SetMark(path)
	}
}

// Precedes reports whether path was created, changed or moved into place after the mark.
func (m Mark) Precedes(path string) bool {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return false
	}
	written, touched := time.Unix(stat.Mtim.Unix()).After(m.time), time.Unix(stat.Ctim.Unix()).After(m.time)
	switch isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR; {
	case isDir: // both times follow the names in a folder, but only one shows that it was moved here
		return touched && !written && !m.copied
	case m.copied:
		return written
	}
	return touched
}

// Find lists what isForeign picks at or below root. A folder that it picks counts as a whole.
func Find(root string, isForeign func(path string) bool) (paths []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		// A git repository is useless without its unchanged files and empty folders.
		isRepository := err == nil && entry.Name() == ".git" && isForeign(path+"/index")
		if err == nil && (isRepository || isForeign(path)) {
			if paths = append(paths, path); entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil
	})
	return paths
}
