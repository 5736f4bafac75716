package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"rockbuild/internal/once"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage"
	"rockbuild/stage/artifact"
)

// Artifacts is the folder that Package writes to.
func (d BuildDir) Artifacts() string { return string(d) + "/artifacts" }

// A Shipment is what the artifacts folder holds.
type Shipment struct {
	Archives []*artifact.Archive
	SBOMs    []string // file names, one for each root
}

// Package does what Run does. Then it makes the artifacts folder hold the
// archives of every node in the roots' dists. family names a list of GPU targets.
func Package(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options, family func([]string) string) (shipment Shipment, _ error) {
	r := newRun(graph, machine, options)
	if err := checkShippable(graph); err != nil {
		return shipment, err
	}
	err := r.locked(ctx, func() (err error) {
		before := r.revisions(ctx)
		if err := r.execute(ctx); err != nil {
			return err
		}
		for t, now := range r.revisions(ctx) {
			// A checkout that moved during the build may have been built in either state.
			t.revision = source.Revision{Commit: before[t].Commit, Dirty: before[t].Dirty || now != before[t]}
		}
		shipment, err = r.ship(ctx, family)
		return err
	})
	return shipment, err
}

// checkShippable finds the faults of recipes that would otherwise show only after the build.
func checkShippable(graph *recipes.Graph) error {
	var problems recipes.Problems
	for _, node := range graph.Nodes {
		if err := artifact.CheckLicense(node.License); err != nil {
			problems = append(problems, recipes.Problem{At: node.At, Message: fmt.Sprintf("%s: %v.", node.Name, err)})
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// revisions asks git about each source that is a folder of the user's.
func (r *run) revisions(ctx context.Context) map[*task]source.Revision {
	var known once.Map[string, source.Revision]
	revisions := map[*task]source.Revision{}
	for _, t := range r.tasks {
		if src := t.node.Source; src.Path != "" {
			revisions[t], _ = known.Do(fmt.Sprint(src.Path, src.Folders), func() (source.Revision, error) { return source.RevisionOf(ctx, src), nil })
		}
	}
	return revisions
}

// nameClashes finds archives of two recipes that would be one file.
func nameClashes(archives []*artifact.Archive) (faults []error) {
	owners := map[string]string{}
	for _, archive := range archives {
		if other, taken := owners[archive.Name]; taken {
			faults = append(faults, fmt.Errorf("%s and %s would both be packed as %s. Rename one", other, archive.Package.Name, archive.Name))
		}
		owners[archive.Name] = archive.Package.Name
	}
	return faults
}

func (r *run) ship(ctx context.Context, family func([]string) string) (shipment Shipment, _ error) {
	shipped := map[*task]bool{}
	for _, id := range r.graph.Roots {
		for _, t := range append(r.byID[id].needsAtRunTime(), r.byID[id]) {
			shipped[t] = true
		}
	}
	var faults []error
	var stages []*stage.Stage
	archives := map[*task][]*artifact.Archive{}
	for _, t := range r.tasks {
		if shipped[t] {
			var err error
			archives[t], err = t.planArchives(family(t.node.GPUTargets))
			faults, stages, shipment.Archives = append(faults, err), append(stages, t.asStage()), append(shipment.Archives, archives[t]...)
		}
	}
	// The archives of all roots may be unpacked into one tree.
	_, conflicts := stage.Merge(stages)
	if err := errors.Join(slices.Concat(faults, nameClashes(shipment.Archives), []error{conflicts})...); err != nil {
		return shipment, err
	}

	folder := artifact.Folder{Dir: r.dir.Artifacts(), Jobs: r.options.Limits.Jobs, Save: func(paths []string) error {
		return r.dir.save(paths, func(message string) { r.emit(Event{Kind: Warning, Text: message}) })
	}}
	if slices.ContainsFunc(shipment.Archives, (*artifact.Archive).Splits) {
		objcopy, err := r.machine.Finder.Program("objcopy")
		if err != nil {
			return shipment, fmt.Errorf("splitting debug information takes objcopy, from binutils: %w", err)
		}
		folder.Objcopy, folder.ObjcopyDigest = objcopy.Path, objcopy.Digest
	}
	documents := map[string]func() ([]byte, error){}
	for _, id := range r.graph.Roots {
		root := r.byID[id]
		name := root.node.Name + "_" + family(root.node.GPUTargets)
		shipment.SBOMs = append(shipment.SBOMs, name+".spdx.json")
		documents[name+".spdx.json"] = func() ([]byte, error) { return sbomOf(root, archives).Encode(name) }
	}
	if err := Claim(folder.Dir); err != nil {
		return shipment, err
	}
	return shipment, folder.Update(ctx, shipment.Archives, documents)
}

func (t *task) asStage() *stage.Stage {
	return &stage.Stage{Name: t.node.Name, Dir: t.dir.stage(), Files: t.files}
}

// planArchives checks that a task's stage can be shipped, and says in which archives.
func (t *task) planArchives(family string) ([]*artifact.Archive, error) {
	p := &artifact.Package{Stage: *t.asStage(), At: t.node.At.String(), Family: family, Claims: t.node.Components}
	binaries, err := p.Binaries()
	if err != nil {
		return nil, err
	}
	suppliers, atRunTime := artifact.Suppliers{Runtime: t.distStages(), Sysroot: t.node.Toolchain.Sysroot}, t.needsAtRunTime()
	for _, dep := range t.visible() {
		if !slices.Contains(atRunTime, dep) {
			suppliers.BuildOnly = append(suppliers.BuildOnly, dep.asStage())
		}
	}
	// A program for the host gets the GPU runtime of the libraries that it links.
	for _, user := range append(atRunTime, t) {
		if tc := user.toolchain; tc != nil && user.node.Toolchain.From == "" {
			for _, compiler := range tc.Compilers() {
				suppliers.Toolchains = append(suppliers.Toolchains, filepath.Dir(filepath.Dir(realPath(compiler.Path))))
			}
			if tc.Root != "" {
				suppliers.Toolchains = append(suppliers.Toolchains, tc.Root)
			}
		}
	}
	slices.Sort(suppliers.Toolchains)
	suppliers.Toolchains = slices.Compact(suppliers.Toolchains)
	archives, err := p.Archives(binaries)
	return archives, errors.Join(err, p.CheckNeeded(binaries, suppliers))
}
