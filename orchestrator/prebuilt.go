package orchestrator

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

// surveyPrebuilt keys an installed tree by the content of the files that the recipe selects.
func (r *run) surveyPrebuilt(t *task) error {
	prebuilt := t.node.Prebuilt
	memo := r.machine.Cache.Path(cache.Memos, digest.OfStrings(append([]string{prebuilt.Path}, prebuilt.Only...)...).String())
	files, err := tree.ScanWithIndex(prebuilt.Path, memo, func(name string, isDir bool) bool {
		return len(prebuilt.Only) > 0 && !tree.Matches(prebuilt.Only, name) &&
			(!isDir || !slices.ContainsFunc(prebuilt.Only, func(glob string) bool { return leadsTo(name, glob) }))
	})
	if err != nil {
		return fmt.Errorf("%s: the prebuilt tree of %s: %w", t.node.At, t.node.Name, err)
	}
	// A folder that the scan only passed through says nothing about the selection.
	needed := map[string]bool{}
	for _, entry := range slices.Backward(files) {
		if entry.Kind != tree.Dir || needed[entry.Path] {
			needed[entry.Path], needed[path.Dir(entry.Path)] = true, true
		}
	}
	if t.sourceFiles = slices.DeleteFunc(files, func(e tree.Entry) bool { return !needed[e.Path] }); len(t.sourceFiles) == 0 {
		return fmt.Errorf("%s: %s takes no file from %s. Install it there, or correct the path", t.node.At, t.node.Name, prebuilt.Path)
	}
	t.ownInputs = cache.Inputs{inputSource: t.sourceFiles.Digest().String(), "prebuilt": "yes"}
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

// copyPrebuilt writes the selected files into the empty folder dir.
func (t *task) copyPrebuilt(dir string) (tree.Manifest, error) {
	return t.sourceFiles, tree.Sync(dir, nil, t.sourceFiles, func(e tree.Entry) string { return t.node.Prebuilt.Path + "/" + e.Path })
}
