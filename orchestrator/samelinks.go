package orchestrator

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/recipes"
	"rockbuild/stage"
)

// A linker copies nothing of a shared library's code. So a node that only
// compiles and links would install the same bytes after a change to that code,
// and need not run a step to show it.

// interfaceOf is closure, but for a dependent that runs none of the code. A stage
// with a program counts in full, with all below it: configure may have run that.
func (t *task) interfaceOf() digest.Digest {
	if slices.ContainsFunc(t.files, func(e tree.Entry) bool { return e.Kind == tree.Executable && !stage.IsSharedLibrary(e.Path) }) {
		return t.closure
	}
	return digest.OfStrings(t.node.Name, stage.Interface(t.dir.stage(), t.files).String(), t.interfacesBelow().String())
}

func (t *task) interfacesBelow() digest.Digest {
	var list []string
	for _, dep := range t.deps {
		list = append(list, t.edgeTo(dep), dep.linkInterface().String())
	}
	return digest.OfStrings(list...)
}

// linkedAgainst returns what a result records as Interfaces. It is zero unless the steps did nothing with the dependencies' libraries but link them.
func (b *builder) linkedAgainst() digest.Digest {
	t, w := b.task, b.tree
	probed := slices.ContainsFunc(b.visible, func(dep *task) bool { return slices.Contains(w.Probed, dep.node.ID) })
	if len(t.deps) == 0 || t.node.System != recipes.CMake || !b.canReconfigure() || probed || len(w.Embedding) > 0 || !buildsys.OnlyLinks(b.project) {
		return digest.Digest{}
	}
	return t.interfacesBelow()
}

// keepIfLinksAreSame gives a stale task its last result under the new key, if only code that it links has changed.
func (r *run) keepIfLinksAreSame(t *task) error {
	last := t.last
	if t.state != Stale || last == nil || last.Interfaces.IsZero() || !t.stageHolds(last) || len(t.lastObjections) > 0 ||
		slices.ContainsFunc(changedInputs(last.Inputs, t.inputs), func(name string) bool {
			return !strings.HasPrefix(name, inputDependency) && !strings.HasPrefix(name, inputDependencies)
		}) || t.interfacesBelow() != last.Interfaces {
		return nil
	}
	result := *last
	result.Inputs, result.Scope = t.inputs, r.scope(len(last.Leaks) > 0)
	if !r.options.NoCache {
		_ = r.machine.Cache.Record(&result) // it only spares a link when coming back to this state
	}
	t.setResult(&result)
	t.state, t.reasons = Current, []string{"only the code inside shared libraries changed, which leaves its links as they are"}
	return t.recordResult()
}

// noteCopiedLibraries counts a dependency as probed if configure has copied one of its
// libraries into the new tree. file(COPY) leaves no other trace, and no build step repeats it.
func (b *builder) noteCopiedLibraries() error {
	sizes, owners := map[int64]bool{}, map[digest.Digest][]string{}
	for _, dep := range b.visible {
		for _, e := range dep.files {
			if e.Size > 0 && (stage.IsSharedLibrary(e.Path) || strings.HasSuffix(e.Path, ".a")) {
				sizes[e.Size], owners[e.Digest] = true, append(owners[e.Digest], dep.node.ID)
			}
		}
	}
	if len(sizes) == 0 {
		return nil
	}
	copied := set{}
	err := filepath.WalkDir(b.project.Build, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || !sizes[info.Size()] {
			return err
		}
		sum, err := digest.OfFile(path)
		copied.add(owners[sum]...)
		return err
	})
	b.tree.Probed = copied.addTo(b.tree.Probed)
	return err
}
