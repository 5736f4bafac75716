// Package stage turns what a project installed into a tree that is the same
// everywhere and works wherever it is put, and merges such trees into a dist.
package stage

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/tree"
)

// Prefix is the install prefix that projects are configured with. It is a
// constant, so a project may embed it. Nobody can create it, so an install rule
// that ignores DESTDIR fails, and no file can be planted where a binary looks.
const Prefix = "/proc/rockbuild"

// An Install is a folder that a project has just installed into.
type Install struct {
	Dir      string
	Prefix   string // the prefix that the project believes in
	BuildDir string
	Folders  []string // of BuildDir, which the project could see
	// Stages maps each visible recipe to its stage.
	Stages map[string]string
	// RuntimeLibraries maps the name of each shared library of the runtime dependencies to its folder in a dist.
	RuntimeLibraries map[string]string
	Only, Exclude    []string
}

// Finish makes the tree relocatable. It returns its manifest, and the files that still hold the build directory.
func (in *Install) Finish() (_ tree.Manifest, leaks []string, _ error) {
	entries, err := in.selectEntries()
	if err != nil {
		return nil, nil, err
	}
	libraries := SharedLibraries(entries)
	for name, dir := range in.RuntimeLibraries {
		if _, own := libraries[name]; !own {
			libraries[name] = dir
		}
	}
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range entries {
		group.Go(func() error {
			leaked, err := in.finishEntry(&entries[i], libraries)
			if leaked {
				mu.Lock()
				defer mu.Unlock()
				leaks = append(leaks, entries[i].Path)
			}
			return err
		})
	}
	err = group.Wait()
	slices.Sort(leaks)
	return entries, leaks, err
}

// selectEntries removes what the recipe does not want, and lists the rest without digests.
func (in *Install) selectEntries() (tree.Manifest, error) {
	var entries tree.Manifest
	var dropped []string
	err := filepath.WalkDir(in.Dir, func(full string, found fs.DirEntry, err error) error {
		if err != nil || full == in.Dir {
			return errors.Join(err, os.Chmod(full, tree.Dir.Mode()))
		}
		entry := tree.Entry{Path: full[len(in.Dir)+1:], Kind: tree.File}
		switch {
		case found.IsDir():
			entry.Kind, err = tree.Dir, os.Chmod(full, tree.Dir.Mode())
		case !in.wants(entry.Path) || found.Type()&^fs.ModeSymlink != 0:
			dropped = append(dropped, entry.Path)
			return os.Remove(full)
		case found.Type() == fs.ModeSymlink:
			entry.Kind = tree.Symlink
		}
		entries = append(entries, entry)
		return err
	})
	emptied := map[string]bool{}
	for _, file := range dropped {
		for dir := path.Dir(file); dir != "." && os.Remove(in.Dir+"/"+dir) == nil; dir = path.Dir(dir) {
			emptied[dir] = true
		}
	}
	entries = slices.DeleteFunc(entries, func(e tree.Entry) bool { return emptied[e.Path] })
	entries.Sort()
	return entries, err
}

func (in *Install) wants(path string) bool {
	// A libtool archive only repeats absolute paths, and makes libtool write them into RPATHs.
	return !strings.HasSuffix(path, ".la") && (len(in.Only) == 0 || tree.Matches(in.Only, path)) && !tree.Matches(in.Exclude, path)
}

// SharedLibraries maps the file name of each shared library in a tree to its folder.
func SharedLibraries(files tree.Manifest) map[string]string {
	libraries := map[string]string{}
	for _, entry := range files {
		dir, name := path.Split(entry.Path)
		if entry.Kind != tree.Dir && tree.IsSharedLibrary(name) {
			if known, ok := libraries[name]; !ok || len(dir) < len(known) {
				libraries[name] = path.Clean(dir)
			}
		}
	}
	return libraries
}
