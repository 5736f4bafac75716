package orchestrator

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
)

// A BuildDir is the absolute path of a build directory, free of symbolic links.
type BuildDir string

// ResolveBuildDir makes a BuildDir of a path, which need not exist.
func ResolveBuildDir(path string) (BuildDir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	real := realPath(absolute)
	// PATH and CMake's lists have no way to escape their separators, and CMake's generators none for the rest.
	if i := strings.IndexAny(real, ":;\"\\$#|=\n\t"); i >= 0 {
		return "", fmt.Errorf("the build directory %q holds %q, which build tools cannot handle. Choose another with -B", real, real[i])
	}
	return BuildDir(real), nil
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return real
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

func (d BuildDir) state(name string) string { return string(d) + "/" + fsx.OwnerMark + "/" + name }
func (d BuildDir) node(id string) nodeDir   { return nodeDir(string(d) + "/" + id) }

// Logs is the folder of the step logs.
func (d BuildDir) Logs() string { return string(d) + "/logs" }

// Log is the path of one step's log.
func (d BuildDir) Log(id string, step Step) string {
	return d.Logs() + "/" + id + "_" + string(step) + ".log"
}

// Stage is the folder of what a node installed.
func (d BuildDir) Stage(id string) string { return d.node(id).stage() }

// Tree is a node's own build tree.
func (d BuildDir) Tree(id string) string { return d.node(id).build() }

// Events is the file that holds the events of the last run that did any work, one JSON object a line.
func (d BuildDir) Events() string { return d.state("events.jsonl") }

// Scratch is two build directories, of different length and depth, that serve one command. Whoever holds the lock may remove them.
func (d BuildDir) Scratch() [2]BuildDir {
	return [2]BuildDir{BuildDir(d.state("scratch/a")), BuildDir(d.state("scratch/another/and-longer"))}
}

// A nodeDir is one node's folder in the build directory.
type nodeDir string

func (d nodeDir) source() string            { return string(d) + "/src" }
func (d nodeDir) build() string             { return string(d) + "/build" }
func (d nodeDir) stage() string             { return string(d) + "/stage" }
func (d nodeDir) dist() string              { return string(d) + "/dist" }
func (d nodeDir) temp() string              { return string(d) + "/tmp" }
func (d nodeDir) install() string           { return d.state("install") }
func (d nodeDir) state(name string) string  { return string(d) + "/" + fsx.OwnerMark + "/" + name }
func (d nodeDir) script(step Step) string   { return string(d) + "/" + string(step) + ".sh" }
func (d nodeDir) stageFolder() outputFolder { return outputFolder{d, "stage"} }
func (d nodeDir) distFolder() outputFolder  { return outputFolder{d, "dist"} }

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
func (d BuildDir) Create() error {
	if !fsx.Exists(string(d)) {
		if err := fsx.WriteFile(string(d)+"/.gitignore", []byte("*\n")); err != nil {
			return fmt.Errorf("%w. Choose another build directory with -B", err)
		}
	}
	// The inner mark keeps the state out of a source tree that is its own build directory.
	return os.MkdirAll(d.state(fsx.OwnerMark), 0o777)
}

// Lock takes the build directory for this process. If another has it, waiting is told so.
func (d BuildDir) Lock(ctx context.Context, waiting func(message string)) (unlock func(), _ error) {
	if err := d.Create(); err != nil {
		return nil, err
	}
	lock := flock.New(d.state("lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		holder, _ := os.ReadFile(d.state("holder"))
		waiting(fmt.Sprintf("waiting for %s, which is using %s", bytes.TrimSpace(holder), d))
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	holder := fmt.Sprintf("process %d on %s, started at %s", os.Getpid(), host, time.Now().Format(time.DateTime))
	// Only a courtesy to the next in line. Padding spares truncating the file, which makes ext4 wait for the disk.
	if file, err := os.OpenFile(d.state("holder"), os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		fmt.Fprintf(file, "%-200s", holder)
		_ = file.Close()
	}
	return func() { _ = lock.Unlock() }, nil
}

// Busy reports whether a run holds the build directory.
func (d BuildDir) Busy() bool {
	lock := flock.New(d.state("lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Unlock()
	return err == nil && !free
}

// identity tells this build directory from all others, wherever it is moved.
func (d BuildDir) identity(create bool) (string, error) {
	data, err := os.ReadFile(d.state("id"))
	if len(data) > 0 || !create {
		return string(data), nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	id := rand.Text()
	return id, fsx.WriteFile(d.state("id"), []byte(id))
}

// Nodes lists the IDs of the nodes that have a folder.
func (d BuildDir) Nodes() (ids []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if entry.IsDir() && fsx.Exists(d.node(entry.Name()).state(nodeMark)) {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// nodeMark tells a node's folder from another build directory inside this one.
const nodeMark = "node"

func (d nodeDir) claim() error {
	if fsx.Exists(d.state(nodeMark)) {
		return nil
	}
	if fsx.Exists(d.state("lock")) {
		return fmt.Errorf("%s is another build directory. Move it, or choose another with -B", d)
	}
	if err := Claim(string(d)); err != nil {
		return err
	}
	return os.WriteFile(d.state(nodeMark), nil, 0o644)
}
