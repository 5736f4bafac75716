package source

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"sync"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// Git LFS's specification fixes the form of a pointer, and its largest size.
const smallestPointer, largestPointer = 100, 1024

var lfsPointer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*$`)
})

// refuseLFSPointers fails for a source that holds Git LFS pointers in place of their data. A build would install or embed them without a word.
func refuseLFSPointers(opened Tree, src recipes.Source) error {
	rules := lfsRules{inCheckout: opened.Origin != "", root: opened.Root, known: map[string]bool{}}
	var pointers []string
	for _, entry := range opened.Files {
		if entry.Size < smallestPointer || entry.Size > largestPointer || !rules.reach(filepath.Join(opened.Root, path.Dir(entry.Path))) {
			continue
		}
		if data, _ := os.ReadFile(opened.Path(entry)); !tree.Matches(src.LFSPointers, entry.Path) && lfsPointer().Match(data) {
			pointers = append(pointers, entry.Path)
		}
	}
	if len(pointers) == 0 {
		return nil
	}
	others, remedy := "", fmt.Sprintf("Clone it with git-lfs installed, and build with --source %s=FOLDER", src.Owner)
	if len(pointers) > 1 {
		others = fmt.Sprintf(" (and so do %d more files)", len(pointers)-1)
	}
	if rules.inCheckout {
		remedy = "Run `git lfs pull` in " + opened.Origin
	}
	return fmt.Errorf("in the source of %s, %s holds a Git LFS pointer in place of its data%s. %s. "+
		"If the build does not need the data, list the files in source.lfs_pointers", src.Owner, pointers[0], others, remedy)
}

// lfsRules knows in which folders a .gitattributes file hands files to Git LFS.
type lfsRules struct {
	root       string
	inCheckout bool // the repository's top may be above root
	known      map[string]bool
}

func (r lfsRules) reach(dir string) bool {
	reached, known := r.known[dir]
	if !known {
		attributes, _ := os.ReadFile(dir + "/.gitattributes")
		isTop := dir == filepath.Dir(dir) || !r.inCheckout && dir == filepath.Clean(r.root) || r.inCheckout && fsx.Exists(dir+"/.git")
		reached = bytes.Contains(attributes, []byte("filter=lfs")) || !isTop && r.reach(filepath.Dir(dir))
		r.known[dir] = reached
	}
	return reached
}
