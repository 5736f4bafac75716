package stage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// finishEntry relocates one entry, completes its description, and reports whether it holds the build directory.
func (in *Install) finishEntry(entry *tree.Entry, libraries map[string]string) (leaked bool, err error) {
	full := in.Dir + "/" + entry.Path
	switch entry.Kind {
	case tree.Dir:
		return false, nil
	case tree.Symlink:
		if entry.Target, err = os.Readlink(full); err != nil {
			return false, err
		}
		if inDist, ok := in.pathInDist(entry.Target); ok {
			entry.Target = relative(path.Dir(entry.Path), inDist)
			err = fsx.Symlink(entry.Target, full)
		}
		return fsx.Within(entry.Target, in.BuildDir), err
	}

	info, err := os.Stat(full)
	if err != nil {
		return false, err
	}
	if info.Sys().(*syscall.Stat_t).Nlink > 1 {
		if err := unshare(full, info.Mode()); err != nil {
			return false, err
		}
	}
	if info.Mode()&0o100 != 0 {
		entry.Kind = tree.Executable
	}
	if info.Mode() != entry.Kind.Mode() {
		if err := os.Chmod(full, entry.Kind.Mode()); err != nil {
			return false, err
		}
	}
	switch path.Ext(entry.Path) {
	case ".pc", ".cmake":
		err = in.relocateText(entry.Path)
	case ".a":
		err = normaliseArchive(full)
	case ".h", ".hpp":
	default:
		err = in.relocateELF(entry.Path, libraries)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", entry.Path, err)
	}
	file, err := os.Open(full)
	if err != nil {
		return false, err
	}
	defer file.Close()
	finder := leakFinder{install: in}
	entry.Digest, entry.Size, err = digest.Copy(&finder, file)
	return finder.found, errors.Join(err, os.Chtimes(full, tree.TimeOf(*entry), tree.TimeOf(*entry)))
}

// unshare replaces a hard link by a copy. Each name needs an RPATH or paths of its own, and the other may be a dependency's file.
func unshare(name string, mode fs.FileMode) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	err = fsx.Write(name, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
	if err != nil {
		return err
	}
	return os.Chmod(name, mode)
}

// pathInDist turns a path below the prefix, the installed tree or a visible stage into where that file is in a dist.
func (in *Install) pathInDist(absolute string) (string, bool) {
	absolute = path.Clean(absolute)
	for _, root := range append(slices.Collect(maps.Values(in.Stages)), in.Prefix, in.Dir) {
		if fsx.Within(absolute, root) {
			return relative(root, absolute), true
		}
	}
	return "", false
}

func relative(from, to string) string {
	result, _ := filepath.Rel(from, to)
	return result
}

// relocateText makes a package file name folders relative to itself.
func (in *Install) relocateText(name string) error {
	full := in.Dir + "/" + name
	original, err := os.ReadFile(full)
	if err != nil || !bytes.Contains(original, []byte(in.Prefix)) && !bytes.Contains(original, []byte(in.BuildDir)) {
		return err
	}
	isCMake := path.Ext(name) == ".cmake"
	root := "${pcfiledir}/" + relative(path.Dir(name), ".")
	if isCMake {
		root = "${CMAKE_CURRENT_LIST_DIR}/" + relative(path.Dir(name), ".")
	}
	// A Makefile that knows no DESTDIR is given Dir, which ends in Prefix, as its prefix.
	text := replaceDir(replaceDir(string(original), in.Dir, root), in.Prefix, root)
	for _, recipe := range slices.Sorted(maps.Keys(in.Stages)) {
		switch dir := in.Stages[recipe]; {
		case !strings.Contains(text, dir):
		case isCMake:
			// The other recipe's files are beside this one in a dist, but in their own stage during a build.
			variable := "_rockbuild_prefix_" + recipe
			text = fmt.Sprintf("set(%[1]s \"%[2]s\")\nif(DEFINED ROCKBUILD_STAGE_%[3]s)\n  set(%[1]s \"${ROCKBUILD_STAGE_%[3]s}\")\nendif()\n",
				variable, root, recipe) + replaceDir(text, dir, "${"+variable+"}")
		default:
			text = replaceDir(text, dir, root)
		}
	}
	return os.WriteFile(full, []byte(text), 0)
}

// replaceDir replaces dir where it is not just the start of a longer name.
func replaceDir(text, dir, with string) string {
	whole := regexp.MustCompile(regexp.QuoteMeta(dir) + `([^\w.+-]|$)`)
	return whole.ReplaceAllString(text, strings.ReplaceAll(with, "$", "$$")+"${1}")
}

// A leakFinder looks for the folders of the build directory in what is written to it.
type leakFinder struct {
	install *Install
	tail    []byte // the end of the last write, for a path that straddles two
	found   bool
}

func (f *leakFinder) Write(data []byte) (int, error) {
	overlap := len(f.install.BuildDir) + 256
	f.found = f.found || f.holds(data) || len(f.tail) > 0 && f.holds(append(f.tail, data[:min(overlap, len(data))]...))
	f.tail = append(f.tail[:0], data[max(0, len(data)-overlap):]...)
	return len(data), nil
}

func (f *leakFinder) holds(data []byte) bool {
	for prefix := []byte(f.install.BuildDir + "/"); ; {
		var found bool
		if _, data, found = bytes.Cut(data, prefix); !found {
			return false
		}
		// A build directory such as /build also starts paths that are not ours.
		if slices.ContainsFunc(f.install.Folders, func(name string) bool { return bytes.HasPrefix(data, []byte(name)) }) {
			return true
		}
	}
}
