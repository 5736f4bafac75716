package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// local is what was found at a source's Path.
type local struct {
	sum digest.Digest // of the archive, or of files

	// For a folder.
	root, subdir  string
	files         tree.Manifest
	patches       []recipes.Patch
	places, links []string
}

func (l local) isFolder() bool { return l.root != "" }

// local looks at src's Path. Of a source without one, it knows only the archive's digest.
func (s *Store) local(ctx context.Context, src recipes.Source) (local, error) {
	if src.Path == "" {
		return local{sum: src.SHA256}, nil
	}
	return s.locals.DoContext(ctx, keyOf(src), func() (local, error) {
		info, err := os.Stat(src.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return local{}, fmt.Errorf("%s: the source of %s does not exist. Correct the path, or give another with --source %[2]s=PATH", src.Path, src.Owner)
		case err != nil:
			return local{}, err
		case info.IsDir():
			return s.localFolder(ctx, src)
		case !info.Mode().IsRegular():
			return local{}, fmt.Errorf("%s: the source of %s is neither a folder nor an archive file", src.Path, src.Owner)
		}
		sum, err := s.hashFile(src.Path)
		return local{sum: sum}, err
	})
}

func (s *Store) localFolder(ctx context.Context, src recipes.Source) (local, error) {
	found := local{root: filepath.Clean(src.Path), subdir: src.Subdir}
	folders := src.Folders
	if !src.Overridden {
		found.patches = src.Patches
	} else if !fsx.Exists(filepath.Join(found.root, src.Subdir)) {
		found.root, found.subdir, folders = surroundings(found.root, src)
	}
	wanted := append([]string{found.subdir}, folders...)
	required := len(wanted)
	if src.Overridden {
		required = 1
	}
	// A monorepo's patch may touch other projects too, and must still apply.
	wanted = append(wanted, patchedNames(found.patches)...)

	plan := localCopy{store: s}
	for i, name := range wanted {
		if i > len(folders) && withinAny(name, wanted[:len(folders)+1]) || i == 0 && withinAny(name, folders) && isDir(filepath.Join(found.root, name)) {
			continue
		}
		target, err := filepath.EvalSymlinks(filepath.Join(found.root, name))
		switch {
		case err != nil && i < required:
			return local{}, missingFolder(src, name)
		case err != nil || i > len(folders) && isDir(target):
		default:
			if err := plan.mount(ctx, name, target); err != nil {
				return local{}, err
			}
		}
	}
	if err := plan.settleLinks(ctx); err != nil {
		return local{}, err
	}
	found.files, found.sum, found.places, found.links = plan.files, plan.files.Digest(), plan.places, plan.linksAt
	return found, nil
}

// surroundings places a project's own folder in the monorepo that the recipe
// expects. With none of that around it, the project stands alone.
func surroundings(project string, src recipes.Source) (root, subdir string, folders []string) {
	if target, err := filepath.EvalSymlinks(project); err == nil {
		project = target
	}
	root = filepath.Join(project, strings.Repeat("../", strings.Count(src.Subdir, "/")+1))
	subdir, _ = filepath.Rel(root, project)
	for _, folder := range src.Folders {
		fromProject, _ := filepath.Rel(src.Subdir, folder)
		if name := path.Join(subdir, fromProject); filepath.IsLocal(name) && fsx.Exists(filepath.Join(root, name)) {
			folders = append(folders, name)
		}
	}
	if len(folders) == 0 && subdir != src.Subdir {
		return project, "", nil
	}
	return root, subdir, folders
}

// scanFolder lists what counts as source in dir, whose path holds no link.
func (s *Store) scanFolder(ctx context.Context, dir string) (tree.Manifest, error) {
	return s.folders.DoContext(ctx, dir, func() (tree.Manifest, error) {
		rules, err := s.rulesForSource(ctx, dir)
		if err != nil {
			return nil, err
		}
		filter := sourceFilter{store: s, root: dir}
		filter.rules.Store(".", rules)
		files, err := tree.ScanWithIndex(dir, s.memoPath("folder", dir), func(name string, isDir bool) bool {
			return filter.skip(ctx, name, isDir)
		})
		if err = errors.Join(err, filter.err); err != nil {
			return nil, err
		}
		return dropEmptied(files, filter.thinned), nil
	})
}

// A sourceFilter decides which names of one folder are source.
type sourceFilter struct {
	store *Store
	root  string
	rules sync.Map // folder below root -> *ignoreRules

	mu      sync.Mutex
	thinned []string // folders from which something was left out
	err     error
}

func (f *sourceFilter) skip(ctx context.Context, name string, isDir bool) bool {
	parent, base := path.Split(name)
	parent = cmp.Or(strings.TrimSuffix(parent, "/"), ".")
	stored, _ := f.rules.Load(parent)
	rules, full := stored.(*ignoreRules), f.root+"/"+name
	skip, err := base == ".git" || base == "recipes.local.toml", error(nil)
	if !skip {
		skip, err = rules.leavesOut(full, isDir)
	}
	if skip = skip || isDir && isBuildDir(full); skip || err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.thinned = append(f.thinned, parent); err != nil {
			f.err = err
		}
		return true
	}
	if isDir {
		f.rules.Store(name, f.store.enter(ctx, rules, full))
	}
	return false
}

func isBuildDir(dir string) bool {
	return fsx.Exists(dir+"/"+fsx.OwnerMark) || fsx.Exists(dir+"/CMakeCache.txt")
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// dropEmptied removes the folders that are empty only because things were left
// out of them, so that making out/build, say, changes nothing.
func dropEmptied(files tree.Manifest, thinned []string) tree.Manifest {
	gone := map[string]bool{}
	slices.Sort(thinned)
	for _, dir := range slices.Backward(slices.Compact(thinned)) {
		for ; dir != "." && !slices.ContainsFunc(below(files, dir), func(e tree.Entry) bool { return !gone[e.Path] }); dir = path.Dir(dir) {
			gone[dir] = true
		}
	}
	return slices.DeleteFunc(files, func(e tree.Entry) bool { return gone[e.Path] })
}

func (s *Store) hashFile(path string) (digest.Digest, error) {
	memo := digest.OpenMemo(s.memoPath("file", path))
	defer memo.Save()
	return memo.File(path)
}

func (s *Store) memoPath(kind string, about ...string) string {
	return filepath.Join(s.MemoDir, digest.OfStrings(about...).String()+"."+kind)
}
