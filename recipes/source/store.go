// Package source gets, identifies and patches the files that a node is built from.
package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/once"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// A Store serves the sources of one run, and does the work for equal sources
// once. It is safe for concurrent use, and several processes may share its folders.
type Store struct {
	// Dir holds the cache. Each child of its folders archives, trees and git
	// can be deleted on its own, and its mtime says when it was last used.
	Dir      string
	MemoDir  string         // holds what is remembered about local folders
	Offline  bool           // use only the cache and local files
	Progress func(Progress) // called concurrently; may be nil
	// Hold keeps an entry of Dir from being deleted during the run. It may be nil.
	Hold func(path string)

	// By source. Identify and Open agree because they share locals.
	locals    once.Map[digest.Digest, local]
	opened    once.Map[openKey, Tree]
	forgotten sync.Map

	// By path or address: the parts that different sources have in common.
	folders   once.Map[string, tree.Manifest]
	rules     once.Map[string, *ignoreRules]
	cached    once.Map[string, tree.Manifest]
	downloads once.Map[string, string]
	apt       once.Map[aptQuery, aptIndex]

	// Zero means the default. Tests change them.
	stallTime, retryDelay time.Duration
	keyring               string
}

// Progress reports on a download. The last report has Finished set, also after a failure.
type Progress struct {
	Name        string
	Done, Total int64 // bytes; Total is 0 if unknown
	Finished    bool
}

// An Identity is a source's part of a node's key.
type Identity struct {
	Inputs map[string]string // hold no absolute path
	Files  tree.Manifest     // only for a local folder, where Inputs["source"] is its digest
	// Origin is the folder that Files are named from, and Places are the real paths of all that they come from.
	Origin string
	Places []string
	// Links are the paths of the symbolic links there, broken ones too.
	Links []string
}

// A Tree is a source that is ready to be copied. Its files must not be written to.
type Tree struct {
	Root   string
	Files  tree.Manifest // the project's folder and the further ones that it reads, patched
	Subdir string        // the project's folder within Root; empty for Root itself
	Origin string        // the user's own folder that corresponds to Root; empty for archives and git
	// Inputs identify Files. They differ from an earlier Identify's only if someone called Forget in between.
	Inputs map[string]string

	patchedRoot string
	patched     tree.Manifest // the files that lie in patchedRoot
}

// Path says where to copy an entry of Files from.
func (t Tree) Path(entry tree.Entry) string {
	if _, ok := t.patched.Find(entry.Path); ok {
		return t.patchedRoot + "/" + entry.Path
	}
	return t.Root + "/" + entry.Path
}

// Identify returns what a node's key needs to know of src. It never downloads.
func (s *Store) Identify(ctx context.Context, src recipes.Source) (Identity, error) {
	src, err := normalize(src)
	if err != nil {
		return Identity{}, err
	}
	found, err := s.local(ctx, src)
	if err != nil {
		return Identity{}, err
	}
	return Identity{inputsOf(src, found), found.files, found.root, found.places, found.links}, nil
}

func inputsOf(src recipes.Source, found local) map[string]string {
	inputs := map[string]string{"source": found.sum.String()}
	if !src.Git.IsZero() {
		inputs["source"] = src.Rev
	}
	if found.isFolder() {
		src.Subdir, src.Folders, src.Patches = found.subdir, nil, found.patches
	}
	if src.Subdir != "" {
		inputs["source subdir"] = src.Subdir
	}
	if len(src.Folders) > 0 {
		inputs["source folders"] = fmt.Sprintf("%q", src.Folders)
	}
	if len(src.LFSPointers) > 0 {
		inputs["allowed LFS pointers"] = fmt.Sprintf("%q", src.LFSPointers)
	}
	for i, patch := range src.Patches {
		inputs[fmt.Sprintf("patch %d %s", i+1, path.Base(patch.Name))] = digest.Of(patch.Text).String()
	}
	return inputs
}

