package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

// A folder is a store on a shared file system. What it creates takes the mode of
// the root, whatever the umask, so that the root's owner decides who may read and write.
type folder struct{ root string }

func newFolder(root string) folder { return folder{filepath.Clean(root)} }

// absent tells a missing object from a file system that is not mounted. The root itself comes with the first push.
func (f folder) absent(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(filepath.Dir(f.root)); err != nil {
		return err
	}
	return errAbsent
}

func (f folder) list(_ context.Context, dir string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(f.root, dir))
	if err = f.absent(err); err != nil && !errors.Is(err, errAbsent) {
		return nil, err
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(info.Name(), ".") {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		names = append(names, path.Join(dir, file.Name()))
	}
	return names, nil
}

func (f folder) size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(filepath.Join(f.root, name))
	if err != nil {
		return 0, f.absent(err)
	}
	return info.Size(), nil
}

func (f folder) get(_ context.Context, name string) (io.ReadCloser, error) {
	file, err := os.Open(filepath.Join(f.root, name))
	if err != nil {
		return nil, f.absent(err)
	}
	return file, nil
}

func (f folder) put(_ context.Context, name string, content *io.SectionReader) error {
	if err := os.Mkdir(f.root, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	root, err := os.Stat(f.root)
	if err != nil {
		return err
	}
	target := filepath.Join(f.root, name)
	if err := makeDirs(filepath.Dir(target), root.Mode()); err != nil {
		return err
	}
	return fsx.Write(target, func(w io.Writer) error {
		if err := w.(*os.File).Chmod(root.Mode() & 0o666); err != nil {
			return err
		}
		_, err := io.CopyBuffer(struct{ io.Writer }{w}, content, make([]byte, min(content.Size()+1, 1<<20)))
		return err
	})
}

// makeDirs lets each folder appear by rename, so that no other user meets it before it has its mode.
func makeDirs(dir string, mode fs.FileMode) error {
	if fsx.Exists(dir) {
		return nil
	}
	if err := makeDirs(filepath.Dir(dir), mode); err != nil {
		return err
	}
	fresh, err := os.MkdirTemp(filepath.Dir(dir), fsx.TempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(fresh)
	if err := errors.Join(os.Chmod(fresh, mode), os.Rename(fresh, dir)); !fsx.Exists(dir) {
		return err
	}
	return nil
}
