// Package aside finds what a person has put or changed in one of rockbuild's
// folders, and keeps a copy of it before that folder is overwritten or removed.
package aside

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// Folder is where a build directory keeps the copies. No recipe can have this name.
const Folder = "@saved"

// Copy copies files and folders that lie in buildDir, and returns the new folder that holds them in the same layout.
func Copy(buildDir string, paths []string) (string, error) {
	stamp := filepath.Join(buildDir, Folder, time.Now().Format("2006-01-02_150405"))
	to := stamp
	place := func(path string) string { return to + path[len(buildDir):] }
	isTaken := func(path string) bool {
		_, err := os.Lstat(place(path))
		return !errors.Is(err, fs.ErrNotExist) && fsx.Exists(to)
	}
	for n := 2; slices.ContainsFunc(paths, isTaken); n++ {
		to = fmt.Sprint(stamp, "-", n)
	}
	for _, top := range paths {
		err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return copyEntry(path, place(path), entry)
		})
		if err != nil {
			return "", fmt.Errorf("%s is not as rockbuild left it, and no copy of it can be kept (%w). Move it away", top, err)
		}
	}
	return to, nil
}

// HasCopy reports whether a copy of a file, as it is now, is kept already.
func HasCopy(buildDir, path string) bool {
	sum, err := digest.OfFile(path)
	batches, _ := os.ReadDir(filepath.Join(buildDir, Folder))
	return err == nil && slices.ContainsFunc(batches, func(batch fs.DirEntry) bool {
		kept, err := digest.OfFile(filepath.Join(buildDir, Folder, batch.Name(), path[len(buildDir):]))
		return err == nil && kept == sum
	})
}

func copyEntry(from, to string, entry fs.DirEntry) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.MkdirAll(to, info.Mode().Perm()|0o700)
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case !info.Mode().IsRegular(): // a socket or pipe holds no data
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// Unknown lists the entries of the folder root, which holds have, that are in none of the manifests that rockbuild wrote.
// A new folder is listed once, as a whole.
func Unknown(root string, have tree.Manifest, written ...tree.Manifest) (paths []string) {
	listed, holdsData := map[string]bool{}, false
	for _, entry := range have {
		known := slices.ContainsFunc(written, func(m tree.Manifest) bool {
			other, _ := m.Find(entry.Path)
			return other == entry
		})
		if known {
			continue
		}
		if !listed[path.Dir(entry.Path)] {
			paths = append(paths, root+"/"+entry.Path)
		}
		listed[entry.Path], holdsData = true, holdsData || entry.Kind != tree.Dir
	}
	if !holdsData {
		return nil
	}
	return paths
}
