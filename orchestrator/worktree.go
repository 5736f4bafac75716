package orchestrator

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/stage/cache"
)

const treeFormat = 2

// A workTree is the record of a node's source copy and build tree: what they
// were made from, and how far the steps have come. Without it they are dropped.
type workTree struct {
	Format int
	Dir    nodeDir // CMake's trees hold absolute paths, so a moved one is useless
	Inputs cache.Inputs
	Seen   map[string]seenStage // by recipe name
	Edges  digest.Digest

	Configured, Built, Installed bool
	// Incremental is set once the tree holds objects that were made for other inputs.
	Incremental bool
	// Relink asks that all linked files be made again before the next full build.
	Relink bool
	// Extra is set once targets outside the default set may have left files, which an install rule could pick up.
	Extra bool
	Cost  cost

	sourceCopy
	usage

	Configuration digest.Digest // see buildsys.Incremental
	Generated     digest.Digest
}

// A seenStage is a dependency as the tree last saw it. See stageLayout.
type seenStage struct{ Output, Names, Text digest.Digest }

func loadTree(dir nodeDir) *workTree {
	kept, err := fsx.ReadJSON[*workTree](dir.state("tree"))
	if err != nil || kept == nil || kept.Format != treeFormat || kept.Dir != dir {
		return nil
	}
	return kept
}

func (w *workTree) save() error { return fsx.WriteJSON(w.Dir.state("tree"), w) }

// earlier is where the last configured tree waits until a new one has taken its objects.
func (w *workTree) earlier() string { return w.Dir.state("earlier") }

func (w *workTree) nextStep() Step {
	switch {
	case !w.Configured:
		return Configure
	case !w.Built:
		return Build
	}
	return Install
}

// A remedy is how much of a kept tree must go. Each includes those before it.
type remedy int

const (
	goOn        remedy = iota
	rebuild            // the build tool sees what has changed
	relink             // a library changed, which a link by -l does not show to the build tool
	reconfigure        // only the objects are kept
	startOver
)

// openTree makes the source copy and the build tree fit the task's inputs.
func (b *builder) openTree(killed bool) error {
	t := b.task
	seen := map[string]seenStage{}
	for _, dep := range b.visible {
		seen[dep.node.Name] = seenStage{dep.result.Output, dep.layout().names, dep.layout().text}
	}
	b.tree = loadTree(t.dir)
	copied, intact := b.inspectSourceCopy()
	needed := startOver
	if intact && (!killed || t.system.SurvivesKill(t.node)) {
		if _, err := b.absorb(buildsys.Findings{}); err == nil { // what a killed step left in the journal
			needed = b.remedy(copied, seen)
		}
	}
	w := b.tree
	if needed == startOver {
		if !intact || w.ProjectWrote {
			copied = nil
		}
		if err := b.dropTree(copied == nil); err != nil {
			return err
		}
		w = b.tree
	} else if needed > goOn {
		w.Built, w.Installed, w.Incremental = false, false, len(w.Compiled) > 0 || w.Configured && needed < reconfigure
		w.Relink = w.Relink || needed == relink
		for _, object := range w.Embedding {
			if err := errors.Join(os.RemoveAll(t.dir.build()+"/"+object), os.RemoveAll(w.earlier()+"/"+object)); err != nil {
				return err
			}
		}
	}
	if w.Extra && len(b.run.options.Targets[t.node.ID]) == 0 {
		if w.Extra = false; b.canReconfigure() {
			needed = reconfigure
		} else {
			w.Incremental = true // so that the result stays in this build directory
		}
	}
	w.Inputs, w.Seen, w.Edges = t.inputs, seen, b.edges()
	if needed == reconfigure && w.Configured {
		w.Configured, w.Extra, w.Linked = false, false, nil
		if err := cmp.Or(os.Remove(t.dir.state("tree")), fsx.RemoveAll(w.earlier()), os.Rename(t.dir.build(), w.earlier())); err != nil {
			return err
		}
	}
	if needed > goOn {
		if err := b.syncSourceCopy(copied); err != nil {
			return err
		}
	}
	return b.saveAbsorbed()
}

