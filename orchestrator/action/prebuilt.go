package action

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/stage/cache"
)

// identifyPrebuilt keys an installed tree by the content of the files that the recipe selects.
func identifyPrebuilt(a *Action, store cache.Cache) error {
	prebuilt := a.Node.Prebuilt
	memo := store.Path(cache.Memos, digest.OfStrings(append([]string{prebuilt.Path}, prebuilt.Only...)...).String())
	files, err := tree.ScanWithIndex(prebuilt.Path, memo, func(name string, isDir bool) bool {
		return len(prebuilt.Only) > 0 && !tree.Matches(prebuilt.Only, name) &&
			(!isDir || !slices.ContainsFunc(prebuilt.Only, func(glob string) bool { return leadsTo(name, glob) }))
	})
	if err != nil {
		return fmt.Errorf("%s: the prebuilt tree of %s: %w", a.Node.At, a.Node.Name, err)
	}
	// A folder that the scan only passed through says nothing about the selection.
	needed := map[string]bool{}
	for _, entry := range slices.Backward(files) {
		if entry.Kind != tree.Dir || needed[entry.Path] {
			needed[entry.Path], needed[path.Dir(entry.Path)] = true, true
		}
	}
	if a.SourceFiles = slices.DeleteFunc(files, func(e tree.Entry) bool { return !needed[e.Path] }); len(a.SourceFiles) == 0 {
		return fmt.Errorf("%s: %s takes no file from %s. Install it there, or correct the path", a.Node.At, a.Node.Name, prebuilt.Path)
	}
	a.OwnInputs = cache.Inputs{{Name: PrebuiltInput, Value: "yes"}, {Kind: Source, Value: a.SourceFiles.Digest().String()}}
	a.Origin = prebuilt.Path
	return nil
}

// leadsTo reports whether something below the folder dir could match glob.
func leadsTo(dir, glob string) bool {
	parts := strings.Split(glob, "/")
	depth := min(strings.Count(dir, "/")+1, len(parts))
	if anywhere := slices.Index(parts[:depth], "**"); anywhere >= 0 {
		depth = anywhere + 1
	}
	return doublestar.MatchUnvalidated(strings.Join(parts[:depth], "/"), dir)
}

// CopyPrebuilt writes the selected files into the empty folder dir.
func CopyPrebuilt(a *Action, dir string) (tree.Manifest, error) {
	return a.SourceFiles, tree.Sync(dir, nil, a.SourceFiles, func(e tree.Entry) string { return a.Node.Prebuilt.Path + "/" + e.Path })
}
