package local

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/worktree"
)

// unbuilt lists the targets of the whole build that are missing, or may be.
func (t *testBuild) unbuilt() []buildsys.Target {
	return slices.DeleteFunc(slices.Clone(t.targets), func(target buildsys.Target) bool {
		return target.Optional || t.has(target.Name) || fsx.Exists(target.File)
	})
}

// addWhatTestsMissed builds what may make the files that tests looked for in vain, or the folders that they listed.
// It reports whether the tests would find anything else now.
func (t *testBuild) addWhatTestsMissed(ctx context.Context, seen []*facts.Fact, someFailed bool) (bool, error) {
	var misses []facts.Fact
	paths, names, found := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, fact := range seen {
		found[path.Base(fact.Path)] = found[path.Base(fact.Path)] || fact.State != facts.Absent
		_, inTree := worktree.Root(t.Dir).Name(fact.Path)
		isAbsent := inTree && fact.State == facts.Absent && !fsx.Exists(fact.Path)
		if isAbsent || fact.Aspect == facts.Names && fsx.Within(fact.Path, t.Dir.Build()) {
			misses = append(misses, facts.Fact{Aspect: fact.Aspect, Path: fact.Path, State: t.runner.Disk.State(fact.Aspect, fact.Path)})
			paths[fact.Path], names[path.Base(fact.Path)] = true, true
		}
	}
	// Nobody knows all that a target writes: a custom one least of all, but a library may have further commands too.
	isPuzzling := hasUnexplained(paths, found)
	var more []string
	for _, target := range t.unbuilt() {
		unversioned, _, _ := strings.Cut(path.Base(target.File), ".so.")
		isLibrary := tree.IsSharedLibrary(target.File) || path.Ext(target.File) == ".a"
		isSought := paths[target.File] || paths[path.Dir(target.File)] || isLibrary && (names[path.Base(target.File)] || names[unversioned+".so"])
		if isSought || target.File == "" && (isPuzzling || someFailed) || isLibrary && isPuzzling && someFailed {
			more = append(more, target.Name)
		}
	}
	grew, err := t.add(ctx, more)
	return grew && slices.ContainsFunc(misses, func(fact facts.Fact) bool { return !fact.HoldsIn(t.runner.Disk) }), err
}

// hasUnexplained reports whether some of the missed paths are not just ctest's own files, or the loader's way to a library that it then found.
func hasUnexplained(paths, found map[string]bool) bool {
	routine := map[string]bool{}
	for missed := range paths {
		if name := path.Base(missed); tree.IsSharedLibrary(name) && found[name] || strings.HasPrefix(name, "CTest") {
			for ; !fsx.Exists(missed); missed = path.Dir(missed) {
				routine[missed] = true
			}
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Keys(paths)), func(missed string) bool { return !routine[missed] })
}
