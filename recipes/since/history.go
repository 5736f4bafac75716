// Package since says which nodes the changes since a git revision can affect. In doubt, a node is affected.
package since

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/recipes/source"
)

// A History is what has changed since one revision, in each checkout that it is asked about.
type History struct {
	rev       string
	home      *changes // of the checkout with the recipe file; nil if that does not know rev
	checkouts map[source.Checkout]*changes
}

// changes are those of one checkout. Their paths are absolute.
type changes struct {
	checkout         source.Checkout
	commit           string
	changed, tracked []string // the latter sorted
}

// Open starts from the folder of the recipe file.
func Open(ctx context.Context, dir, rev string) (_ *History, err error) {
	h := &History{rev: rev, checkouts: map[source.Checkout]*changes{}}
	h.home, err = h.changesAround(ctx, realPath(dir))
	return h, err
}

// IsKnown reports whether any checkout that was asked about has the revision.
func (h *History) IsKnown() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.checkouts)), func(c *changes) bool { return c != nil })
}

// changesAround gives nil if a path is in no checkout that has the revision.
func (h *History) changesAround(ctx context.Context, path string) (*changes, error) {
	checkout, found := source.CheckoutOf(path)
	if known, asked := h.checkouts[checkout]; asked || !found {
		return known, nil
	}
	h.checkouts[checkout] = nil
	commit, err := checkout.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", h.rev+"^{commit}")
	if errors.Is(err, exec.ErrNotFound) {
		return nil, err
	} else if err != nil {
		return nil, ctx.Err()
	}
	list := func(args ...string) (paths []string) {
		output, listErr := checkout.Git(ctx, args...)
		for name := range strings.SplitSeq(output, "\x00") {
			if name != "" {
				paths = append(paths, filepath.Join(string(checkout), name))
			}
		}
		err = errors.Join(err, listErr)
		return paths
	}
	c := &changes{checkout: checkout, commit: strings.TrimSpace(commit), tracked: slices.Sorted(slices.Values(list("ls-files", "-z")))}
	c.changed = slices.Concat(
		list("diff", "--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=none", c.commit, "--"),
		list("-c", "core.excludesFile=/dev/null", "ls-files", "-z", "--others", "--exclude-standard"))
	h.checkouts[checkout] = c
	return c, err
}

// tracks reports whether git has a path, something below it, or a submodule above it.
func (c *changes) tracks(path string) bool {
	if i, _ := slices.BinarySearch(c.tracked, path+"/"); i < len(c.tracked) && fsx.Within(c.tracked[i], path) {
		return true
	}
	for ; len(path) > len(c.checkout); path = filepath.Dir(path) {
		if _, found := slices.BinarySearch(c.tracked, path); found {
			return true
		}
	}
	return false
}

func (c *changes) touch(path string) bool {
	return slices.ContainsFunc(c.changed, func(changed string) bool { return fsx.Within(changed, path) || fsx.Within(path, changed) })
}

// mayHaveChanged is true also for a path that git knows nothing of.
func (h *History) mayHaveChanged(ctx context.Context, path string) (bool, error) {
	c, err := h.home, error(nil)
	if c == nil || !c.tracks(path) { // a submodule is judged from outside, where the revision is meant
		c, err = h.changesAround(ctx, path)
	}
	return c == nil || !c.tracks(path) || c.touch(path), err
}

// ReadFile returns a file as it was at the revision. One that git does not track is taken as it is, unless it is new.
func (h *History) ReadFile(ctx context.Context, path string) ([]byte, error) {
	path = realPath(path)
	if h.home == nil || !h.home.touch(path) {
		return os.ReadFile(path)
	}
	name, _ := filepath.Rel(string(h.home.checkout), path)
	text, err := h.home.checkout.Git(ctx, "cat-file", "--filters", h.home.commit+":"+name)
	return []byte(text), err
}

// realPath leaves a path that does not exist as it is, but absolute.
func realPath(path string) string {
	path, _ = filepath.Abs(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}
