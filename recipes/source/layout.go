package source

import (
	"fmt"
	"path"
	"slices"
	"sort"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// within reports whether the relative path name is dir or lies below it.
func within(name, dir string) bool { return dir == "." || dir == "" || fsx.Within(name, dir) }

func withinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(name, dir) })
}

// undot spells a tree's root as the empty path.
func undot(name string) string {
	if name == "." {
		return ""
	}
	return name
}

// below returns the entries inside the folder dir, which are adjacent.
func below(files tree.Manifest, dir string) tree.Manifest {
	if dir == "" {
		return files
	}
	from := func(name string) int {
		return sort.Search(len(files), func(i int) bool { return files[i].Path >= name })
	}
	return files[from(dir+"/"):from(dir+"0")] // '0' follows '/'
}

// withParents appends entry and the folders that lead to it.
func withParents(files tree.Manifest, entry tree.Entry) tree.Manifest {
	for ; entry.Path != "." && entry.Path != ""; entry = (tree.Entry{Path: path.Dir(entry.Path), Kind: tree.Dir}) {
		files = append(files, entry)
	}
	return files
}

// tidy makes a manifest of entries that are unsorted and repeated.
func tidy(files tree.Manifest) tree.Manifest {
	files.Sort()
	return slices.Compact(files)
}

// A route is where a path leads in a manifest when links are followed.
type route struct {
	end     string       // the path that is reached
	exists  bool         // otherwise the route stopped at end, which is missing
	escapes bool         // it leaves the tree, or goes in circles
	short   bool         // more than its last step is missing
	steps   []tree.Entry // the folders and links on the way
}

// follow walks name as the kernel would in a copy of files.
func follow(files tree.Manifest, name string) (r route) {
	const maxLinks = 40
	rest, links := strings.Split(name, "/"), 0
	for len(rest) > 0 {
		step := rest[0]
		rest = rest[1:]
		if step == ".." && r.end == "" {
			return route{escapes: true}
		}
		parent := r.end
		if r.end = undot(path.Join(parent, step)); r.end == "" {
			continue
		}
		entry, ok := files.Find(r.end)
		if !ok {
			// The build may create what is missing, and then the rest must not lead out.
			r.short, r.escapes = len(rest) > 0, slices.Contains(rest, "..")
			return r
		}
		r.steps = append(r.steps, entry)
		if entry.Kind == tree.Symlink {
			if links++; links > maxLinks || path.IsAbs(entry.Target) {
				return route{escapes: true}
			}
			r.end, rest = parent, append(strings.Split(entry.Target, "/"), rest...)
		}
	}
	r.exists = true
	return r
}

// narrow keeps the part of a whole archive or commit that src selects, and
// whatever links in that part lead to. Links out of the whole are dropped:
// they would reach files that no key covers.
func narrow(whole Tree, src recipes.Source) (Tree, error) {
	all := whole.Files
	var files tree.Manifest
	taken := map[string]bool{}
	var take func(r route)
	take = func(r route) {
		files = append(files, r.steps...)
		if !r.exists || taken[r.end] {
			return
		}
		taken[r.end] = true
		for _, entry := range below(all, r.end) {
			if entry.Kind != tree.Symlink {
				files = append(files, entry)
			} else if r := follow(all, entry.Path); !r.escapes {
				take(r)
			}
		}
	}
	if whole.Subdir = src.Subdir; src.Overridden && !follow(all, src.Subdir).exists {
		whole.Subdir, src.Folders = "", nil // the project's own archive, in place of a monorepo's
	}
	for _, name := range append([]string{whole.Subdir}, src.Folders...) {
		r := follow(all, name)
		if r.exists {
			take(r)
		} else if !src.Overridden {
			return Tree{}, missingFolder(src, name)
		}
	}
	whole.Files = tidy(files)
	return whole, nil
}

func missingFolder(src recipes.Source, name string) error {
	return fmt.Errorf("the source of %s has no folder %q. Correct source.subdir or source.folders; both are relative to the source's root", src.Owner, name)
}
