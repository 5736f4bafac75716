package cache

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"rockbuild/internal/fsx"
)

// A run names in a file of this section each entry that it relies on, and locks that file while it lives.
// Pruning leaves those entries alone. The gate is a lock that keeps a prune from coming between the naming and the first use.
const (
	leases   = "leases"
	gateName = "gate"
)

// A lease is one process's list of entries. Without it, as in a cache that cannot be written, a run goes on unprotected.
type lease struct {
	// name is a random word. A Slurm worker's is that of its submitter, a dot and another: it lasts while either lives.
	name       string
	mu         sync.Mutex
	held       map[string]bool
	file, gate *os.File
	isRemote   bool // the cache may be on a network
}

// Open returns a cache whose entries, once used, are safe from pruning until Release. parent is empty, or the LeaseName of the run that this process works for.
func Open(dir, parent string) Cache {
	return Cache{Dir: dir, lease: &lease{name: strings.TrimPrefix(parent+"."+rand.Text(), "."), held: map[string]bool{}}}
}

// LeaseName identifies this process's hold on the cache.
func (c Cache) LeaseName() string { return c.lease.name }

// Hold keeps an entry from being pruned. The caller looks only afterwards whether it is there, or makes it.
func (c Cache) Hold(path string) {
	l := c.lease
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[path] {
		return
	}
	if l.held[path] = true; l.gate == nil {
		if l.gate = c.openGate(); l.gate == nil {
			return
		}
	}
	_ = unix.Flock(int(l.gate.Fd()), unix.LOCK_SH)
	defer func() { _ = unix.Flock(int(l.gate.Fd()), unix.LOCK_UN) }()
	if l.file == nil {
		file, err := os.Create(c.Path(leases, l.name))
		if err != nil {
			return
		}
		_ = unix.Flock(int(file.Fd()), unix.LOCK_EX)
		l.file, l.isRemote = file, !fsx.IsLocal(c.Dir)
	}
	name, _ := filepath.Rel(c.Dir, path)
	_, _ = l.file.WriteString(name + "\n")
	if l.isRemote { // another machine must see it before the gate opens
		_ = l.file.Sync()
	}
}

func (c Cache) openGate() *os.File {
	_ = os.Mkdir(c.Path(leases), 0o777)
	gate, _ := os.OpenFile(c.Path(leases, gateName), os.O_RDWR|os.O_CREATE, 0o666)
	return gate
}

// Release ends all holds. Those of a worker stay for its submitter, which has yet to take the result.
func (c Cache) Release() {
	l := c.lease
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil && !strings.Contains(l.name, ".") {
		entries, _ := os.ReadDir(c.Path(leases))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), l.name) {
				_ = os.Remove(c.Path(leases, entry.Name()))
			}
		}
	}
	_, _ = l.file.Close(), l.gate.Close()
	l.file, l.gate, l.held = nil, nil, map[string]bool{}
}

// withHeld calls work with the paths that live runs hold. None can add to them meanwhile.
func (c Cache) withHeld(work func(held map[string]bool)) {
	if gate := c.openGate(); gate != nil {
		defer gate.Close()
		_ = unix.Flock(int(gate.Fd()), unix.LOCK_EX)
	}
	held := map[string]bool{}
	entries, _ := os.ReadDir(c.Path(leases))
	for _, entry := range entries {
		parent, _, _ := strings.Cut(entry.Name(), ".")
		switch path := c.Path(leases, entry.Name()); {
		case len(parent) != len(rand.Text()): // the gate, or not rockbuild's
		case isLocked(path) || isLocked(c.Path(leases, parent)):
			data, _ := os.ReadFile(path)
			for name := range strings.Lines(string(data)) {
				held[filepath.Join(c.Dir, strings.TrimSuffix(name, "\n"))] = true
			}
		default: // its run was killed
			_ = os.Remove(path)
		}
	}
	work(held)
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK
}
