// Package tree describes a folder by its content, and makes one folder equal to another.
package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/digest"
)

// A Kind is all that is kept of a file's mode, so that umask and owner never matter.
type Kind byte

// The kinds of entry.
const (
	Dir        Kind = 'd'
	File       Kind = 'f'
	Executable Kind = 'x'
	Symlink    Kind = 'l'
)

// HasContent reports whether entries of this kind are regular files.
func (k Kind) HasContent() bool { return k == File || k == Executable }

// Mode is the permission that entries of this kind are written with.
func (k Kind) Mode() fs.FileMode {
	if k == File {
		return 0o644
	}
	return 0o755
}

// An Entry is one name in a tree. Two entries are equal exactly if their content is.
type Entry struct {
	Path   string // relative to the root
	Kind   Kind
	Size   int64         // of a regular file
	Digest digest.Digest // of a regular file
	Target string        // of a symbolic link
}

// A Manifest lists everything below a root, folders included, sorted by path.
type Manifest []Entry

// Sort puts entries in a manifest's order, in which a folder precedes its content.
func (m Manifest) Sort() {
	slices.SortFunc(m, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// Index returns where the entry at a path is, or would be.
func (m Manifest) Index(path string) (int, bool) {
	return slices.BinarySearchFunc(m, path, func(e Entry, path string) int { return strings.Compare(e.Path, path) })
}

// Find returns the entry at a path.
func (m Manifest) Find(path string) (Entry, bool) {
	i, ok := m.Index(path)
	if !ok {
		return Entry{}, false
	}
	return m[i], true
}

// Size is the total size of the regular files.
func (m Manifest) Size() (size int64) {
	for _, entry := range m {
		size += entry.Size
	}
	return size
}

// Digest identifies the tree: it is the digest of Encode's result.
func (m Manifest) Digest() digest.Digest {
	hash, data := sha256.New(), []byte(manifestHeader)
	hash.Write(data)
	for _, entry := range m {
		data = entry.appendTo(data[:0])
		hash.Write(data)
	}
	return digest.Digest(hash.Sum(nil))
}

const manifestHeader = "rockbuild tree 1\n"

// Encode returns the stored form: a header, then for each entry its kind and
// path, and its size and digest or its target, each of the two ending in NUL.
func (m Manifest) Encode() []byte {
	data := append(make([]byte, 0, 128*len(m)), manifestHeader...)
	for _, entry := range m {
		data = entry.appendTo(data)
	}
	return data
}

func (e Entry) appendTo(data []byte) []byte {
	data = append(append(append(data, byte(e.Kind)), e.Path...), 0)
	if e.Kind.HasContent() {
		data = strconv.AppendInt(hex.AppendEncode(data, e.Digest[:]), e.Size, 10)
	}
	return append(append(data, e.Target...), 0)
}

// Decode reads what Encode wrote. Writing the result cannot leave the root,
// wherever the bytes came from: each entry's parent is a folder of the manifest.
func Decode(data []byte) (Manifest, error) {
	rest, ok := strings.CutPrefix(string(data), manifestHeader)
	if !ok {
		return nil, errors.New("not a manifest of this version")
	}
	var m Manifest
	for rest != "" {
		var head, detail string
		head, rest, _ = strings.Cut(rest, "\x00")
		if detail, rest, ok = strings.Cut(rest, "\x00"); !ok || head == "" {
			return nil, errors.New("manifest is cut short")
		}
		entry, ok := decodeEntry(Kind(head[0]), head[1:], detail)
		if !ok || !m.canAppend(entry.Path) {
			return nil, fmt.Errorf("manifest has a bad entry for %q", head[1:])
		}
		m = append(m, entry)
	}
	return m, nil
}

func decodeEntry(kind Kind, path, detail string) (Entry, bool) {
	const digits = 2 * len(digest.Digest{})
	switch {
	case kind == Dir:
		return Entry{Path: path, Kind: kind}, detail == ""
	case kind == Symlink:
		return Entry{Path: path, Kind: kind, Target: detail}, detail != ""
	case kind.HasContent() && len(detail) > digits:
		sum, digestErr := digest.Parse(detail[:digits])
		size, sizeErr := strconv.ParseUint(detail[digits:], 10, 63)
		return Entry{Path: path, Kind: kind, Size: int64(size), Digest: sum}, digestErr == nil && sizeErr == nil
	}
	return Entry{}, false
}

func (m Manifest) canAppend(name string) bool {
	if !filepath.IsLocal(name) || name == "." || path.Clean(name) != name || len(m) > 0 && m[len(m)-1].Path >= name {
		return false
	}
	parent, _ := m.Find(path.Dir(name))
	return parent.Kind == Dir || path.Dir(name) == "."
}

// A Change is one difference between two manifests. The side that lacks the path has Kind 0.
type Change struct{ Old, New Entry }

// Path is the path that changed.
func (c Change) Path() string { return max(c.Old.Path, c.New.Path) }

// Verb is "added", "deleted" or "changed".
func (c Change) Verb() string {
	switch {
	case c.Old.Kind == 0:
		return "added"
	case c.New.Kind == 0:
		return "deleted"
	}
	return "changed"
}

// Diff lists what differs between two manifests, in order of path.
func Diff(before, after Manifest) []Change {
	var changes []Change
	for len(before) > 0 || len(after) > 0 {
		var change Change
		inBefore := len(after) == 0 || len(before) > 0 && before[0].Path <= after[0].Path
		inAfter := len(before) == 0 || len(after) > 0 && after[0].Path <= before[0].Path
		if inBefore {
			change.Old, before = before[0], before[1:]
		}
		if inAfter {
			change.New, after = after[0], after[1:]
		}
		if change.Old != change.New {
			changes = append(changes, change)
		}
	}
	return changes
}
