// Package layout knows the build directory: its paths, its lock, what in it is
// rockbuild's to overwrite, and how to keep what is not.
package layout

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
)

// A Dir is the absolute path of a build directory, free of symbolic links.
type Dir string

// Resolve makes a Dir of a path, which need not exist.
func Resolve(path string) (Dir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	real := RealPath(absolute)
	// PATH and CMake's lists have no way to escape their separators, and CMake's generators none for the rest.
	if i := strings.IndexAny(real, ":;\"\\$#|=\n\t"); i >= 0 {
		return "", fmt.Errorf("the build directory %q holds %q, which build tools cannot handle. Choose another with -B", real, real[i])
	}
	return Dir(real), nil
}

// RealPath resolves the links in as much of an absolute path as exists.
func RealPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return real
	}
	return filepath.Join(RealPath(filepath.Dir(path)), filepath.Base(path))
}

// State is the path of one of rockbuild's own records.
func (d Dir) State(name string) string { return string(d) + "/" + fsx.OwnerMark + "/" + name }

// Node returns the folder of a node.
func (d Dir) Node(id string) Node { return Node(string(d) + "/" + id) }

// Logs is the folder of the step logs.
func (d Dir) Logs() string { return string(d) + "/logs" }

// Log is the path of one step's log.
func (d Dir) Log(id string, step event.Step) string {
	return d.Logs() + "/" + id + "_" + string(step) + ".log"
}

// Stage is the folder of what a node installed.
func (d Dir) Stage(id string) string { return d.Node(id).Stage() }

// Tree is a node's own build tree.
func (d Dir) Tree(id string) string { return d.Node(id).Build() }

// Events is the file that holds the events of the last run that did any work, one JSON object a line.
func (d Dir) Events() string { return d.State("events.jsonl") }

// Artifacts is the folder of the packages.
func (d Dir) Artifacts() string { return string(d) + "/artifacts" }

// Scratch is two build directories, of different length and depth, that serve one command. Whoever holds the lock may remove them.
func (d Dir) Scratch() [2]Dir {
	return [2]Dir{Dir(d.State("scratch/a")), Dir(d.State("scratch/another/and-longer"))}
}

// Claim marks a folder as rockbuild's, which makes it free to change and delete. It refuses one that holds anything else.
func Claim(dir string) error {
	if fsx.Exists(dir + "/" + fsx.OwnerMark) {
		return nil
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s holds files that rockbuild did not create. Move them, or choose another build directory with -B", dir)
	}
	return os.MkdirAll(dir+"/"+fsx.OwnerMark, 0o777)
}

// Create makes the build directory, or marks an existing folder as one.
func (d Dir) Create() error {
	if !fsx.Exists(string(d)) {
		if err := fsx.WriteFile(string(d)+"/.gitignore", []byte("*\n")); err != nil {
			return fmt.Errorf("%w. Choose another build directory with -B", err)
		}
	}
	// The inner mark keeps the state out of a source tree that is its own build directory.
	return os.MkdirAll(d.State(fsx.OwnerMark), 0o777)
}

// Lock takes the build directory for this process. If another has it, waiting is told so.
func (d Dir) Lock(ctx context.Context, waiting func(message string)) (unlock func(), _ error) {
	if err := d.Create(); err != nil {
		return nil, err
	}
	lock := flock.New(d.State("lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		holder, _ := os.ReadFile(d.State("holder"))
		waiting(fmt.Sprintf("waiting for %s, which is using %s", bytes.TrimSpace(holder), d))
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	holder := fmt.Sprintf("process %d on %s, started at %s", os.Getpid(), host, time.Now().Format(time.DateTime))
	// Only a courtesy to the next in line. Padding spares truncating the file, which makes ext4 wait for the disk.
	if file, err := os.OpenFile(d.State("holder"), os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		fmt.Fprintf(file, "%-200s", holder)
		_ = file.Close()
	}
	return func() { _ = lock.Unlock() }, nil
}

// Busy reports whether a run holds the build directory.
func (d Dir) Busy() bool {
	lock := flock.New(d.State("lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Unlock()
	return err == nil && !free
}

// Identity tells this build directory from all others, wherever it is moved.
func (d Dir) Identity(create bool) (string, error) {
	data, err := os.ReadFile(d.State("id"))
	if len(data) > 0 || !create {
		return string(data), nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	id := rand.Text()
	return id, fsx.WriteFile(d.State("id"), []byte(id))
}

// Nodes lists the IDs of the nodes that have a folder.
func (d Dir) Nodes() (ids []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if entry.IsDir() && fsx.Exists(d.Node(entry.Name()).State(nodeMark)) {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// claimLogs marks the folder of the logs. The user may keep files there too, but none that a step would overwrite.
func (d Dir) claimLogs() error {
	mark := d.Logs() + "/" + fsx.OwnerMark
	if fsx.Exists(mark) {
		return nil
	}
	for _, step := range event.Steps() {
		// Another node may have begun meanwhile, so the mark counts once more.
		if theirs, _ := fs.Glob(os.DirFS(d.Logs()), filepath.Base(d.Log("*", step))); len(theirs) > 0 && !fsx.Exists(mark) {
			return fmt.Errorf("%s/%s is named like a log, but rockbuild did not create it. Move it, or choose another build directory with -B", d.Logs(), theirs[0])
		}
	}
	return os.MkdirAll(mark, 0o777)
}
