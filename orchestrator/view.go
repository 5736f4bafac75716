package orchestrator

import (
	"maps"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/stage"
)

// A stageLayout is what dependents need to know about a finished stage.
type stageLayout struct {
	// Absolute folders.
	include, library, program, pkgConfig []string
	// shared maps the name of each shared library to its folder within the stage.
	shared map[string]string
	// names covers which files there are, and text the content of all but the libraries.
	names, text digest.Digest
}

func layoutOf(dir string, files tree.Manifest) *stageLayout {
	existing := func(names ...string) (dirs []string) {
		for _, name := range names {
			if _, ok := files.Find(name); ok && !slices.Contains(dirs, dir+"/"+name) {
				dirs = append(dirs, dir+"/"+name)
			}
		}
		return dirs
	}
	l := &stageLayout{shared: stage.SharedLibraries(files), names: files.Names()}
	libraryDirs := []string{"lib", "lib64", "lib32"}
	for _, entry := range files {
		if name, ok := strings.CutPrefix(entry.Path, "lib/"); ok && strings.HasSuffix(name, "-linux-gnu") && !strings.Contains(name, "/") {
			libraryDirs = append(libraryDirs, entry.Path)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(l.shared))) {
		// Deeper folders hold plug-ins, unless they are a lib of their own, such as lib/llvm/lib.
		if base := path.Base(name); base == "lib" || strings.HasSuffix(base, "-linux-gnu") {
			libraryDirs = append(libraryDirs, name)
		}
	}
	l.include, l.program, l.library = existing("include"), existing("bin"), existing(libraryDirs...)
	for _, name := range append(libraryDirs, "share") {
		l.pkgConfig = append(l.pkgConfig, existing(name+"/pkgconfig")...)
	}
	l.pkgConfig = slices.Compact(l.pkgConfig)
	l.text = slices.DeleteFunc(slices.Clone(files), func(e tree.Entry) bool {
		_, isShared := l.shared[path.Base(e.Path)]
		return isShared || strings.HasSuffix(e.Path, ".a")
	}).Digest()
	return l
}

// dependencies describes the stages that a task sees.
func (t *task) dependencies(visible []*task) []buildsys.Dependency {
	declared := map[*task]bool{}
	for _, dep := range slices.Concat(t.deps, t.needsAtRunTime()) {
		declared[dep] = true
	}
	deps := make([]buildsys.Dependency, len(visible))
	for i, dep := range visible {
		deps[i] = buildsys.Dependency{
			Node: dep.node, Stage: dep.dir.stage(), Files: dep.files, Declared: declared[dep],
			IncludeDirs: dep.layout().include, LibraryDirs: dep.layout().library,
		}
	}
	return deps
}

// foldersOf lists one kind of folder over several stages.
func foldersOf(tasks []*task, kind func(*stageLayout) []string) (dirs []string) {
	for _, t := range tasks {
		dirs = append(dirs, kind(t.layout())...)
	}
	return dirs
}

// libraryPath is the LD_LIBRARY_PATH by which programs find the libraries of
// other stages during a build, with no merged tree. It leaves out a stage that
// would replace one of the reserved libraries: CMake must not load a
// dependency's zlib, which may be built for a sanitizer.
func libraryPath(tasks []*task, reserved []string) string {
	return strings.Join(foldersOf(tasks, func(l *stageLayout) []string {
		if len(l.shared) == 0 || slices.ContainsFunc(reserved, func(name string) bool { return l.shared[name] != "" }) {
			return nil
		}
		return l.library
	}), ":")
}

// runtimeLibraries maps each shared library of a task's runtime dependencies to its folder in the dist.
func (t *task) runtimeLibraries() map[string]string {
	libraries := map[string]string{}
	for _, dep := range slices.Backward(t.needsAtRunTime()) {
		maps.Copy(libraries, dep.layout().shared)
	}
	return libraries
}
