package source

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// A localCopy plans a self-contained copy of some of the user's files and folders.
type localCopy struct {
	store   *Store
	files   tree.Manifest
	mounts  []mount
	linksAt []string // of all links that were found
	places  []string // the targets of the mounts, single files too
	links   []link   // not yet known to work in the copy
}

// A mount puts the user's folder target, whose path holds no link, at name in the copy.
type mount struct{ name, target string }

type link struct{ name, at string }

// mount adds the file or folder target under name. It leaves files unsorted.
func (c *localCopy) mount(ctx context.Context, name, target string) error {
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if c.places = append(c.places, target); info.Mode().IsRegular() {
		entry := tree.Entry{Path: name, Kind: tree.File, Size: info.Size()}
		if info.Mode()&0o100 != 0 {
			entry.Kind = tree.Executable
		}
		entry.Digest, err = c.store.hashFile(target)
		c.files = withParents(c.files, entry)
		return err
	} else if !info.IsDir() {
		return nil
	}
	files, err := c.store.scanFolder(ctx, target)
	c.mounts = append(c.mounts, mount{name, target})
	c.files = slices.Grow(withParents(c.files, tree.Entry{Path: name, Kind: tree.Dir}), len(files))
	for _, entry := range files {
		inside := entry.Path
		if name != "" {
			entry.Path = name + "/" + inside
		}
		if entry.Kind == tree.Symlink {
			c.links, c.linksAt = append(c.links, link{entry.Path, target + "/" + inside}), append(c.linksAt, target+"/"+inside)
		}
		c.files = append(c.files, entry)
	}
	return err
}

// settleLinks replaces each link that would not lead to the same thing in the
// copy as in the user's folder. That can bring in folders with further links.
func (c *localCopy) settleLinks(ctx context.Context) error {
	for c.files = tidy(c.files); len(c.links) > 0; c.files = tidy(c.files) {
		before, links := slices.Clone(c.files), c.links
		c.links = nil
		replaced := map[tree.Entry]bool{}
		var thinned []string
		for _, l := range links {
			keep, err := c.settle(ctx, before, l)
			if err != nil {
				return err
			} else if !keep {
				entry, _ := before.Find(l.name)
				replaced[entry], thinned = true, append(thinned, path.Dir(l.name))
			}
		}
		added := slices.Clone(c.files[len(before):])
		c.files = tidy(append(slices.DeleteFunc(before, func(e tree.Entry) bool { return replaced[e] }), added...))
		c.files = dropEmptied(c.files, thinned)
	}
	return nil
}

// settle reports whether a link can stay as it is. If not, it adds what takes its place, if anything.
func (c *localCopy) settle(ctx context.Context, files tree.Manifest, l link) (keep bool, err error) {
	r := follow(files, l.name)
	target, err := filepath.EvalSymlinks(l.at)
	if err != nil {
		// It dangles already. It may be meant for a file that the build writes beside the sources.
		return !r.exists && !r.escapes && !r.short, nil
	}
	name, inCopy := c.nameOf(files, target)
	switch {
	case r.exists && (name == r.end && inCopy || c.aboveMounts(r.end)):
		return true, nil
	case inCopy:
		relative, err := filepath.Rel(path.Dir(l.name), "./"+name)
		c.files = append(c.files, tree.Entry{Path: l.name, Kind: tree.Symlink, Target: relative})
		return false, err
	case inBuildDir(target, l.at): // compile_commands.json, typically
		return false, nil
	case fsx.Within(l.at, target):
		return false, fmt.Errorf("%s: this link leads to %s, which holds the source itself. Remove the link, or have git ignore it", l.at, target)
	}
	return false, c.mount(ctx, l.name, target)
}

// nameOf finds one of the user's paths in the copy.
func (c *localCopy) nameOf(files tree.Manifest, target string) (string, bool) {
	for _, m := range c.mounts {
		if fsx.Within(target, m.target) {
			name := undot(path.Join(".", m.name, strings.TrimPrefix(target, m.target)))
			if _, ok := files.Find(name); ok || name == m.name {
				return name, true
			}
		}
	}
	return "", false
}

// aboveMounts reports whether name lies outside every mount, as the root of a monorepo does.
func (c *localCopy) aboveMounts(name string) bool {
	return !slices.ContainsFunc(c.mounts, func(m mount) bool { return within(name, m.name) })
}

// inBuildDir reports whether target lies in a build directory that does not also hold the link.
func inBuildDir(target, link string) bool {
	for ; !fsx.Within(link, target); target = filepath.Dir(target) {
		if isBuildDir(target) {
			return true
		}
	}
	return false
}
