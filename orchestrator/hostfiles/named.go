package hostfiles

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Expand adds to some paths the files that their patterns match and their
// folders hold, so that a record covers the content of those and not only their names.
func Expand(paths []string) (all []string) {
	for _, pattern := range paths {
		all = append(all, pattern)
		matches, _ := filepath.Glob(pattern)
		for _, root := range matches {
			all = append(all, root)
			_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					name += "/*"
				}
				all = append(all, filepath.Join(root, name))
				return nil
			})
		}
	}
	return all
}

var (
	executeProcess = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?im)^[ \t]*execute_process\s*\([^)]*`) })
	literalCommand = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\bCOMMAND\s+"?([\w/][\w./+-]*)(?:["\s]|$)`) })
)

// ExecutedBy lists the programs that a CMake script gives to execute_process by a
// bare name or an absolute path, also in branches that are not taken. CMake keeps no trace of them.
func ExecutedBy(script string) (programs []string) {
	text, _ := os.ReadFile(script)
	if !strings.Contains(strings.ToLower(string(text)), "execute_process") {
		return nil
	}
	for _, call := range executeProcess().FindAll(text, -1) {
		for _, match := range literalCommand().FindAllSubmatch(call, -1) {
			if name := string(match[1]); filepath.IsAbs(name) || !strings.Contains(name, "/") {
				programs = append(programs, name)
			}
		}
	}
	return programs
}
