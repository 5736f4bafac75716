// Package action knows what decides a node's output: its declared inputs and its
// key, whether an earlier result fits them, and how to say why not.
package action

import (
	"context"
	"slices"
	"sync"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

// An Action is a node in the course of one run. Only one goroutine writes to it;
// those of its dependents read it once that has called Publish and is done.
type Action struct {
	Node        *recipes.Node
	Dir         layout.Node
	Deps        []*Action // direct, of both kinds
	RuntimeDeps []*Action
	Index       int // in the graph

	// From Identify, which needs no dependency.
	System      buildsys.System
	Toolchain   *toolchains.Toolchain // nil until built, if a node builds it
	Tools       map[string]*toolchains.Program
	OwnInputs   cache.Inputs
	SourceFiles tree.Manifest // of a local folder or a prebuilt tree
	Origin      string        // the folder that has them

	// Inputs are nil until the dependencies' outputs are known.
	Inputs cache.Inputs
	// Result is what the stage holds, or will once it is restored; nil while unknown.
	Result *cache.Result
	// Stage is what the stage does hold; nil for no stage.
	Stage       tree.Manifest
	stageDigest digest.Digest
	// Below identifies the outputs of all that the node sees, and Closure those and its own.
	Below, Closure digest.Digest

	// Layout and shape describe the stage, once it is published.
	Layout func() *Layout
	shape  func() digest.Digest
	// InstalledFrom maps the files of the stage that are copies of SourceFiles to their absolute paths in Origin.
	InstalledFrom func() map[string]string
}

// NewGraph returns an action for each node, in the graph's order.
func NewGraph(graph *recipes.Graph, dir layout.Dir) []*Action {
	actions, byID := make([]*Action, len(graph.Nodes)), make(map[string]*Action, len(graph.Nodes))
	for i, node := range graph.Nodes {
		a := &Action{Node: node, Index: i, Dir: dir.Node(node.ID)}
		for _, id := range node.RuntimeDeps {
			a.RuntimeDeps = append(a.RuntimeDeps, byID[id])
		}
		for _, id := range node.Deps() {
			if !slices.Contains(a.Deps, byID[id]) {
				a.Deps = append(a.Deps, byID[id])
			}
		}
		a.Publish()
		actions[i], byID[node.ID] = a, a
	}
	return actions
}

// reach lists the actions that edges lead to from a, nearest first, without a.
func (a *Action) reach(edges func(*Action) []*Action) []*Action {
	seen := map[*Action]bool{a: true}
	queue := []*Action{a}
	for i := 0; i < len(queue); i++ {
		for _, next := range edges(queue[i]) {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return queue[1:]
}

// Visible lists every action whose stage a can see.
func (a *Action) Visible() []*Action { return a.reach(func(a *Action) []*Action { return a.Deps }) }

// NeedsAtRunTime lists the actions whose stages go into a's dist.
func (a *Action) NeedsAtRunTime() []*Action {
	return a.reach(func(a *Action) []*Action { return a.RuntimeDeps })
}

// Variants maps the names of the recipes that a matrix node sees, its own too, to their IDs. It is nil outside a matrix.
func (a *Action) Variants() map[string]string {
	if a.Node.ID == a.Node.Name {
		return nil
	}
	ids := map[string]string{a.Node.Name: a.Node.ID}
	for _, dep := range a.Visible() {
		ids[dep.Node.Name] = dep.Node.ID
	}
	return ids
}

// InStage is the path of one of the stage's files.
func (a *Action) InStage(entry tree.Entry) string { return a.Dir.Stage() + "/" + entry.Path }

// IsPrebuilt reports whether an installed tree stands in for building.
func (a *Action) IsPrebuilt() bool { return a.Node.Prebuilt.Path != "" }

// AsStage describes the stage for merging.
func (a *Action) AsStage() *stage.Stage {
	return &stage.Stage{Name: a.Node.Name, Dir: a.Dir.Stage(), Files: a.Stage}
}

// DistStages lists the stages of the dist.
func (a *Action) DistStages() (stages []*stage.Stage) {
	for _, part := range append([]*Action{a}, a.NeedsAtRunTime()...) {
		stages = append(stages, part.AsStage())
	}
	return stages
}

// SetStage notes what the stage holds.
func (a *Action) SetStage(files tree.Manifest) {
	if a.Stage, a.stageDigest = files, (digest.Digest{}); files != nil {
		a.stageDigest = files.Digest()
	}
}

// StageHolds reports whether the stage is a result's.
func (a *Action) StageHolds(result *cache.Result) bool {
	return result != nil && a.stageDigest == result.Output
}

// SetResult notes what the stage holds, or will once it is restored.
func (a *Action) SetResult(result *cache.Result) {
	a.Result = result
	a.Closure = digest.OfStrings(a.Node.Name, result.Output.String(), a.Below.String())
}

// Publish makes the stage, as it is now, the one that dependents see.
func (a *Action) Publish() {
	a.Layout = sync.OnceValue(func() *Layout { return LayoutOf(a.Dir.Stage(), a.Stage) })
	a.InstalledFrom = sync.OnceValue(func() map[string]string { return Originals(a.Stage, a.SourceFiles, a.Origin) })
	a.shape = sync.OnceValue(func() digest.Digest {
		below, known := a.shapeBelow()
		if !known || !a.StageHolds(a.Result) {
			return digest.Digest{}
		}
		return digest.OfStrings(a.Node.Name, a.Layout().shape.String(), below.String())
	})
}

// shapeBelow identifies what rockbuild itself takes from the visible stages. It is known once those are in place.
func (a *Action) shapeBelow() (_ digest.Digest, known bool) {
	var list []string
	for _, dep := range a.Deps {
		if dep.shape().IsZero() {
			return digest.Digest{}, false
		}
		list = append(list, a.edgeTo(dep), dep.shape().String())
	}
	return digest.OfStrings(list...), true
}

// A Part limits an Order to some of the work, which gives no result. The zero value asks for all.
type Part struct {
	// Until, unless empty, is the last step to run.
	Until event.Step
	// Targets, if any, are all that is built.
	Targets []string
	// Tests, unless nil, limits the build to what they need.
	Tests *suite.Selection
}

// IsWhole reports whether the node is to be installed.
func (p Part) IsWhole() bool { return p.Until == "" && len(p.Targets) == 0 && p.Tests == nil }

// An Order asks a runner for the steps of an action.
type Order struct {
	*Action
	Reasons  []string
	Priority int64
	Part
	// Standing are results that serve if configure generates what it did for them.
	Standing []*cache.Result
}

// An Outcome is what a runner has made of an Order.
type Outcome struct {
	Result *cache.Result
	// Fresh is the folder that holds the result's Files. It is empty if they are in a cache, or in the stage already.
	Fresh string
	Files tree.Manifest
	// Local is set if the result came from a kept tree.
	Local bool
	// Host names the machine that built it, if that is another.
	Host  string
	Start time.Time // when it got its turn
	// Shell is set if the order ended with configure.
	Shell *Shell
}

// A Shell is where, and with which variables, a person can work in a build tree.
type Shell struct {
	Dir string
	Env map[string]string
}

// Sources is what a run needs of a source.Store.
type Sources interface {
	Identify(context.Context, recipes.Source) (source.Identity, error)
	Fetch(context.Context, recipes.Source) error
	Open(context.Context, recipes.Source) (source.Tree, error)
	Forget(recipes.Source)
}

// OpenSource returns the very source that the action's key was made from.
func (a *Action) OpenSource(ctx context.Context, sources Sources) (source.Tree, error) {
	opened, err := sources.Open(ctx, a.Node.Source)
	for _, input := range sourceInputs(opened.Inputs) {
		if !slices.Contains(a.OwnInputs, input) { // another node that shares this source has seen an edit
			return opened, tree.ErrChanged
		}
	}
	return opened, err
}
