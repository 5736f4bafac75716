package stage

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/tree"
)

// A Stage is what one recipe installed.
type Stage struct {
	Name  string
	Dir   string
	Files tree.Manifest
}

// A Merged is several stages laid over each other.
type Merged struct {
	Files  tree.Manifest
	Owners map[string]*Stage // by path; of identical files, the first
}

// Merge combines stages. Two may hold the same path only if they agree on its content.
func Merge(stages []*Stage) (*Merged, error) {
	const mostConflicts = 10
	merged := &Merged{Owners: map[string]*Stage{}}
	var conflicts []error
	for _, stage := range stages {
		for _, entry := range stage.Files {
			owner, taken := merged.Owners[entry.Path]
			if !taken {
				merged.Owners[entry.Path] = stage
				merged.Files = append(merged.Files, entry)
			} else if other, _ := owner.Files.Find(entry.Path); other != entry && len(conflicts) < mostConflicts {
				conflicts = append(conflicts, fmt.Errorf("%s and %s both install %s, with different content. Drop it from one with install.exclude",
					owner.Name, stage.Name, entry.Path))
			}
		}
	}
	merged.Files.Sort()
	return merged, errors.Join(conflicts...)
}

// WriteTo turns the folder dir, which holds have, into the merged tree. The
// files are copies, so that an edit to one reaches no stage.
func (m *Merged) WriteTo(dir string, have tree.Manifest) error {
	if have == nil {
		_ = unix.Unlink(dir) // a file or link in the folder's place
	}
	// The user's own build tools must see a changed file as new.
	now := time.Now()
	return tree.SyncAt(func(tree.Entry) time.Time { return now }, dir, have, m.Files, func(entry tree.Entry) string { return m.Owners[entry.Path].Dir + "/" + entry.Path })
}
