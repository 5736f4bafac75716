package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage/cache"
)

// A machine has a local cache of its own, and one run's connection to a remote.
type machine struct {
	*Remote
	t        testing.TB
	mu       sync.Mutex
	warnings []string
	puts     atomic.Int64
	moved    func(bytes int) // sees the transfers as they happen
}

func newMachine(t testing.TB, url string) *machine {
	t.Helper()
	m := &machine{t: t, moved: func(int) {}}
	var err error
	m.Remote, err = Open(url, cache.Cache{Dir: t.TempDir()}, func(text string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.warnings = append(m.warnings, text)
	})
	must(t, err)
	m.store = observed{m.store, m}
	return m
}

type observed struct {
	store
	m *machine
}

func (o observed) Write(p []byte) (int, error) {
	o.m.moved(len(p))
	return len(p), nil
}

func (o observed) get(ctx context.Context, name string) (io.ReadCloser, error) {
	body, err := o.store.get(ctx, name)
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, o), body}, err
}

type readerAt func([]byte, int64) (int, error)

func (f readerAt) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func (o observed) put(ctx context.Context, name string, content *io.SectionReader) error {
	o.m.puts.Add(1)
	return o.store.put(ctx, name, io.NewSectionReader(readerAt(func(p []byte, offset int64) (int, error) {
		o.m.moved(len(p))
		return content.ReadAt(p, offset)
	}), 0, content.Size()))
}

// build stores a result whose one file depends only on the node's name and the size.
func (m *machine) build(node, host string, size int) *cache.Result {
	dir, inputs := m.t.TempDir(), cache.Inputs{{Name: "node", Value: node}}
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(inputs.Key()).Read(content)
	must(m.t, os.WriteFile(filepath.Join(dir, "lib.so"), content, 0o644))
	files, err := tree.Scan(dir, nil)
	must(m.t, err)
	result := &cache.Result{Inputs: inputs, Output: files.Digest(), Build: cache.Accesses{Host: facts.List("p" + host + "\x00/file\x00")}}
	must(m.t, m.local.Store(result, dir, files))
	return result
}

func (m *machine) lookup(result *cache.Result) []*cache.Result {
	return m.Lookup(m.t.Context(), result.Inputs.Key())
}

// mustGet looks a result up, and restores it.
func (m *machine) mustGet(result *cache.Result) {
	m.t.Helper()
	found := m.lookup(result)
	if len(found) == 0 || found[0].Output != result.Output {
		m.t.Fatalf("found %v, with warnings %q", found, m.warnings)
	}
	must(m.t, m.Pull(m.t.Context(), result.Output))
	_, err := m.local.Restore(found[0], m.t.TempDir())
	must(m.t, err)
}

func (m *machine) wantWarnings(count int) {
	m.t.Helper()
	if len(m.warnings) != count {
		m.t.Fatalf("want %d warnings, got %q", count, m.warnings)
	}
}

func (m *machine) wantNoStages() {
	m.t.Helper()
	if left, _ := os.ReadDir(m.local.Path(cache.Stages)); len(left) > 0 {
		m.t.Fatalf("the local cache holds %v", left)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spoil rewrites the one file under a server's folder that holds some content.
func spoil(t *testing.T, dir string, content []byte, change func([]byte) []byte) {
	t.Helper()
	count := 0
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Equal(data, content) {
			count++
			return os.WriteFile(path, change(data), 0o644)
		}
		return err
	}))
	if count != 1 {
		t.Fatalf("%d stored files have that content", count)
	}
}

var damages = map[string]func([]byte) []byte{
	"flipped": func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
	"cut":     func(data []byte) []byte { return data[:len(data)/2] },
}

