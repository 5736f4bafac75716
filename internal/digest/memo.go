package digest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"rockbuild/internal/fsx"
)

// A Stamp changes whenever a file does. Unlike mtime, ctime cannot be put back.
type Stamp struct{ Size, Mtime, Ctime, Inode int64 }

// StampOf picks the stamp out of a stat result.
func StampOf(stat *unix.Stat_t) Stamp {
	return Stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int64(stat.Ino)}
}

// Settled reports whether a write after now would give the file another stamp.
// Within one tick of the file system's clock it would not.
func (s Stamp) Settled(now time.Time) bool {
	tick := 25 * time.Millisecond
	if s.Ctime%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.UnixNano()-s.Ctime > int64(tick)
}

// A Memo remembers files' digests by their stamps, from one run to the next.
// It is safe for concurrent use. A nil Memo remembers nothing.
type Memo struct {
	path    string
	mu      sync.Mutex
	entries map[string]*memoEntry
	changed bool
}

type memoEntry struct {
	stamp  Stamp
	digest Digest
	used   bool
}

const (
	memoHeader    = "rockbuild digests 1\n"
	memoFixedSize = 4*8 + len(Digest{})
)

// OpenMemo loads the memo kept at path. A missing or damaged one is empty.
func OpenMemo(path string) *Memo {
	data, _ := os.ReadFile(path)
	return &Memo{path: path, entries: decodeMemo(data)}
}

// File returns the digest of the file at path, following symbolic links.
func (m *Memo) File(path string) (Digest, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return Digest{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	stamp := StampOf(&stat)
	if sum, ok := m.Lookup(path, stamp); ok {
		return sum, nil
	}
	return m.Hash(path, stamp, path)
}

// Files is File for several paths, in parallel.
func (m *Memo) Files(paths []string) (map[string]Digest, error) {
	sums := make([]Digest, len(paths))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		group.Go(func() (err error) {
			sums[i], err = m.File(path)
			return err
		})
	}
	err := group.Wait()
	byPath := make(map[string]Digest, len(paths))
	for i, path := range paths {
		byPath[path] = sums[i]
	}
	return byPath, err
}

// Lookup returns the digest remembered for name, if the file still has that stamp.
func (m *Memo) Lookup(name string, stamp Stamp) (Digest, bool) {
	if m == nil {
		return Digest{}, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.entries[name]
	if entry == nil || entry.stamp != stamp {
		return Digest{}, false
	}
	entry.used = true
	return entry.digest, true
}

// Hash reads the file at path, whose stamp was taken earlier, and remembers its digest under name.
func (m *Memo) Hash(name string, stamp Stamp, path string) (Digest, error) {
	settled := stamp.Settled(time.Now())
	sum, err := OfFile(path)
	if err == nil && settled && m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.entries[name] = &memoEntry{stamp, sum, true}
		m.changed = true
	}
	return sum, err
}

// ForgetUnused drops what nobody has asked for since the memo was opened.
func (m *Memo) ForgetUnused() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, entry := range m.entries {
		if !entry.used {
			delete(m.entries, name)
		}
	}
}

// Save writes the memo if it has learnt anything. A failure only costs the next run time.
func (m *Memo) Save() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.changed {
		return
	}
	data := []byte(memoHeader)
	for name, entry := range m.entries {
		for _, field := range [...]int64{entry.stamp.Size, entry.stamp.Mtime, entry.stamp.Ctime, entry.stamp.Inode} {
			data = binary.LittleEndian.AppendUint64(data, uint64(field))
		}
		data = append(append(append(data, entry.digest[:]...), name...), 0)
	}
	m.changed = fsx.WriteFile(m.path, binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))) != nil
}

func decodeMemo(data []byte) map[string]*memoEntry {
	end := len(data) - crc32.Size
	if end < len(memoHeader) || !bytes.HasPrefix(data, []byte(memoHeader)) ||
		crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return map[string]*memoEntry{}
	}
	data = data[len(memoHeader):end]
	entries := make(map[string]*memoEntry, len(data)/(memoFixedSize+24))
	for len(data) > memoFixedSize {
		field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
		entry := &memoEntry{stamp: Stamp{field(0), field(1), field(2), field(3)}, digest: Digest(data[4*8:])}
		var name []byte
		name, data, _ = bytes.Cut(data[memoFixedSize:], []byte{0})
		entries[string(name)] = entry
	}
	return entries
}
