package local

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/layout"
)

// A mirror is one folder with links to the libraries of many stages. The loader and the linker look in
// every folder of their search paths for every library, and under observation each look costs a stop.
type mirror struct {
	dir      string
	mirrored []string          // the folders that it stands for
	links    map[string]string // their targets, by name
	// libraryPath is the LD_LIBRARY_PATH of the steps.
	libraryPath string
}

// mirrorOf leaves out a stage that would replace one of the reserved libraries, or whose libraries may look for files beside themselves.
func mirrorOf(a *action.Action, visible []*action.Action, reserved []string) mirror {
	const fewestStages = 3
	m := mirror{dir: a.Dir.State("lib"), links: map[string]string{}}
	var others []*action.Action
	taken, stages := map[string]bool{}, 0
	for _, dep := range visible {
		stage := dep.Layout()
		isMirrored := stage.IsPlain && len(stage.Linkable) > 0 &&
			!slices.ContainsFunc(reserved, func(name string) bool { return stage.Shared[name] != "" })
		for _, library := range stage.Linkable {
			if name := filepath.Base(library); !taken[name] && isMirrored {
				m.links[name], _ = filepath.Rel(m.dir, library)
			}
			taken[filepath.Base(library)] = true
		}
		if isMirrored {
			m.mirrored, stages = append(m.mirrored, stage.Library...), stages+1
		} else {
			others = append(others, dep)
		}
	}
	if stages < fewestStages {
		return mirror{dir: m.dir, libraryPath: action.LibraryPath(visible, reserved)}
	}
	m.libraryPath = joinPaths(m.dir, action.LibraryPath(others, reserved))
	return m
}

func (m mirror) write() error {
	if len(m.links) == 0 {
		return fsx.RemoveAll(m.dir)
	}
	err := fsx.EmptyDir(m.dir)
	for name, target := range m.links {
		err = errors.Join(err, os.Symlink(target, m.dir+"/"+name))
	}
	return err
}

// toolLibraries names the shared libraries that the host's build tools load.
func toolLibraries(a *action.Action, dir layout.Dir) (names []string) {
	for _, tool := range a.Tools {
		names = append(names, tool.Loads...)
	}
	for _, compiler := range a.Toolchain.Compilers() {
		if !fsx.Within(compiler.Path, string(dir)) {
			names = append(names, compiler.Loads...)
		}
	}
	return names
}
