package launcher

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A fileView answers many questions about paths with few system calls.
type fileView struct {
	cwd      string
	kinds    map[string]fileKind
	resolved map[string]string
}

type fileKind int8

const (
	missing fileKind = iota
	folder
	plainFile
)

func newFileView(cwd string) *fileView {
	return &fileView{cwd: cwd, kinds: map[string]fileKind{"/": folder}, resolved: map[string]string{}}
}

// absolute returns a clean path for the same file. It follows symbolic links only where ".." comes after one.
func (v *fileView) absolute(path string) string {
	if !filepath.IsAbs(path) {
		path = v.cwd + "/" + path
	}
	at := strings.LastIndex(path+"/", "/../")
	if at < 0 {
		return filepath.Clean(path)
	}
	head := path[:at]
	parent, ok := v.resolved[head]
	if !ok {
		dir := v.absolute(head + "/")
		if info, err := os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if target, err := filepath.EvalSymlinks(dir); err == nil {
				dir = target
			}
		}
		parent = filepath.Dir(dir)
		v.resolved[head] = parent
	}
	return filepath.Join(parent, path[at+3:])
}

func (v *fileView) kind(path string) fileKind {
	kind, ok := v.kinds[path]
	if !ok {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			kind = folder
		} else if err == nil {
			kind = plainFile
		}
		v.kinds[path] = kind
	}
	return kind
}

// firstMissing returns the shortest start of an absolute, clean path that does not exist, or nothing.
func (v *fileView) firstMissing(path string) string {
	for end := 1; end <= len(path); end++ {
		if (end == len(path) || path[end] == '/') && v.kind(path[:end]) == missing {
			return path[:end]
		}
	}
	return ""
}
