package cache_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage/cache"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func store(t *testing.T, c cache.Cache, text string) *cache.Result {
	t.Helper()
	dir := t.TempDir()
	check(t, fsx.WriteFile(dir+"/lib/a", []byte(text)), os.Symlink("a", dir+"/lib/b"))
	files, err := tree.Scan(dir, nil)
	result := &cache.Result{Inputs: cache.Inputs{{Kind: "source", Value: text}}, Output: files.Digest()}
	check(t, err, c.Store(result, dir, files))
	return result
}

func TestDamagedPackIsAMissOrHarmless(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir()}
	result := store(t, c, "content")
	pack, dir := c.PackPath(result.Output), t.TempDir()
	whole, err := os.ReadFile(pack)
	check(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		for _, data := range [][]byte{flipped, whole[:i]} {
			check(t, os.WriteFile(pack, data, 0o644), fsx.EmptyDir(dir))
			_, err := c.Restore(result, dir)
			files, _ := tree.Scan(dir, nil)
			if missed := errors.Is(err, cache.ErrDamaged) && !c.HasStage(result); !missed && (err != nil || files.Digest() != result.Output) {
				t.Fatalf("damage at byte %d gave %v and %v", i, files, err)
			}
		}
	}
}

func TestDamagedResultIsAMiss(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir()}
	result := store(t, c, "content")
	key, whole := result.Inputs.Key(), result.Encode()
	if found := c.Lookup(key); len(found) != 1 || found[0].Output != result.Output {
		t.Fatalf("found %v", found)
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		check(t, os.WriteFile(c.Path(cache.Results, key.String(), result.Name(key)), flipped, 0o644))
		if len(c.Lookup(key)) > 0 {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

func TestPruneEvictsTheLeastRecentlyUsed(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir()}
	var results []*cache.Result
	for i, text := range []string{"one", "two", "six"} {
		result, stored := store(t, c, text), time.Now().Add(time.Duration(i-10)*time.Hour)
		check(t, os.Chtimes(c.PackPath(result.Output), stored, stored))
		results = append(results, result)
	}
	_, err := c.Restore(results[0], t.TempDir())
	theirs := c.Path(cache.Stages, "notes.zst")
	check(t, err, fsx.WriteFile(theirs, []byte("the user's")))
	var total int64
	for _, entry := range c.Entries() {
		total += entry.Size
	}
	evicted, _, err := c.Prune(total - 1)
	if check(t, err); len(evicted) != 1 || evicted[0].Path != c.PackPath(results[1].Output) {
		t.Errorf("evicted %v, want only the second stage", evicted)
	}
	_, _, err = c.Prune(0)
	if check(t, err); len(c.Entries()) > 0 || !fsx.Exists(theirs) {
		t.Errorf("left %v; the user's file exists: %v", c.Entries(), fsx.Exists(theirs))
	}
}

func TestPruneTakesOnlyItsOwnNames(t *testing.T) {
	c, sum, old := cache.Cache{Dir: t.TempDir()}, cache.Key{}.String(), time.Now().Add(-48*time.Hour)
	stays := map[string]bool{
		sum: false, sum + ".folder": false, ".tmp-123": false, ".tmp-" + sum + ".patched": false,
		sum + ".tar.gz": true, sum + "-copy": true, sum + ".zst.bak": true, sum + ".lock": true, ".tmp-notes": true,
	}
	for name := range stays {
		check(t, fsx.WriteFile(c.Path(cache.Memos, name), nil), os.Chtimes(c.Path(cache.Memos, name), old, old))
	}
	_, _, err := c.Prune(0)
	check(t, err)
	for name, want := range stays {
		if got := fsx.Exists(c.Path(cache.Memos, name)); got != want {
			t.Errorf("%s exists: %v, want %v", name, got, want)
		}
	}
}
