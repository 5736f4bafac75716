package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// An entry of the cache is a folder with these two names in it. It appears by one rename.
const (
	entryFiles    = "/files"
	entryManifest = "/manifest" // the manifest's digest, then the manifest
)

// entryDir is where the unpatched files of a commit or an archive are kept.
func (s *Store) entryDir(src recipes.Source) string {
	if !src.Git.IsZero() {
		return filepath.Join(s.Dir, "git", digest.OfStrings(src.Rev).String())
	}
	return s.treeDir(src.SHA256)
}

func (s *Store) treeDir(sum digest.Digest) string { return filepath.Join(s.Dir, "trees", sum.String()) }

// entry returns the tree kept in dir. If there is none, fill makes it: fill
// gets an empty scratch folder, and returns the folder in there that holds the files.
func (s *Store) entry(ctx context.Context, src recipes.Source, dir string, fill func(scratch string) (string, error)) (Tree, error) {
	s.hold(dir)
	_, suspect := s.forgotten.Load(keyOf(src))
	files, err := s.cached.DoContext(ctx, fmt.Sprint(dir, suspect), func() (tree.Manifest, error) {
		if files, ok := loadEntry(dir, suspect); ok {
			return files, nil
		}
		unlock, err := s.lock(ctx, dir)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if files, ok := loadEntry(dir, suspect); ok {
			return files, nil
		}
		files, err := createEntry(dir, fill)
		return files, s.explainWrite(err)
	})
	if err != nil {
		s.cached.Forget(fmt.Sprint(dir, suspect)) // another source may know a better address for the same files
	}
	return Tree{Root: dir + entryFiles, Files: files}, err
}

func loadEntry(dir string, verify bool) (tree.Manifest, bool) {
	data, _ := os.ReadFile(dir + entryManifest)
	const head = len(digest.Digest{})
	if len(data) < head || digest.Of(data[head:]) != digest.Digest(data) {
		return nil, false
	}
	files, err := tree.Decode(data[head:])
	if err != nil {
		return nil, false
	}
	if verify {
		if actual, err := scanEntry(dir + entryFiles); err != nil || !slices.Equal(actual, files) {
			return nil, false
		}
	}
	touch(dir)
	return files, true
}

func createEntry(dir string, fill func(scratch string) (string, error)) (tree.Manifest, error) {
	temp, err := scratchFor(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = fsx.RemoveAll(temp) }()
	scratch, fresh := temp+"/scratch", temp+"/entry"
	if err := errors.Join(os.Mkdir(scratch, 0o777), os.Mkdir(fresh, 0o777)); err != nil {
		return nil, err
	}
	root, err := fill(scratch)
	if err != nil {
		return nil, err
	}
	files, err := scanEntry(root)
	if err != nil {
		return nil, err
	}
	data := files.Encode()
	sum := digest.Of(data)
	if err := errors.Join(os.Rename(root, fresh+entryFiles), fsx.WriteFile(fresh+entryManifest, append(sum[:], data...))); err != nil {
		return nil, err
	}
	return files, fsx.Swap(fresh, dir)
}

func scanEntry(root string) (tree.Manifest, error) {
	return tree.Scan(root, func(name string, _ bool) bool { return path.Base(name) == ".git" })
}

// scratchFor makes an empty folder in which the holder of target's lock can
// prepare it. The name is fixed, so the next attempt clears away a killed one.
func scratchFor(target string) (string, error) {
	dir := filepath.Join(filepath.Dir(target), fsx.TempPrefix+filepath.Base(target))
	return dir, fsx.EmptyDir(dir)
}

// lock waits until no one else is making target, which lies in Dir.
func (s *Store) lock(ctx context.Context, target string) (unlock func(), err error) {
	dir := filepath.Join(s.Dir, "locks")
	lock := flock.New(filepath.Join(dir, filepath.Base(filepath.Dir(target))+"-"+filepath.Base(target)), flock.SetPermissions(0o666))
	if err = os.MkdirAll(dir, 0o777); err == nil {
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	return func() { _ = lock.Unlock() }, s.explainWrite(err)
}

// explainWrite adds the remedy to an error that comes from a full or read-only cache.
func (s *Store) explainWrite(err error) error {
	var cause *fs.PathError
	if errors.As(err, &cause) && (isFull(err) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission) && fsx.Within(cause.Path, filepath.Clean(s.Dir))) {
		return fmt.Errorf("%s: the source cache cannot be written: %w. Make it writable with room to spare, or choose another with --cache-dir", s.Dir, cause.Err)
	}
	return err
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// present reports whether dir holds an entry, and counts that as a use.
func (s *Store) present(dir string) bool {
	s.hold(dir)
	touch(dir)
	return fsx.Exists(dir + entryManifest)
}

func (s *Store) hold(path string) {
	if s.Hold != nil {
		s.Hold(path)
	}
}

// touch postpones eviction. It fails in a read-only cache, where nothing is evicted.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }
