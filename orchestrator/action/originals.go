package action

import (
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
)

// Originals finds, by content, the file of the source in root that each installed file is a copy of.
// That needs no record of the install, so it holds for a stage from any cache.
func Originals(installed, source tree.Manifest, root string) map[string]string {
	holders := map[digest.Digest][]string{}
	for _, entry := range source {
		if entry.Kind.HasContent() {
			holders[entry.Digest] = append(holders[entry.Digest], entry.Path)
		}
	}
	originals := map[string]string{}
	for _, entry := range installed {
		candidates := holders[entry.Digest]
		if len(candidates) == 0 || !entry.Kind.HasContent() || entry.Size == 0 {
			continue
		}
		best := slices.MaxFunc(candidates, func(a, b string) int { return sharedEnd(a, entry.Path) - sharedEnd(b, entry.Path) })
		originals[entry.Path] = root + "/" + best
	}
	return originals
}

// sharedEnd is the length of the longest suffix of both.
func sharedEnd(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[len(a)-1-length] == b[len(b)-1-length] {
		length++
	}
	return length
}
