// Package cache keeps stages by content, and for each key the results that it
// has given. Every file appears by rename and is checked when read, so any
// number of runs can share a cache, and damage is only a miss.
package cache

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// A Cache is a folder, which also holds the sections that other packages fill.
type Cache struct {
	Dir   string
	lease *lease // nil unless it comes from Open
}

// The sections of a cache folder.
const (
	Stages     = "stages"
	Results    = "results"
	Sources    = "sources"
	Compiles   = "compiles" // device code and probe results
	Ccache     = "ccache"
	Toolchains = "toolchains"
	Memos      = "memos"
	Jobs       = "jobs" // what Slurm workers are given, and what they answer
)

// Create makes the folder, and marks it so that no source tree takes it in. A cache that cannot be written is only read.
func (c Cache) Create() { _ = os.MkdirAll(c.Path(fsx.OwnerMark), 0o777) }

// Path returns the place of a section, or of something in it.
func (c Cache) Path(section string, names ...string) string {
	return filepath.Join(c.Dir, section, filepath.Join(names...))
}

// PackPath is where the stage with some digest is kept. It holds that stage.
func (c Cache) PackPath(output digest.Digest) string {
	path := c.Path(Stages, output.String()+".zst")
	c.Hold(path)
	return path
}

// HasStage reports whether a result's stage is here. It may have been evicted, or never downloaded.
func (c Cache) HasStage(result *Result) bool { return c.StageSize(result) > 0 }

// StageSize is the space that a result's stage takes here.
func (c Cache) StageSize(result *Result) int64 {
	if info, err := os.Stat(c.PackPath(result.Output)); err == nil {
		return info.Size()
	}
	return 0
}

// Lookup returns the results of a key.
func (c Cache) Lookup(key Key) (results []*Result) {
	dir := c.Path(Results, key.String())
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		result, err := DecodeResult(data)
		if err == nil && slices.Contains(result.Keys(), key) {
			results = append(results, result)
		}
	}
	return results
}

// Store keeps a result, whose stage is the folder dir. The stage goes first, so no record lacks it.
func (c Cache) Store(result *Result, dir string, files tree.Manifest) error {
	if err := c.StoreTree(files, func(entry tree.Entry) string { return dir + "/" + entry.Path }); err != nil {
		return err
	}
	return c.Record(result)
}

// StoreTree keeps a tree under its digest, reading each file from the path that origin gives.
func (c Cache) StoreTree(files tree.Manifest, origin func(tree.Entry) string) error {
	pack := c.PackPath(files.Digest())
	if info, err := os.Stat(pack); err == nil && info.Size() > 0 && touch(pack) == nil {
		return nil
	}
	return fsx.Write(pack, func(w io.Writer) error { return writePack(w, files, origin) })
}

// Record keeps a result whose stage is here already.
func (c Cache) Record(result *Result) error {
	data := result.Encode()
	for _, key := range result.Keys() {
		dir := c.Path(Results, key.String())
		c.Hold(dir)
		if err := fsx.WriteFile(filepath.Join(dir, result.Name(key)), data); err != nil {
			return err
		}
	}
	return nil
}

// Restore writes a result's stage into the empty folder dir. If that stage is damaged or gone, the error is ErrDamaged.
func (c Cache) Restore(result *Result, dir string) (tree.Manifest, error) {
	_ = touch(c.Path(Results, result.Inputs.Key().String()))
	return c.RestoreTree(result.Output, dir)
}

// RestoreTree is Restore for any tree that was stored.
func (c Cache) RestoreTree(sum digest.Digest, dir string) (tree.Manifest, error) {
	path := c.PackPath(sum)
	pack, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, ErrDamaged
	} else if err != nil {
		return nil, err
	}
	defer pack.Close()
	files, err := unpack(pack, sum, dir)
	if errors.Is(err, ErrDamaged) {
		_ = os.Remove(path)
	}
	_ = touch(path)
	return files, err
}

// touch marks something as used now, for eviction.
func touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}