// dropTree leaves no build tree, and a new record. The old record goes first, so a kill cannot leave it describing less.
func (b *builder) dropTree(withSource bool) error {
	dir := b.task.dir
	b.tree = &workTree{Format: treeFormat, Dir: dir}
	doomed := []string{dir.state("tree"), dir.state("journal"), dir.state("pkg-config.log"), b.tree.earlier(), dir.build()}
	if withSource {
		doomed = append(doomed, dir.source())
	}
	for _, path := range doomed {
		if err := fsx.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

// remedy decides what a kept tree can be trusted with. Whatever it does not know to be safe starts over.
func (b *builder) remedy(copied tree.Manifest, seen map[string]seenStage) remedy {
	t, w := b.task, b.tree
	changed := changedInputs(w.Inputs, t.inputs)
	system, incremental := t.system.(buildsys.Incremental)
	tampered := w.Configured && incremental && system.Configuration(t.dir.build()) != w.Configuration
	switch {
	case len(b.run.machine.host.Changes(w.Host)) > 0, len(b.run.nowProvided(t, w.SystemPackages)) > 0,
		w.Configured && !fsx.Exists(t.dir.build()):
		return startOver
	case len(changed) == 0 && !tampered && (w.Configured || !w.ProjectWrote):
		return goOn
	case !b.canReconfigure():
		return startOver
	}
	needed := rebuild
	if tampered {
		needed = reconfigure
	}
	for _, name := range changed {
		switch hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }; {
		case name == inputSource || hasPrefix("patch "):
			needed = max(needed, w.remedyForSource(copied, b.source.Files))
		case hasPrefix(inputDependency), hasPrefix(inputDependencies): // judged below
		case hasPrefix(inputDefine), name == inputBuildType, name == inputConfigure:
			needed = max(needed, reconfigure)
		case !hasPrefix(inputInstall):
			return startOver
		}
	}
	if needed = max(needed, b.remedyForDependencies(seen)); needed < reconfigure && buildsys.RanCustomCommands(t.dir.build()) {
		return reconfigure
	}
	return needed
}

// canReconfigure reports whether a newly configured tree may take this one's objects.
func (b *builder) canReconfigure() bool {
	system, incremental := b.task.system.(buildsys.Incremental)
	return incremental && system.KeepsObjects(b.task.node) && !b.tree.ProjectWrote && !b.tree.Opaque
}

// remedyForSource spares configure only for edits to files that the compiler reads and configure does not.
func (w *workTree) remedyForSource(before, after tree.Manifest) remedy {
	if before.Names() != after.Names() {
		return startOver // a new header may shadow another, and no depfile shows that
	}
	for _, change := range tree.Diff(before, after) {
		_, compiled := slices.BinarySearch(w.Compiled, change.Path())
		_, configureRead := slices.BinarySearch(w.ConfigureRead, change.Path())
		if !compiled || configureRead || len(w.ConfigureRead) == 0 || change.Old.Kind != change.New.Kind {
			return reconfigure
		}
	}
	return rebuild
}

func (b *builder) remedyForDependencies(seen map[string]seenStage) remedy {
	w, needed := b.tree, rebuild
	if w.Edges != b.edges() {
		return startOver
	}
	for _, dep := range b.visible {
		switch before, now := w.Seen[dep.node.Name], seen[dep.node.Name]; {
		case before == now:
		case before.Names != now.Names, b.feedsToolchain(dep):
			return startOver
		case before.Text != now.Text, slices.Contains(w.Probed, dep.node.ID), b.feedsProgram(dep):
			needed = max(needed, reconfigure)
		default:
			needed = max(needed, relink)
		}
	}
	return needed
}

// edges identifies which stages the node sees, in what order, and which packages it may find in them.
func (b *builder) edges() digest.Digest {
	var list []string
	for _, dep := range b.project.Deps {
		access := "indirect"
		if dep.Declared {
			access = "declared"
		}
		list = append(append(list, dep.Stage, access), dep.Node.Provides...)
	}
	return digest.OfStrings(list...)
}

// feedsProgram reports whether a dependency's program may load a library of
// dep's. What such a program generated could be stale, though no file shows it.
func (b *builder) feedsProgram(dep *task) bool {
	return len(dep.layout().shared) > 0 && slices.ContainsFunc(b.visible, func(user *task) bool {
		return len(user.layout().program) > 0 && (user == dep || slices.Contains(user.visible(), dep))
	})
}

func (b *builder) feedsToolchain(dep *task) bool {
	from := b.run.byID[b.task.node.Toolchain.From]
	return from != nil && (from == dep || slices.Contains(from.visible(), dep))
}

// adoptConfigured finishes a configure step: the new tree takes the earlier one's objects, if it may.
func (b *builder) adoptConfigured() (err error) {
	w, build := b.tree, b.task.dir.build()
	if system, ok := b.task.system.(buildsys.Incremental); ok {
		if err := b.noteCopiedLibraries(); err != nil {
			return err
		}
		before := w.Generated
		if w.Generated, err = system.Generated(build); err != nil {
			return err
		}
		if w.Generated == before && fsx.Exists(w.earlier()) {
			err = cmp.Or(system.MoveObjects(w.earlier(), build), buildsys.ForgetMissing(build))
		} else {
			w.Incremental, w.Compiled = false, nil
		}
		w.Configuration = system.Configuration(build)
	}
	err = errors.Join(err, fsx.RemoveAll(w.earlier()))
	w.Configured = err == nil
	return err
}

func (w *workTree) removeLinksIfAsked() error {
	if w.Relink {
		for _, path := range w.Linked {
			if err := os.RemoveAll(w.Dir.build() + "/" + path); err != nil {
				return err
			}
		}
		w.Relink, w.Linked = false, nil
		return buildsys.ForgetMissing(w.Dir.build())
	}
	return nil
}
