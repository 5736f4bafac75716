package tree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// ErrChanged means that a file does not hold what its manifest says.
var ErrChanged = errors.New("content differs from its digest")

// Epoch is the start of 1980, the earliest time that a zip file can hold.
var Epoch = time.Unix(315532800, 0)

// TimeOf gives a file a time in 1980 that follows from its content. Tools such as gzip store a file's
// time, so it must not be the clock's. CMake's file(COPY) takes two files with one time to be the same.
func TimeOf(entry Entry) time.Time {
	const seconds = 365 * 24 * 60 * 60
	return Epoch.Add(time.Duration(binary.BigEndian.Uint32(entry.Digest[:])%seconds) * time.Second)
}

// Sync turns the folder root, which holds have, into want. It copies each file
// that differs from the path that origin gives, and leaves the others alone.
//
// All files that it writes get the mtime that TimeOf gives.
func Sync(root string, have, want Manifest, origin func(Entry) string) error {
	return SyncAt(TimeOf, root, have, want, origin)
}

// SyncAt is Sync with other mtimes.
func SyncAt(mtime func(Entry) time.Time, root string, have, want Manifest, origin func(Entry) string) error {
	if err := os.MkdirAll(root, 0o777); err != nil {
		return err
	}
	changes := Diff(have, want)
	for _, change := range changes {
		if change.Old.Kind != 0 {
			if err := fsx.RemoveAll(root + "/" + change.Old.Path); err != nil {
				return err
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, change := range changes {
		switch entry := change.New; {
		case entry.Kind.HasContent():
			group.Go(func() error { return copyFile(root, entry, origin(entry), mtime(entry)) })
		case entry.Kind != 0:
			if err := Create(root, entry, nil, Epoch); err != nil {
				return errors.Join(err, group.Wait())
			}
		}
	}
	return group.Wait()
}

func copyFile(root string, entry Entry, from string, mtime time.Time) error {
	source, err := openFile(from, unix.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", from, ErrChanged)
	} else if err != nil {
		return err
	}
	defer source.Close()
	return Create(root, entry, source, mtime)
}

// Create writes a new entry below root. A regular file's content is checked against its digest.
func Create(root string, entry Entry, content io.Reader, mtime time.Time) error {
	path := root + "/" + entry.Path
	switch entry.Kind {
	case Dir:
		return os.Mkdir(path, entry.Kind.Mode())
	case Symlink:
		return os.Symlink(entry.Target, path)
	}
	file, err := openFile(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, entry.Kind.Mode())
	if err != nil {
		return err
	}
	sum, _, err := digest.Copy(file, content)
	if err == nil && sum != entry.Digest {
		err = fmt.Errorf("%s: %w", entry.Path, ErrChanged)
	}
	return errors.Join(err, file.Close(), os.Chtimes(path, mtime, mtime))
}

// openFile is os.OpenFile without the five system calls that offer a file to the network poller.
func openFile(path string, flags int, mode fs.FileMode) (*os.File, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
