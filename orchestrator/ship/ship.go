// Package ship turns the stages of a built graph into archives and SBOMs.
package ship

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"rockbuild/internal/once"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/layout"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage"
	"rockbuild/stage/artifact"
	"rockbuild/toolchains"
)

// A Shipment is what the artifacts folder holds.
type Shipment struct {
	Archives []*artifact.Archive
	SBOMs    []string // file names, one for each root
}

// Check finds the faults of recipes that would otherwise show only after the build.
func Check(graph *recipes.Graph) error {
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

// Revisions are the states of the sources that are folders of the user's.
type Revisions map[*action.Action]source.Revision

// RevisionsOf asks git about each source that is a folder of the user's.
func RevisionsOf(ctx context.Context, actions []*action.Action) Revisions {
	var known once.Map[string, source.Revision]
	revisions := Revisions{}
	for _, a := range actions {
		if src := a.Node.Source; src.Path != "" {
			revisions[a], _ = known.Do(fmt.Sprint(src.Path, src.Folders), func() (source.Revision, error) { return source.RevisionOf(ctx, src), nil })
		}
	}
	return revisions
}

// Until marks as dirty each checkout that has moved by later. It may have been built in either state.
func (r Revisions) Until(later Revisions) Revisions {
	for a, before := range r {
		r[a] = source.Revision{Commit: before.Commit, Dirty: before.Dirty || later[a] != before}
	}
	return r
}

// An Order is a graph that has been built.
type Order struct {
	Dir            layout.Dir
	Actions, Roots []*action.Action
	Revisions      Revisions
	Finder         *toolchains.Finder
	Jobs           int
	// Family names a list of GPU targets.
	Family func([]string) string
	Warn   func(string)
}

// Write makes the artifacts folder hold the archives of every node in the roots' dists.
func (o Order) Write(ctx context.Context) (shipment Shipment, _ error) {
	shipped := map[*action.Action]bool{}
	for _, root := range o.Roots {
		for _, a := range append(root.NeedsAtRunTime(), root) {
			shipped[a] = true
		}
	}
	var faults []error
	var stages []*stage.Stage
	archives := map[*action.Action][]*artifact.Archive{}
	for _, a := range o.Actions {
		if shipped[a] {
			var err error
			archives[a], err = planArchives(a, o.Family(a.Node.GPUTargets))
			faults, stages, shipment.Archives = append(faults, err), append(stages, a.AsStage()), append(shipment.Archives, archives[a]...)
		}
	}
	// The archives of all roots may be unpacked into one tree.
	_, conflicts := stage.Merge(stages)
	if err := errors.Join(slices.Concat(faults, nameClashes(shipment.Archives), []error{conflicts})...); err != nil {
		return shipment, err
	}

	folder := artifact.Folder{Dir: o.Dir.Artifacts(), Jobs: o.Jobs, Save: func(paths []string) error {
		return o.Dir.Save(paths, o.Warn)
	}}
	if slices.ContainsFunc(shipment.Archives, (*artifact.Archive).Splits) {
		objcopy, err := o.Finder.Program("objcopy")
		if err != nil {
			return shipment, fmt.Errorf("splitting debug information takes objcopy, from binutils: %w", err)
		}
		folder.Objcopy, folder.ObjcopyDigest = objcopy.Path, objcopy.Digest
	}
	documents := map[string]func() ([]byte, error){}
	for _, root := range o.Roots {
		name := root.Node.Name + "_" + o.Family(root.Node.GPUTargets)
		shipment.SBOMs = append(shipment.SBOMs, name+".spdx.json")
		documents[name+".spdx.json"] = func() ([]byte, error) { return sbomOf(root, archives, o.Revisions).Encode(name) }
	}
	if err := layout.Claim(folder.Dir); err != nil {
		return shipment, err
	}
	return shipment, folder.Update(ctx, shipment.Archives, documents)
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

// planArchives checks that an action's stage can be shipped, and says in which archives.
func planArchives(a *action.Action, family string) ([]*artifact.Archive, error) {
	p := &artifact.Package{Stage: *a.AsStage(), At: a.Node.At.String(), Family: family, Claims: a.Node.Components}
	binaries, err := p.Binaries()
	if err != nil {
		return nil, err
	}
	suppliers, atRunTime := artifact.Suppliers{Runtime: a.DistStages(), Sysroot: a.Node.Toolchain.Sysroot}, a.NeedsAtRunTime()
	for _, dep := range a.Visible() {
		if !slices.Contains(atRunTime, dep) {
			suppliers.BuildOnly = append(suppliers.BuildOnly, dep.AsStage())
		}
	}
	// A program for the host gets the GPU runtime of the libraries that it links.
	for _, user := range append(atRunTime, a) {
		if tc := user.Toolchain; tc != nil && user.Node.Toolchain.From == "" {
			for _, compiler := range tc.Compilers() {
				suppliers.Toolchains = append(suppliers.Toolchains, filepath.Dir(filepath.Dir(layout.RealPath(compiler.Path))))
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
