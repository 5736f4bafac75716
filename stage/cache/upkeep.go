package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// DefaultLimit is the size that a cache is pruned to, unless the settings name another.
const DefaultLimit = 50_000_000_000

// An Entry is one thing that can be evicted.
type Entry struct {
	Section string
	Path    string
	Size    int64
	Used    time.Time
}

// Entries lists what rockbuild has stored, least recently used first. It goes by
// names, so that nothing else in the folder is ever counted or deleted. ccache minds its own size.
func (c Cache) Entries() []Entry {
	var entries []Entry
	for _, folder := range []string{Stages, Results, Toolchains, Memos, Jobs, Compiles + "/*", Sources + "/*"} {
		section, _, _ := strings.Cut(folder, "/")
		names, _ := fs.Glob(os.DirFS(c.Dir), folder+"/*")
		for _, name := range names {
			path := filepath.Join(c.Dir, name)
			if info, err := os.Lstat(path); err == nil && isOurs(info) {
				entries = append(entries, Entry{section, path, sizeOf(path, info), info.ModTime()})
			}
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Used.Compare(b.Used) })
	return entries
}

// isOurs knows the names that rockbuild gives: a digest, alone or with the suffix of a stage, a patched tree or a memo.
func isOurs(info fs.FileInfo) bool {
	name, temporary := strings.CutPrefix(info.Name(), fsx.TempPrefix)
	stem, suffix, dotted := strings.Cut(name, ".")
	_, err := digest.Parse(stem)
	named := err == nil && (!dotted || slices.Contains([]string{"zst", "patched", "folder", "file", "git"}, suffix))
	if temporary { // left by a killed run, under its final name or a random number
		return (named || name != "" && strings.Trim(name, "0123456789") == "") && time.Since(info.ModTime()) > 24*time.Hour
	}
	return named
}

func sizeOf(path string, info fs.FileInfo) (size int64) {
	if !info.IsDir() {
		return info.Size()
	}
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

// Prune evicts the least recently used entries until the rest fit in limit bytes. It returns
// them, and those that it would have evicted if no running build had held them.
func (c Cache) Prune(limit int64) (evicted, spared []Entry, err error) {
	entries := c.Entries()
	var total int64
	for _, entry := range entries {
		total += entry.Size
	}
	fits := func() bool { return total <= limit && limit > 0 }
	if len(entries) == 0 || fits() {
		return nil, nil, nil
	}
	// Entries are only renamed while runs wait. That also keeps any from seeing half of a folder.
	var doomed []string
	c.withHeld(func(held map[string]bool) {
		for _, entry := range entries {
			if fits() || err != nil {
				break
			}
			if held[entry.Path] {
				spared = append(spared, entry)
				continue
			}
			trash := filepath.Join(filepath.Dir(entry.Path), fmt.Sprint(fsx.TempPrefix, rand.Uint64()))
			if err = os.Rename(entry.Path, trash); err == nil {
				evicted, doomed = append(evicted, entry), append(doomed, trash)
			} else if errors.Is(err, fs.ErrNotExist) { // another prune was first
				err = nil
			}
			total -= entry.Size
		}
	})
	for _, path := range doomed {
		err = errors.Join(err, fsx.RemoveAll(path))
	}
	return evicted, spared, err
}

// Verify reads every stage, result and source archive. It removes the damaged ones, and returns their paths.
func (c Cache) Verify() (checked int, damaged []string, err error) {
	var paths []string
	for _, pattern := range []string{Stages + "/*.zst", Results + "/*/[0-9a-f]*", Sources + "/archives/[0-9a-f]*"} {
		names, _ := fs.Glob(os.DirFS(c.Dir), pattern)
		paths = append(paths, names...)
	}
	faults := make([]error, len(paths))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range paths {
		group.Go(func() error {
			faults[i] = c.check(name)
			return nil
		})
	}
	_ = group.Wait()
	for i, fault := range faults {
		switch {
		case fault == nil:
			checked++
		case errors.Is(fault, ErrDamaged):
			checked++
			damaged = append(damaged, filepath.Join(c.Dir, paths[i]))
			err = errors.Join(err, os.Remove(damaged[len(damaged)-1]))
		case !errors.Is(fault, errForeign) && !errors.Is(fault, fs.ErrNotExist):
			err = errors.Join(err, fault)
		}
	}
	return checked, damaged, err
}

var errForeign = errors.New("not one of rockbuild's files")

func (c Cache) check(name string) error {
	path, parts := filepath.Join(c.Dir, name), strings.Split(name, "/")
	label := parts[len(parts)-1]
	if parts[0] == Results {
		label = parts[1]
	}
	named, err := digest.Parse(strings.TrimSuffix(label, ".zst"))
	if err != nil {
		return errForeign
	}
	switch parts[0] {
	case Stages:
		pack, err := os.Open(path)
		if err != nil {
			return err
		}
		defer pack.Close()
		return CheckPack(pack, named)
	case Results:
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if IsOutdated(data) {
			return errForeign // a release that still uses it may share this cache
		}
		if result, err := DecodeResult(data); err != nil || !slices.Contains(result.Keys(), Key(named)) {
			return ErrDamaged
		}
	default:
		if sum, err := digest.OfFile(path); err != nil {
			return err
		} else if sum != named {
			return ErrDamaged
		}
	}
	return nil
}