// Fetch makes src available without a network.
func (s *Store) Fetch(ctx context.Context, src recipes.Source) error {
	src, err := normalize(src)
	switch {
	case err != nil:
	case src.Path != "":
		_, err = s.local(ctx, src)
	case s.present(s.entryDir(src)):
	case !src.Git.IsZero():
		_, err = s.checkout(ctx, src)
	default:
		_, err = s.archive(ctx, src)
	}
	return err
}

// Open fetches, unpacks and patches src, as far as that is not done yet. For
// a local source it can meet tree.ErrChanged itself, and returns that.
func (s *Store) Open(ctx context.Context, src recipes.Source) (Tree, error) {
	src, err := normalize(src)
	if err != nil {
		return Tree{}, err
	}
	found, err := s.local(ctx, src)
	if err != nil {
		return Tree{}, err
	}
	open := func() (opened Tree, err error) {
		if found.isFolder() {
			opened, err = s.patch(ctx, src, found.patches, Tree{Root: found.root, Files: found.files, Subdir: found.subdir, Origin: found.root})
		} else {
			opened, err = s.openCached(ctx, src, found.sum)
		}
		if err != nil {
			return Tree{}, err
		}
		return opened, refuseLFSPointers(opened, src)
	}
	key := openKey{keyOf(src), found.sum}
	opened, err := s.opened.DoContext(ctx, key, open)
	if errors.Is(err, tree.ErrChanged) && src.Path == "" {
		s.Forget(src)
		opened, err = s.opened.DoContext(ctx, key, open)
	}
	opened.Inputs = inputsOf(src, found)
	return opened, err
}

type openKey struct{ source, content digest.Digest }

// openCached is Open for a commit, or for the archive whose digest is sum.
func (s *Store) openCached(ctx context.Context, src recipes.Source, sum digest.Digest) (whole Tree, err error) {
	if !src.Git.IsZero() {
		whole, err = s.checkout(ctx, src)
	} else {
		whole, err = s.unpacked(ctx, src, sum)
	}
	if err == nil {
		whole, err = s.patch(ctx, src, src.Patches, whole)
	}
	if err != nil {
		return Tree{}, err
	}
	return narrow(whole, src)
}

// Forget is for a source whose files turned out to differ from its Tree. The
// next call scans it again, or checks its copy in the cache and replaces a damaged one.
func (s *Store) Forget(src recipes.Source) {
	src, _ = normalize(src)
	s.forgotten.Store(keyOf(src), true)
	s.folders.Clear()
	s.rules.Clear()
	s.cached.Clear()
	s.downloads.Clear()
	s.locals.Forget(keyOf(src))
	s.opened.Clear()
}

func (s *Store) report(progress Progress) {
	if s.Progress != nil {
		s.Progress(progress)
	}
}

// normalize gives equal selections one spelling, in which no folder lies within another.
func normalize(src recipes.Source) (recipes.Source, error) {
	names := append([]string{src.Subdir}, src.Folders...)
	for i, name := range names {
		if names[i] = path.Clean(name); !filepath.IsLocal(names[i]) {
			return src, fmt.Errorf("source of %s: the folder %q is outside it. Name folders relative to the source's root", src.Owner, name)
		}
	}
	src.Rev, src.Subdir, src.Folders = strings.ToLower(src.Rev), undot(names[0]), nil
	for _, name := range slices.Sorted(slices.Values(names[1:])) {
		if !within(name, names[0]) && !withinAny(name, src.Folders) {
			src.Folders = append(src.Folders, name)
		}
	}
	return src, nil
}

// keyOf is equal for sources that differ only in who declares them.
func keyOf(src recipes.Source) digest.Digest {
	return digest.OfStrings(src.Path, fmt.Sprint(src.Overridden), digestOfAddresses(src.URLs).String(), src.SHA256.String(),
		src.Git.Reveal(), src.Rev, src.Subdir, digest.OfStrings(src.LFSPointers...).String(), digest.OfStrings(src.Folders...).String(), seriesDigest(src.Patches).String())
}
