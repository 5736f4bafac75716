package facts

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/once"
	"rockbuild/internal/tree"
)

// Special is the kind of a pipe, socket or device, and of a file that cannot be read.
const Special tree.Kind = 'o'

// A Disk is the World of the real file system, as it is at each call. It is safe for concurrent use.
type Disk struct {
	host, built *digest.Memo
	buildDir    string
	interfaces  once.Map[digest.Digest, string]
}

// NewDisk returns a Disk that keeps the digests of files outside buildDir in memo.
func NewDisk(memo *digest.Memo, buildDir string) *Disk {
	return &Disk{host: memo, built: digest.NewMemo(), buildDir: buildDir}
}

// IsBuilt reports whether a path lies in the build directory.
func (d *Disk) IsBuilt(path string) bool { return d.buildDir != "" && fsx.Within(path, d.buildDir) }

// A File is what was at a path at some moment, less the digest of its content.
type File struct {
	tree.Entry
	Stamp digest.Stamp
	// oddMode is its permissions, unless they are those that its kind implies.
	oddMode uint32
}

// Look does not follow a link at the end of the path.
func Look(path string) (entry File) {
	var stat unix.Stat_t
	if entry.Path = path; unix.Lstat(path, &stat) != nil {
		return entry
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		entry.Kind = tree.Dir
	case unix.S_IFLNK:
		entry.Kind = tree.Symlink
		entry.Target, _ = os.Readlink(path)
	case unix.S_IFREG:
		if entry.Kind, entry.Size = tree.File, stat.Size; stat.Mode&0o100 != 0 {
			entry.Kind = tree.Executable
		}
		if mode := stat.Mode &^ unix.S_IFMT; mode != uint32(entry.Kind.Mode()) {
			entry.oddMode = mode
		}
	default:
		entry.Kind = Special
	}
	entry.Stamp = digest.StampOf(&stat)
	return entry
}

// State implements World.
func (d *Disk) State(aspect Aspect, path string) string {
	if aspect == Processor {
		return short(processorIdentity())
	}
	return d.StateAfterLook(aspect, Look(path))
}

// StateAfterLook is State for a caller that has just called Look.
func (d *Disk) StateAfterLook(aspect Aspect, file File) string {
	entry := file.Entry
	switch {
	case aspect.IsListing() && entry.Kind == tree.Dir:
		found, _ := os.ReadDir(entry.Path)
		var names []string
		for _, item := range found {
			if aspect == Names || isSDKName(item.Name()) {
				names = append(names, listed(item.Name(), item.IsDir(), item.Type() == fs.ModeSymlink))
			}
		}
		return stateOfNames(names)
	case aspect == Content:
		entry = d.Hash(file)
	case aspect == Interface:
		return d.interfaceOf(d.Hash(file), entry.Path)
	}
	if file.oddMode != 0 && aspect != Presence { // tar stores it
		return StateOf(aspect, entry) + modeMark + strconv.FormatUint(uint64(file.oddMode), 8)
	}
	return StateOf(aspect, entry)
}

const modeMark = " mode "

// StateInManifest is the fact's state less the permissions, which no manifest has.
func (f Fact) StateInManifest() string {
	if f.Aspect == Presence {
		return f.State
	}
	state, _, _ := strings.Cut(f.State, modeMark)
	return state
}

// listed is a name with what else a listing tells of it: find and os.scandir call no stat for that.
func listed(name string, isDir, isLink bool) string {
	switch {
	case isDir:
		return name + "/d"
	case isLink:
		return name + "/l"
	}
	return name
}

func isSDKName(name string) bool {
	return slices.ContainsFunc([]string{"rocm", "hip", "amdgpu", "cuda", "gcc"}, func(word string) bool { return strings.Contains(name, word) })
}

// Hash completes what Look returned.
func (d *Disk) Hash(file File) tree.Entry {
	entry := file.Entry
	if !entry.Kind.HasContent() {
		return entry
	}
	memo := d.host
	if d.IsBuilt(entry.Path) {
		memo = d.built
	}
	sum, err := memo.Stamped(entry.Path, file.Stamp)
	if entry.Digest = sum; err != nil {
		return tree.Entry{Path: entry.Path, Kind: Special}
	}
	return entry
}

// interfaceOf takes an entry with its digest, and the place of that file.
func (d *Disk) interfaceOf(entry tree.Entry, file string) string {
	if !entry.Kind.HasContent() {
		return StateOf(Interface, entry)
	}
	state, _ := d.interfaces.Do(entry.Digest, func() (string, error) {
		if view, ok := linkerView(file); ok {
			return string(rune(Interface)) + short(view), nil
		}
		return short(entry.Digest), nil // perhaps a linker script
	})
	return state
}

// A Snapshot is a World that looks at each path of another only once. It is safe for concurrent use.
type Snapshot struct {
	Of     World
	mu     sync.RWMutex
	states map[Fact]string // by aspect and path
}

// State implements World.
func (s *Snapshot) State(aspect Aspect, path string) string {
	key := Fact{Aspect: aspect, Path: path}
	s.mu.RLock()
	state, known := s.states[key]
	s.mu.RUnlock()
	if known {
		return state
	}
	state = s.Of.State(aspect, path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.states == nil {
		s.states = map[Fact]string{}
	}
	s.states[key] = state
	return state
}

// A Manifest is the World of one folder, as a manifest describes it. Its paths are relative, and "." is the folder.
type Manifest struct {
	Files tree.Manifest
	// Disk and Dir say where the files are, for the interfaces of libraries. Without them the content counts.
	Disk *Disk
	Dir  string
}

// State implements World.
func (m Manifest) State(aspect Aspect, name string) string {
	entry, found := m.Files.Find(name)
	switch {
	case name == ".":
		entry.Kind = tree.Dir
	case !found && m.deepest(name).Kind == tree.Symlink:
		return Unsettled // the link may lead to anything
	}
	switch {
	case aspect == Names && entry.Kind == tree.Dir:
		return stateOfNames(m.names(name))
	case aspect == Interface && m.Disk != nil:
		return m.Disk.interfaceOf(entry, m.Dir+"/"+name)
	}
	return StateOf(aspect, entry)
}

// deepest returns the entry that is nearest above a name.
func (m Manifest) deepest(name string) tree.Entry {
	for name = path.Dir(name); name != "." && name != "/"; name = path.Dir(name) {
		if entry, found := m.Files.Find(name); found {
			return entry
		}
	}
	return tree.Entry{}
}

// FirstMissing shortens a name that is absent to its first part that is.
func (m Manifest) FirstMissing(name string) string {
	start := len(m.deepest(name).Path) + 1
	if end := strings.IndexByte(name[start:], '/'); end >= 0 {
		return name[:start+end]
	}
	return name
}

func (m Manifest) names(dir string) (names []string) {
	prefix := dir + "/"
	if dir == "." {
		prefix = ""
	}
	start, _ := m.Files.Index(prefix)
	for _, entry := range m.Files[start:] {
		name, below := strings.CutPrefix(entry.Path, prefix)
		if !below {
			break
		} else if !strings.Contains(name, "/") {
			names = append(names, listed(name, entry.Kind == tree.Dir, entry.Kind == tree.Symlink))
		}
	}
	return names
}
