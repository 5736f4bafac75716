package tree

import (
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// A Skip says whether a scan leaves out a path, and all below it. It is called concurrently, and may be nil.
type Skip func(path string, isDir bool) bool

// Scan describes the folder root. It follows no symbolic link below it, and leaves out sockets, pipes and devices.
func Scan(root string, skip Skip) (Manifest, error) {
	s := &scanner{root: root, skip: skip}
	top, err := s.scan()
	if err != nil {
		return nil, err
	}
	return s.manifest(top), nil
}

// ScanWithIndex is Scan, but reads only what has changed since the index at indexPath was written.
func ScanWithIndex(root, indexPath string, skip Skip) (Manifest, error) {
	s := &scanner{root: root, skip: skip, index: readIndex(indexPath)}
	var stat unix.Stat_t
	if fsx.IsLocal(root) && unix.Stat(root, &stat) == nil {
		s.localDevice = stat.Dev
	}
	top, err := s.scan()
	if err != nil {
		return nil, err
	}
	if s.learnt.Load() {
		_ = writeIndex(indexPath, top) // a failure only costs the next scan time
	}
	return s.manifest(top), nil
}

type scanner struct {
	root  string
	skip  Skip
	index index
	// localDevice is the file system on which a folder's stamp can be trusted to follow its names.
	localDevice uint64

	group  errgroup.Group
	count  atomic.Int64
	learnt atomic.Bool
}

// A folder is one directory as scanned. A stamp is zero if it is too new to be trusted later.
type folder struct {
	prefix string // its path with a final slash; empty for the root
	stamp  digest.Stamp
	items  []item // sorted by name
}

// An item is a name in a folder. Its Kind is 0 if it is left out.
type item struct {
	Entry
	stamp digest.Stamp
	below *folder
}

func (s *scanner) scan() (*folder, error) {
	s.group.SetLimit(runtime.GOMAXPROCS(0) - 1)
	top := &folder{}
	err := s.scanFolder(top)
	if waitErr := s.group.Wait(); err == nil {
		err = waitErr
	}
	return top, err
}

func (s *scanner) manifest(top *folder) Manifest {
	manifest := make(Manifest, 0, s.count.Load())
	var add func(*folder)
	add = func(f *folder) {
		for _, item := range f.items {
			if item.Kind != 0 {
				manifest = append(manifest, item.Entry)
			}
			if item.below != nil {
				add(item.below)
			}
		}
	}
	add(top)
	manifest.Sort() // little is left to do: only "a.b" comes between "a" and "a/b"
	return manifest
}

// spawn runs task on an idle core, or here if there is none.
func (s *scanner) spawn(task func() error) error {
	if s.group.TryGo(task) {
		return nil
	}
	return task()
}

func (s *scanner) scanFolder(f *folder) error {
	full := s.root + "/" + f.prefix
	fd, err := unix.Open(full, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: full, Err: err}
	}
	dir := os.NewFile(uintptr(fd), full)
	defer dir.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: full, Err: err}
	}
	f.stamp, f.items = s.index.folder(f.prefix)
	if stamp := digest.StampOf(&stat); stamp != f.stamp || stat.Dev != s.localDevice {
		if err := s.list(f, dir, stamp); err != nil {
			return err
		}
	}
	s.count.Add(int64(len(f.items)))
	for i := range f.items {
		it := &f.items[i]
		switch err := unix.Fstatat(fd, it.Path[len(f.prefix):], &stat, unix.AT_SYMLINK_NOFOLLOW); err {
		case nil:
			if err := s.scanItem(it, &stat); err != nil {
				return err
			}
		case unix.ENOENT: // an editor's temporary file, gone since the listing
		default:
			return &fs.PathError{Op: "stat", Path: s.root + "/" + it.Path, Err: err}
		}
	}
	return nil
}

// list reads a folder's names, and keeps what the index knew of those that are still there.
func (s *scanner) list(f *folder, dir *os.File, stamp digest.Stamp) error {
	s.note(&f.stamp, stamp)
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	known := f.items
	f.items = make([]item, len(names))
	for i, name := range names {
		f.items[i].Path = f.prefix + name
		for ; len(known) > 0 && known[0].Path <= f.items[i].Path; known = known[1:] {
			if known[0].Path == f.items[i].Path {
				f.items[i] = known[0]
			}
		}
	}
	return err
}

// note keeps a stamp that was taken just now, before reading, unless a write could still go unnoticed by it.
func (s *scanner) note(kept *digest.Stamp, stamp digest.Stamp) {
	if !stamp.Settled(time.Now()) {
		*kept = digest.Stamp{}
	} else if *kept != stamp {
		*kept = stamp
		s.learnt.Store(true)
	}
}

func (s *scanner) scanItem(it *item, stat *unix.Stat_t) (err error) {
	format := stat.Mode & unix.S_IFMT
	if s.skip != nil && s.skip(it.Path, format == unix.S_IFDIR) {
		return nil
	}
	if format != unix.S_IFREG {
		*it = item{Entry: Entry{Path: it.Path}}
	}
	switch format {
	case unix.S_IFDIR:
		it.Kind, it.below = Dir, &folder{prefix: it.Path + "/"}
		return s.spawn(func() error { return s.scanFolder(it.below) })
	case unix.S_IFLNK:
		it.Kind = Symlink
		it.Target, err = os.Readlink(s.root + "/" + it.Path)
	case unix.S_IFREG:
		if it.Kind, it.Size = File, stat.Size; stat.Mode&0o100 != 0 {
			it.Kind = Executable
		}
		if stamp := digest.StampOf(stat); stamp != it.stamp {
			s.note(&it.stamp, stamp)
			return s.hash(it)
		}
	}
	return err
}

func (s *scanner) hash(it *item) error {
	return s.spawn(func() error {
		file, err := openFile(s.root+"/"+it.Path, unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		it.Digest, _, err = digest.Copy(io.Discard, file)
		return err
	})
}
