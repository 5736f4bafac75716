package tree

import (
	"io/fs"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

// A Skip says whether Scan leaves out a path, and all below it. It is called concurrently.
type Skip func(path string, isDir bool) bool

// Scan describes the folder root. It follows no symbolic link below it, and
// leaves out sockets, pipes and devices. memo and skip may be nil.
func Scan(root string, memo *digest.Memo, skip Skip) (Manifest, error) {
	s := &scanner{root: root, memo: memo, skip: skip}
	s.group.SetLimit(runtime.GOMAXPROCS(0))
	err := s.scanDir("")
	if waitErr := s.group.Wait(); err == nil {
		err = waitErr
	}
	if err != nil {
		return nil, err
	}
	s.manifest.Sort()
	return s.manifest, nil
}

// ScanWithMemo is Scan with a memo that serves this folder alone and is kept at memoPath.
func ScanWithMemo(root, memoPath string, skip Skip) (Manifest, error) {
	memo := digest.OpenMemo(memoPath)
	manifest, err := Scan(root, memo, skip)
	if err == nil {
		memo.ForgetUnused()
		memo.Save()
	}
	return manifest, err
}

type scanner struct {
	root     string
	memo     *digest.Memo
	skip     Skip
	group    errgroup.Group
	mu       sync.Mutex
	manifest Manifest
}

// spawn runs task on an idle core, or here if there is none.
func (s *scanner) spawn(task func() error) error {
	if s.group.TryGo(task) {
		return nil
	}
	return task()
}

func (s *scanner) add(entry Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifest = append(s.manifest, entry)
}

// scanDir scans one folder; prefix is its path with a final slash, or empty for the root.
func (s *scanner) scanDir(prefix string) error {
	full := s.root + "/" + prefix
	fd, err := unix.Open(full, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: full, Err: err}
	}
	dir := os.NewFile(uintptr(fd), full)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		var stat unix.Stat_t
		switch err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err {
		case nil:
			if err := s.scanEntry(prefix+name, &stat); err != nil {
				return err
			}
		case unix.ENOENT: // an editor's temporary file, gone since the listing
		default:
			return &fs.PathError{Op: "stat", Path: full + name, Err: err}
		}
	}
	return nil
}

func (s *scanner) scanEntry(path string, stat *unix.Stat_t) error {
	format := stat.Mode & unix.S_IFMT
	if s.skip != nil && s.skip(path, format == unix.S_IFDIR) {
		return nil
	}
	switch format {
	case unix.S_IFDIR:
		s.add(Entry{Path: path, Kind: Dir})
		return s.spawn(func() error { return s.scanDir(path + "/") })
	case unix.S_IFLNK:
		target, err := os.Readlink(s.root + "/" + path)
		s.add(Entry{Path: path, Kind: Symlink, Target: target})
		return err
	case unix.S_IFREG:
		kind, stamp := File, digest.StampOf(stat)
		if stat.Mode&0o100 != 0 {
			kind = Executable
		}
		if sum, ok := s.memo.Lookup(path, stamp); ok {
			s.add(Entry{Path: path, Kind: kind, Size: stamp.Size, Digest: sum})
			return nil
		}
		return s.spawn(func() error {
			sum, err := s.memo.Hash(path, stamp, s.root+"/"+path)
			s.add(Entry{Path: path, Kind: kind, Size: stamp.Size, Digest: sum})
			return err
		})
	}
	return nil
}
