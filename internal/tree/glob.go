package tree

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Matches reports whether a glob matches the path, or a folder above it.
func Matches(globs []string, path string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(strings.TrimSuffix(glob, "/")+"/**", path)
	})
}

// IsSharedLibrary goes by a file's name.
func IsSharedLibrary(name string) bool {
	return strings.HasSuffix(name, ".so") || strings.Contains(name[strings.LastIndexByte(name, '/')+1:], ".so.")
}
