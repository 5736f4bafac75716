// Package fsx holds the file operations that must survive a kill at any moment.
package fsx

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Write replaces the file at path with what fill writes, creating its folder.
// Readers see the old content or the new. It does not sync: every reader of
// rockbuild's files treats one that a power cut has damaged as absent.
func Write(path string, fill func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, TempPrefix)
	if err != nil {
		return err
	}
	if err = errors.Join(file.Chmod(0o644), fill(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// TempPrefix starts the name of everything that is not yet renamed into place.
const TempPrefix = ".tmp-"

// WriteFile is Write for content that is already in memory.
func WriteFile(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Update is WriteFile, but leaves alone a file that holds data already, and so its mtime.
func Update(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return WriteFile(path, data)
}

// WriteScript is Update for a shell script of one line.
func WriteScript(path, line string) error {
	if err := Update(path, []byte("#!/bin/sh\n"+line+"\n")); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// WriteJSON is Write for a value.
func WriteJSON(path string, value any) error {
	return Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](path string) (T, error) {
	var value, zero T
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return zero, err
	}
	return value, nil
}

// Symlink makes path a symbolic link to target, whatever it was before.
func Symlink(target, path string) error {
	if old, err := os.Readlink(path); err == nil && old == target {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), RemoveAll(path), os.Symlink(target, path))
}

// Swap puts the folder fresh in the place of dir, and removes what was there.
func Swap(fresh, dir string) error {
	if unix.Renameat2(unix.AT_FDCWD, fresh, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE) == nil {
		return RemoveAll(fresh)
	}
	// Either dir is missing, or the file system (NFS) cannot exchange.
	if err := RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(fresh, dir)
}

// RemoveAll is os.RemoveAll that also gets through read-only folders, which builds do create.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// EmptyDir leaves an empty folder at path.
func EmptyDir(path string) error {
	if err := RemoveAll(path); err != nil {
		return err
	}
	return os.MkdirAll(path, 0o777)
}

// Exists reports whether path leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// OwnerMark is the file that marks a folder as a build directory or cache of
// rockbuild's. A source tree leaves out any folder that holds it.
const OwnerMark = ".rockbuild"

// Writable creates a folder if need be, and reports whether files can be made in it.
func Writable(dir string) bool {
	return os.MkdirAll(dir, 0o777) == nil && unix.Access(dir, unix.W_OK) == nil
}

// IsLocal reports whether dir is on a file system that is known to keep exact times for files and folders.
func IsLocal(dir string) bool {
	var stat unix.Statfs_t
	local := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}
	return unix.Statfs(dir, &stat) == nil && slices.Contains(local, stat.Type)
}
