package toolchains

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"rockbuild/internal/digest"
)

// A Program is a build tool, such as CMake or Ninja.
type Program struct {
	Path    string
	Version string   // empty if it does not say
	Loads   []string // names of the shared libraries that it needs
	Digest  digest.Digest
}

// Program finds and identifies a program by name or absolute path.
func (f *Finder) Program(name string) (*Program, error) {
	return f.programs.Do(name, func() (*Program, error) {
		path, err := f.LookPath(name)
		if err != nil {
			return nil, err
		}
		path = behindPipWrapper(path)
		program, sum, err := remember(f, []string{"program", path}, func() (Program, []string, error) {
			output, _ := ask(nil, path, "--version")
			return Program{Path: path, Version: versionIn(output), Loads: baseNames(sharedLibraries(nil, path))}, []string{path}, nil
		})
		program.Digest = sum
		return &program, err
	})
}

// behindPipWrapper returns the real program, if path is the Python script that pip installs for cmake or ninja.
// The script is slow, says nothing of the program's content, and may need the user's HOME.
func behindPipWrapper(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if info, statErr := os.Stat(path); err != nil || statErr != nil || info.Size() > 4096 {
		return path
	}
	name := filepath.Base(real)
	if script, _ := os.ReadFile(real); !bytes.Contains(script, []byte("from "+name+" import "+name)) {
		return path
	}
	prefix := filepath.Dir(filepath.Dir(real))
	if programs, _ := fs.Glob(os.DirFS(prefix), "lib/python*/*-packages/"+name+"/data/bin/"+name); len(programs) > 0 {
		return filepath.Join(prefix, programs[len(programs)-1])
	}
	return path
}

// CMake finds the CMake that a toolchain asks for: by name, by path, or by a
// version such as "3.16", which any cmake or cmake-* on PATH may have.
func (f *Finder) CMake(wanted string) (*Program, error) {
	if wanted == "" {
		return f.Program("cmake")
	}
	if strings.Trim(wanted, "0123456789.") != "" {
		return f.Program(wanted)
	}
	for _, dir := range filepath.SplitList(f.Path + ":" + SystemPath) {
		versioned, _ := filepath.Glob(filepath.Join(dir, "cmake-[0-9]*"))
		for _, path := range append(versioned, filepath.Join(dir, "cmake")) {
			if cmake, err := f.Program(path); err == nil && strings.HasPrefix(cmake.Version+".", wanted+".") {
				return cmake, nil
			}
		}
	}
	return nil, &MissingError{fmt.Sprintf("CMake %s", wanted)}
}

func versionIn(text string) string { return regexp.MustCompile(`\d+(\.\d+)+`).FindString(text) }

// sharedLibraries lists the paths of the libraries that programs load. Scripts and static programs have none.
func sharedLibraries(env []string, programs ...string) []string {
	output, _ := ask(env, append([]string{"ldd"}, programs...)...)
	var paths []string
	for line := range strings.Lines(output) {
		if _, rest, ok := strings.Cut(line, " => /"); ok {
			path, _, _ := strings.Cut(rest, " (0x")
			paths = append(paths, "/"+path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func baseNames(paths []string) []string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = filepath.Base(path)
	}
	return names
}
