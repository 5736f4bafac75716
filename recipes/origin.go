package recipes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxFileBytes bounds a recipe file or a patch.
const maxFileBytes = 8 << 20

// builtinPrefix marks the embedded catalogue's files in messages.
const builtinPrefix = "builtin:"

// An origin is a file on disk or in the embedded catalogue.
type origin struct {
	embedded fs.FS // nil for a file on disk
	path     string
	// readFile, unless nil, stands in for the disk.
	readFile func(path string) ([]byte, error)
}

func (o origin) String() string {
	if o.embedded != nil {
		return builtinPrefix + o.path
	}
	return o.path
}

// sibling returns the file that o calls name.
func (o origin) sibling(name string) origin {
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(o.path), name)
	}
	return origin{o.embedded, name, o.readFile}
}

// absolute resolves a path that is written in o.
func (o origin) absolute(name string) (string, error) {
	if name == "~" || strings.HasPrefix(name, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return name, errors.New("starts with ~, but HOME is not set. Set it, or write the whole path")
		}
		name = filepath.Join(home, name[1:])
	}
	return filepath.Abs(o.sibling(name).path)
}

// identity is the same for every spelling of one file's path.
func (o origin) identity() string {
	if o.embedded == nil {
		path, _ := filepath.Abs(o.path) // A failure shows when the file is read.
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
	}
	return o.String()
}

func (o origin) read() (data []byte, err error) {
	if o.embedded != nil {
		return fs.ReadFile(o.embedded, o.path)
	} else if o.readFile != nil {
		return o.readFile(o.path)
	}
	info, err := os.Stat(o.path)
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file. Name a file")
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB. Split it", maxFileBytes>>20)
	default:
		data, err = os.ReadFile(o.path)
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be read (%w). Check the path", errors.Unwrap(err))
	}
	return data, nil
}