// conformance is what every store must pass. Dir is where it keeps its files, and rescan tells it of a change there.
func conformance(t *testing.T, url, dir string, rescan func()) {
	ctx := t.Context()
	t.Run("a second machine gets what the first pushed", func(t *testing.T) {
		first, second := newMachine(t, url), newMachine(t, url)
		result := first.build(t.Name(), "gcc 12", 20<<20) // more than one part of an S3 upload
		if found := second.lookup(result); len(found) != 0 {
			t.Fatalf("an empty cache holds %v", found)
		}
		must(t, first.Push(ctx, result))
		must(t, first.Push(ctx, result))
		if puts := first.puts.Load(); puts != 2 {
			t.Errorf("two pushes wrote %d objects", puts)
		}
		if found := second.lookup(result); len(found) != 1 || !bytes.Equal(found[0].Encode(), result.Encode()) {
			t.Fatalf("found %v", found)
		}
		second.wantNoStages()
		second.mustGet(result)
		second.wantWarnings(0)
	})
	for kind, damage := range damages {
		t.Run("a "+kind+" stage costs that entry, and is repaired", func(t *testing.T) {
			first, second, third := newMachine(t, url), newMachine(t, url), newMachine(t, url)
			bad, good := first.build(t.Name(), "", 300_000), first.build(t.Name()+" too", "", 100)
			must(t, errors.Join(first.Push(ctx, bad), first.Push(ctx, good)))
			pack, _ := os.ReadFile(first.local.PackPath(bad.Output))
			spoil(t, dir, pack, damage)
			rescan()
			if err := second.Pull(ctx, bad.Output); !errors.Is(err, cache.ErrDamaged) {
				t.Fatalf("pulling gave %v", err)
			}
			second.wantNoStages()
			second.mustGet(good)
			second.wantWarnings(1)
			must(t, second.Push(ctx, second.build(t.Name(), "", 300_000)))
			third.mustGet(bad)
			third.wantWarnings(0)
		})
		t.Run("a "+kind+" record is a miss, and is repaired", func(t *testing.T) {
			first, second := newMachine(t, url), newMachine(t, url)
			result := first.build(t.Name(), "", 100)
			must(t, first.Push(ctx, result))
			spoil(t, dir, result.Encode(), damage)
			rescan()
			if found := second.lookup(result); len(found) != 0 {
				t.Fatalf("found %v", found)
			}
			must(t, first.Push(ctx, result))
			second.mustGet(result)
			second.wantWarnings(1)
		})
	}
	t.Run("a record of another key or of one build directory is not used", func(t *testing.T) {
		m := newMachine(t, url)
		result, other := m.build(t.Name(), "", 100), m.build("other", "", 100)
		result.Scope = "/build"
		if m.Push(ctx, result) == nil {
			t.Error("it was pushed")
		}
		for _, stored := range []*cache.Result{result, other} {
			data := stored.Encode()
			must(t, m.put(ctx, path.Join(keyFolder(result.Inputs.Key()), stored.Name(result.Inputs.Key())), bytes.NewReader(data), int64(len(data)), nil))
		}
		if found := m.lookup(result); len(found) != 0 {
			t.Fatalf("found %v", found)
		}
	})
	t.Run("a damaged local stage is not shared", func(t *testing.T) {
		m := newMachine(t, url)
		result := m.build(t.Name(), "", 10_000)
		must(t, fsx.WriteFile(m.local.PackPath(result.Output), []byte("noise")))
		if err := m.Push(ctx, result); !errors.Is(err, cache.ErrDamaged) || m.puts.Load() != 0 {
			t.Fatalf("%d objects were written, and the error is %v", m.puts.Load(), err)
		}
	})
	for _, hosts := range []int{1, 8} {
		t.Run(fmt.Sprintf("eight writers race with %d results", hosts), func(t *testing.T) {
			var writers errgroup.Group
			var result *cache.Result
			begin := make(chan struct{})
			for i := range 8 {
				m := newMachine(t, url)
				own := m.build(t.Name(), fmt.Sprint("host ", i%hosts), 1<<20)
				result = own
				writers.Go(func() error {
					<-begin
					return m.Push(ctx, own)
				})
			}
			close(begin)
			must(t, writers.Wait())
			reader := newMachine(t, url)
			reader.mustGet(result)
			reader.wantWarnings(0)
			// A registry has no conditional write: a result that loses the race is a miss until it is pushed again.
			_, mayLose := reader.store.(observed).store.(registry)
			if found := len(reader.lookup(result)); found > hosts || found < hosts && !mayLose {
				t.Errorf("found %d results", found)
			} else {
				t.Logf("found %d results", found)
			}
		})
	}
}
