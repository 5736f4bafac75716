package orchestrator

import (
	"slices"
	"sync"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

// A task is a node in the course of one run. Only its own goroutine writes to
// it; dependents read it once the walk has told them that it is done.
type task struct {
	node        *recipes.Node
	dir         nodeDir
	deps        []*task // direct, of both kinds
	runtimeDeps []*task
	index       int // in the graph
	isRoot      bool

	// From the survey, which needs no dependency.
	system         buildsys.System
	toolchain      *toolchains.Toolchain // nil until built, if a node builds it
	tools          map[string]*toolchains.Program
	ownInputs      cache.Inputs
	sourceFiles    tree.Manifest // of a local folder or a prebuilt tree
	last           *cache.Result // what the stage is said to hold; nil for none
	lastObjections []string
	files          tree.Manifest // what the stage does hold; nil for no stage
	filesDigest    digest.Digest
	distClosure    string // see surveyDist
	obstacle       error  // why it cannot be built at all

	// From the assessment.
	inputs  cache.Inputs
	state   State
	reasons []string
	result  *cache.Result // nil while unknown
	// leftRemote is set if the result is known, but its stage is not downloaded.
	leftRemote bool
	// below identifies the outputs of all that the node sees, and closure those and its own.
	below, closure digest.Digest

	priority int64
	revision source.Revision // of the user's checkout; only for the SBOM

	// For dependents, once the stage is final.
	layout        func() *stageLayout
	linkInterface func() digest.Digest
}

func newTasks(graph *recipes.Graph, dir BuildDir) ([]*task, map[string]*task) {
	tasks, byID := make([]*task, len(graph.Nodes)), make(map[string]*task, len(graph.Nodes))
	for i, node := range graph.Nodes {
		t := &task{node: node, index: i, dir: dir.node(node.ID)}
		t.layout = sync.OnceValue(func() *stageLayout { return layoutOf(t.dir.stage(), t.files) })
		t.linkInterface = sync.OnceValue(t.interfaceOf)
		for _, id := range node.RuntimeDeps {
			t.runtimeDeps = append(t.runtimeDeps, byID[id])
		}
		for _, id := range node.Deps() {
			if !slices.Contains(t.deps, byID[id]) {
				t.deps = append(t.deps, byID[id])
			}
		}
		tasks[i], byID[node.ID] = t, t
	}
	for _, id := range graph.Roots {
		byID[id].isRoot = true
	}
	return tasks, byID
}

// reach lists the tasks that edges lead to from t, nearest first, without t.
func (t *task) reach(edges func(*task) []*task) []*task {
	seen := map[*task]bool{t: true}
	queue := []*task{t}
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

// visible lists every task whose stage t can see.
func (t *task) visible() []*task { return t.reach(func(t *task) []*task { return t.deps }) }

// needsAtRunTime lists the tasks whose stages go into t's dist.
func (t *task) needsAtRunTime() []*task {
	return t.reach(func(t *task) []*task { return t.runtimeDeps })
}

func (t *task) inStage(entry tree.Entry) string { return t.dir.stage() + "/" + entry.Path }

func (t *task) isPrebuilt() bool { return t.node.Prebuilt.Path != "" }
