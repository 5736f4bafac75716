package action

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/recipes"
	"rockbuild/stage"
)

// A Layout is what dependents need to know about a finished stage.
type Layout struct {
	// Absolute folders.
	Include, Library, Program, PkgConfig []string
	// Shared maps the name of each shared library to its folder within the stage.
	Shared map[string]string
	// Linkable lists the libraries that lie directly in the Library folders, by absolute path.
	Linkable []string
	// IsPlain is set if the stage has no data that a library could look for beside itself.
	IsPlain bool
	// shape covers all that rockbuild takes from the stage to set up a dependent's steps.
	shape digest.Digest
}

// LayoutOf describes the stage or dist in dir.
func LayoutOf(dir string, files tree.Manifest) *Layout {
	existing := func(names ...string) (dirs []string) {
		for _, name := range names {
			if _, ok := files.Find(name); ok && !slices.Contains(dirs, dir+"/"+name) {
				dirs = append(dirs, dir+"/"+name)
			}
		}
		return dirs
	}
	l := &Layout{Shared: stage.SharedLibraries(files), IsPlain: true}
	libraryDirs := []string{"lib", "lib64", "lib32"}
	for _, entry := range files {
		if name, ok := strings.CutPrefix(entry.Path, "lib/"); ok && strings.HasSuffix(name, "-linux-gnu") && !strings.Contains(name, "/") {
			libraryDirs = append(libraryDirs, entry.Path)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(l.Shared))) {
		// Deeper folders hold plug-ins, unless they are a lib of their own, such as lib/llvm/lib.
		if base := path.Base(name); base == "lib" || strings.HasSuffix(base, "-linux-gnu") {
			libraryDirs = append(libraryDirs, name)
		}
	}
	l.Include, l.Program, l.Library = existing("include"), existing("bin"), existing(libraryDirs...)
	for _, name := range append(libraryDirs, "share") {
		l.PkgConfig = append(l.PkgConfig, existing(name+"/pkgconfig")...)
	}
	l.PkgConfig = slices.Compact(l.PkgConfig)
	var shape []string
	for _, entry := range files {
		folder, name := path.Split(entry.Path)
		isLibrary := entry.Kind != tree.Dir && (tree.IsSharedLibrary(name) || path.Ext(name) == ".a")
		switch top, _, _ := strings.Cut(entry.Path, "/"); {
		case isLibrary && slices.Contains(l.Library, path.Clean(dir+"/"+folder)):
			l.Linkable = append(l.Linkable, dir+"/"+entry.Path)
		case entry.Kind != tree.Dir && top != "include" && top != "bin" && path.Ext(name) != ".cmake" && path.Ext(name) != ".pc" &&
			!tree.Matches([]string{"share/{doc,man,info,licenses}"}, entry.Path):
			l.IsPlain = false
		}
		if isLibrary || buildsys.ShapesSteps(entry) {
			shape = append(shape, entry.Path)
		}
	}
	for _, folder := range slices.Concat(l.Include, l.Program, l.Library, l.PkgConfig) {
		shape = append(shape, folder[len(dir):])
	}
	l.shape = digest.OfStrings(append(shape, strconv.FormatBool(l.IsPlain))...)
	return l
}

// Dependencies describes the stages that an action sees.
func Dependencies(a *Action, visible []*Action) []buildsys.Dependency {
	declared := map[*Action]bool{}
	for _, dep := range slices.Concat(a.Deps, a.NeedsAtRunTime()) {
		declared[dep] = true
	}
	deps := make([]buildsys.Dependency, len(visible))
	for i, dep := range visible {
		deps[i] = buildsys.Dependency{
			Node: dep.Node, Stage: dep.Dir.Stage(), Files: dep.Stage, Declared: declared[dep],
			IncludeDirs: dep.Layout().Include, LibraryDirs: dep.Layout().Library,
		}
	}
	return deps
}

// FoldersOf lists one kind of folder over several stages.
func FoldersOf(actions []*Action, kind func(*Layout) []string) (dirs []string) {
	for _, a := range actions {
		dirs = append(dirs, kind(a.Layout())...)
	}
	return dirs
}

// LibraryPath is the LD_LIBRARY_PATH by which programs find the libraries of
// other stages during a build, with no merged tree. It leaves out a stage that
// would replace one of the reserved libraries: CMake must not load a
// dependency's zlib, which may be built for a sanitizer.
func LibraryPath(actions []*Action, reserved []string) string {
	return strings.Join(FoldersOf(actions, func(l *Layout) []string {
		if len(l.Shared) == 0 || slices.ContainsFunc(reserved, func(name string) bool { return l.Shared[name] != "" }) {
			return nil
		}
		return l.Library
	}), ":")
}

// RuntimeLibraries maps each shared library of an action's runtime dependencies to its folder in the dist.
func RuntimeLibraries(a *Action) map[string]string {
	libraries := map[string]string{}
	for _, dep := range slices.Backward(a.NeedsAtRunTime()) {
		maps.Copy(libraries, dep.Layout().Shared)
	}
	return libraries
}

// Mount returns the files that a node's steps start with, by their paths in its
// folder, and the function that gives for one of them its entry in the source.
func Mount(node *recipes.Node, files tree.Manifest, subdir string) (tree.Manifest, func(tree.Entry) tree.Entry) {
	mounted := tree.Manifest{{Path: "build", Kind: tree.Dir}, {Path: "src", Kind: tree.Dir}, {Path: "tmp", Kind: tree.Dir}}
	copied, inPlace := buildsys.BuiltInPlace(node, subdir)
	for _, entry := range files {
		name := entry.Path
		entry.Path = "src/" + name
		mounted = append(mounted, entry)
		if inside, ok := strings.CutPrefix(name, copied); ok && inPlace {
			entry.Path = "build/" + inside
			mounted = append(mounted, entry)
		}
	}
	mounted.Sort()
	return mounted, func(entry tree.Entry) tree.Entry {
		top, name, _ := strings.Cut(entry.Path, "/")
		if entry.Path = name; top == "build" {
			entry.Path = copied + name
		}
		return entry
	}
}

// Stages is the facts.World of the stages that an action sees. A path is a recipe's name, and the path in its stage.
type Stages map[string]facts.Manifest

// StagesOf needs them to be in place.
func StagesOf(a *Action, disk *facts.Disk) Stages {
	stages := Stages{}
	for _, dep := range a.Visible() {
		stages[dep.Node.Name] = facts.Manifest{Files: dep.Stage, Disk: disk, Dir: dep.Dir.Stage()}
	}
	return stages
}

// State implements facts.World.
func (s Stages) State(aspect facts.Aspect, name string) string {
	recipe, inStage, _ := strings.Cut(name, "/")
	return s[recipe].State(aspect, inStage)
}
