// Package orchestrator brings the nodes of a graph up to date. It walks the graph on an errgroup,
// reuses what it can, has a Runner run the steps of the rest, and reports by events.
package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/debugger"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/ship"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

// Options are the choices for one run. None of them changes what a node installs.
type Options struct {
	local.Options
	BuildDir   layout.Dir
	CacheLimit int64
	KeepGoing  bool
	Offline    bool
	// RemoteCache is the URL of a shared cache to read, and with Push to write.
	RemoteCache string
	Push        bool
	// Slurm, unless nil, runs each node's steps as a job.
	Slurm *SlurmOptions
	// Parts limit the work on some nodes, by ID. Such a node gets no stage.
	Parts map[string]action.Part
	// Settings are compared with the last run's, to tell the user what differs.
	Settings map[string]string
	// Cells says which roots belong to which cell, if the graph is a matrix.
	Cells []event.Cell
	// Emit receives the events, one at a time. It may be nil.
	Emit func(event.Event)
}

// SlurmOptions say where jobs go.
type SlurmOptions struct {
	recipes.Slurm
	CPUs int // for each job; 0 to decide by the recipe and earlier runs
}

// ErrFailed means that a node failed. Its NodeFinished event has the report.
var ErrFailed = errors.New("a node failed")

// Plan says what Run would do, and changes nothing in the build directory.
func Plan(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options) ([]event.Planned, error) {
	e := newExecutor(graph, m, options)
	if err := e.open(false); err != nil {
		return nil, err
	}
	e.plan(ctx)
	return e.planned(), errors.Join(ctx.Err(), e.obstacles())
}

// Fetch puts the sources of all nodes into the cache, so that a later run can be offline.
func Fetch(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options) error {
	e := newExecutor(graph, m, options)
	e.fetchSources(ctx, func(t *task) bool { return !t.IsPrebuilt() })
	return cmp.Or(ctx.Err(), e.obstacles())
}

// Run brings every node of the graph up to date, and gives each root a dist.
func Run(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options) error {
	e := newExecutor(graph, m, options)
	e.distsOnly = true
	return e.locked(ctx, func() error { return e.execute(ctx) })
}

// DistEnvironment does what Run does, and returns the variables for using the roots' dists.
func DistEnvironment(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options) (local.Environment, error) {
	e := newExecutor(graph, m, options)
	if err := e.locked(ctx, func() error { return e.execute(ctx) }); err != nil {
		return nil, err
	}
	debuggers, err := prepareDebuggers(ctx, e)
	return local.DistEnvironment(actionsOf(e.roots), debuggers), err
}

// Shell brings the dependencies of the one root up to date, and its source copy and configuration.
func Shell(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options) (*action.Shell, error) {
	options.Parts = map[string]action.Part{graph.Roots[0]: {Until: event.Configure}}
	e := newExecutor(graph, m, options)
	if err := e.locked(ctx, func() error { return e.execute(ctx) }); err != nil {
		return nil, err
	}
	shell := e.roots[0].shell
	debuggers, err := prepareDebuggers(ctx, e)
	shell.Env["PATH"] = debuggers + ":" + shell.Env["PATH"]
	return shell, err
}

// prepareDebuggers returns a folder of scripts that start gdb with the places of the graph's sources. It downloads none.
func prepareDebuggers(ctx context.Context, e *Executor) (string, error) {
	sources := &source.Store{Dir: e.machine.Cache.Path(cache.Sources), MemoDir: e.machine.Cache.Path(cache.Memos), Offline: true}
	dir := e.roots[0].Dir.State("debug")
	return dir, debugger.Prepare(ctx, dir, e.options.BuildDir, actionsOf(e.tasks), sources)
}

// Package does what Run does. Then it makes the artifacts folder hold the
// archives of every node in the roots' dists. family names a list of GPU targets.
func Package(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options, family func([]string) string) (shipment ship.Shipment, _ error) {
	if err := ship.Check(graph); err != nil {
		return shipment, err
	}
	e := newExecutor(graph, m, options)
	err := e.locked(ctx, func() (err error) {
		actions := actionsOf(e.tasks)
		before := ship.RevisionsOf(ctx, actions)
		if err := e.execute(ctx); err != nil {
			return err
		}
		shipment, err = ship.Order{
			Dir: options.BuildDir, Actions: actions, Roots: actionsOf(e.roots), Revisions: before.Until(ship.RevisionsOf(ctx, actions)),
			Finder: m.Finder, Jobs: options.Limits.Jobs, Family: family, Warn: e.events.Warner(""),
		}.Write(ctx)
		return err
	})
	return shipment, err
}

// RunTests does what Run does, and then tests each root that was built. Of a root that is tested in part, it builds only what
// those tests need. It returns a result for each root, in order, and ErrFailed if a node or a test failed.
func RunTests(ctx context.Context, graph *recipes.Graph, m *machine.Machine, options Options, tests map[string]suite.Selection) (results []suite.Result, _ error) {
	e := newExecutor(graph, m, options)
	for _, t := range e.roots {
		isNeeded := slices.ContainsFunc(e.tasks, func(other *task) bool { return slices.Contains(other.deps, t) })
		if chosen := tests[t.Node.ID]; chosen.IsPartial() && !isNeeded && !t.Node.Test.FromDist && options.Slurm == nil {
			t.part.Tests = &chosen
		}
	}
	e.afterwards = func(failed bool) error {
		results = testRoots(ctx, e, tests, !failed || options.KeepGoing)
		if slices.ContainsFunc(results, func(result suite.Result) bool { return result.Outcome == suite.Failed }) {
			return ErrFailed
		}
		return nil
	}
	err := e.locked(ctx, func() error { return e.execute(ctx) })
	return results, err
}

func testRoots(ctx context.Context, e *Executor, tests map[string]suite.Selection, proceed bool) []suite.Result {
	results := make([]suite.Result, len(e.roots))
	var gpu sync.Mutex // suites that share a GPU would starve each other of its memory
	var group sync.WaitGroup
	for i, t := range e.roots {
		switch {
		case !proceed || !t.state.HasStage() && t.state != event.Partial:
			results[i] = suite.Whole(t.Node, suite.Failed, "the build failed")
			results[i].Outcome = suite.NotBuilt
		case t.IsPrebuilt():
			results[i] = suite.Result{Node: t.Node.ID, Outcome: suite.NoTests, Reason: "it is prebuilt"}
		default:
			group.Go(func() {
				if t.Node.Test.NeedsGPU && e.options.Slurm == nil {
					gpu.Lock()
					defer gpu.Unlock()
				}
				results[i] = e.runner.Test(ctx, t.Action, tests[t.Node.ID])
			})
		}
	}
	group.Wait()
	return results
}
