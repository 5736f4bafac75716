package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"rockbuild/recipes"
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
	err := r.locked(ctx, func() (err error) {
		if err = r.execute(ctx); err == nil {
			shipment, err = r.ship(ctx, family)
		}
		return err
	})
	return shipment, err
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
	if err := errors.Join(append(faults, conflicts)...); err != nil {
		return shipment, err
	}

	folder := artifact.Folder{Dir: r.dir.Artifacts(), Jobs: r.options.Limits.Jobs}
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
