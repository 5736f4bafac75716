package digest

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
)

// A Stamp changes whenever a file does. Unlike mtime, ctime cannot be put back.
type Stamp struct{ Size, Mtime, Ctime, Inode int64 }

// StampOf picks the stamp out of a stat result.
func StampOf(stat *unix.Stat_t) Stamp {
	return Stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int64(stat.Ino)}
}

// StampSize is the size of a stamp's stored form.
const StampSize = 4 * 8

// Append adds the stamp's stored form to data.
func (s Stamp) Append(data []byte) []byte {
	for _, field := range [...]int64{s.Size, s.Mtime, s.Ctime, s.Inode} {
		data = binary.LittleEndian.AppendUint64(data, uint64(field))
	}
	return data
}

// DecodeStamp reads what Append wrote.
func DecodeStamp(data []byte) Stamp {
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
	return Stamp{field(0), field(1), field(2), field(3)}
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
}

const (
	memoFormat    record.Format = "rockbuild digests 2"
	memoFixedSize               = StampSize + len(Digest{})
)

// NewMemo returns a memo that is not kept.
func NewMemo() *Memo { return &Memo{entries: map[string]*memoEntry{}} }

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
	return m.Stamped(path, StampOf(&stat))
}

// Stamped is File for a caller that has just taken the file's stamp.
func (m *Memo) Stamped(path string, stamp Stamp) (Digest, error) {
	if sum, ok := m.Lookup(path, stamp); ok {
		return sum, nil
	}
	return m.hash(path, stamp)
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
	return entry.digest, true
}

// hash reads the file at path, whose stamp was taken earlier, and remembers its digest.
func (m *Memo) hash(path string, stamp Stamp) (Digest, error) {
	settled := stamp.Settled(time.Now())
	sum, err := OfFile(path)
	if err == nil && settled && m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.entries[strings.Clone(path)] = &memoEntry{stamp, sum}
		m.changed = true
	}
	return sum, err
}

// Save writes the memo if it has learnt anything. A failure only costs the next run time.
func (m *Memo) Save() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.changed {
		return
	}
	var data []byte
	for name, entry := range m.entries {
		data = append(append(append(entry.stamp.Append(data), entry.digest[:]...), name...), 0)
	}
	m.changed = fsx.WriteFile(m.path, memoFormat.Seal(data)) != nil
}

func decodeMemo(data []byte) map[string]*memoEntry {
	data, ok := memoFormat.Open(data)
	if !ok {
		return map[string]*memoEntry{}
	}
	entries := make(map[string]*memoEntry, len(data)/(memoFixedSize+24))
	for len(data) > memoFixedSize {
		entry := &memoEntry{DecodeStamp(data), Digest(data[StampSize:])}
		var name []byte
		name, data, _ = bytes.Cut(data[memoFixedSize:], []byte{0})
		entries[string(name)] = entry
	}
	return entries
}
