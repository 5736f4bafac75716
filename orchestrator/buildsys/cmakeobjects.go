package buildsys

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

// KeepsObjects holds for Ninja, whose log has each object's command line and headers.
func (cmake) KeepsObjects(node *recipes.Node) bool { return buildTool(node) == "ninja" }

// Configuration changes when somebody runs ccmake or cmake -D in the tree.
func (cmake) Configuration(build string) digest.Digest {
	sum, _ := digest.OfFile(build + "/CMakeCache.txt")
	return sum
}

// Generated changes when a new generated header could shadow another.
func (cmake) Generated(build string) (digest.Digest, error) {
	var names []string
	err := filepath.WalkDir(build, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "CMakeFiles" {
			return fs.SkipDir
		}
		if names = append(names, path[len(build):]); err == nil && entry.Type() == fs.ModeSymlink {
			target, _ := os.Readlink(path) // Ninja sees only the mtime of what a link leads to
			names = append(names, target)
		}
		return err
	})
	return digest.OfStrings(names...), err
}

// MoveObjects takes the targets' object folders and Ninja's logs, and nothing
// else: whatever an earlier configure or a custom command left could be stale.
func (cmake) MoveObjects(from, to string) error {
	return filepath.WalkDir(from, func(old string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		name := old[len(from):]
		_, below, inCMakeFiles := strings.Cut(name, "/CMakeFiles/")
		isObject := inCMakeFiles && strings.Contains(below, ".dir/") && !strings.HasPrefix(below, "CMake")
		switch exists := fsx.Exists(to + name); {
		case name == "/.ninja_log" || name == "/.ninja_deps" || isObject && !exists && isCompilerOutput(name):
			if err := os.MkdirAll(filepath.Dir(to+name), 0o777); err != nil {
				return err
			}
			return os.Rename(old, to+name)
		case exists && (isObject || !inCMakeFiles) && !strings.HasSuffix(name, ".ninja"):
			return keepTimeIfSame(old, to+name)
		}
		return nil
	})
}

func isCompilerOutput(name string) bool {
	switch filepath.Ext(name) {
	case ".o", ".gch", ".pch", ".dwo", ".gcno":
		return true
	}
	return false
}

// keepTimeIfSame spares the users of a generated file a recompile, if its content
// is as before. Otherwise it makes sure of one: file(COPY) keeps old mtimes.
func keepTimeIfSame(old, fresh string) error {
	before, _ := digest.OfFile(old)
	after, _ := digest.OfFile(fresh)
	info, err := os.Stat(old)
	if err != nil {
		return err
	}
	mtime := info.ModTime()
	if before != after {
		mtime = time.Now()
	}
	return os.Chtimes(fresh, mtime, mtime)
}
