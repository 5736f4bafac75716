// Package orchestrator brings the nodes of a graph up to date: it computes their
// keys, reuses what it can, runs the steps of the rest, and reports by events.
package orchestrator

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/budget"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

// Options are the choices for one run. None of them changes what a node installs.
type Options struct {
	Binary     string // the path of rockbuild itself, which is the compile launcher too
	BuildDir   BuildDir
	Limits     budget.Limits
	CacheLimit int64
	Timeout    time.Duration // for each step of a recipe that names none
	KeepGoing  bool
	Offline    bool
	// RemoteCache is the URL of a shared cache to read, and with Push to write.
	RemoteCache string
	Push        bool
	// Slurm, unless nil, runs each node's steps as a job.
	Slurm *SlurmOptions
	// NoCache uses and fills no cache of stages, objects or probes.
	NoCache bool
	// Unsplit compiles each HIP source with one command.
	Unsplit bool
	// Targets limits nodes, by ID, to some of their build targets. Such a node gets no stage.
	Targets map[string][]string
	// Settings are compared with the last run's, to tell the user what differs.
	Settings map[string]string
	// Cells says which roots belong to which cell, if the graph is a matrix.
	Cells []Cell
	// Output asks for a StepOutput event for each line.
	Output bool
	// Emit receives the events, one at a time. It may be nil.
	Emit func(Event)
}

// ErrFailed means that a node failed. Its NodeFinished event has the report.
var ErrFailed = errors.New("a node failed")

// A run is the state shared by the tasks of one graph.
type run struct {
	graph    *recipes.Graph
	machine  *Machine
	options  Options
	dir      BuildDir
	identity string
	tasks    []*task
	byID     map[string]*task
	sources  sources
	remote   *sharedCache // nil for none
	// distsOnly is set if nothing follows the run that needs further stages.
	distsOnly bool
	testing   bool                     // tests follow, so the run is recorded even if it builds nothing
	providers func() map[string]string // by lower-case package name
	history   func() *history
	cluster   *cluster // nil unless steps run on Slurm
	events    eventLog

	bookkeeping chan struct{} // held while restoring or copying
	building    *gate         // held while running steps
	budget      func() (*budget.Server, error)
	stored      atomic.Int64 // bytes added to the cache
}

// sources is what a run needs of a source.Store.
type sources interface {
	Identify(context.Context, recipes.Source) (source.Identity, error)
	Fetch(context.Context, recipes.Source) error
	Open(context.Context, recipes.Source) (source.Tree, error)
	Forget(recipes.Source)
}

func newRun(graph *recipes.Graph, machine *Machine, options Options) *run {
	r := &run{graph: graph, machine: machine, options: options, dir: options.BuildDir}
	r.events.emit = options.Emit
	r.tasks, r.byID = newTasks(graph, r.dir)
	r.sources = &source.Store{
		Dir: machine.Cache.Path(cache.Sources), MemoDir: machine.Cache.Path(cache.Memos),
		Offline: options.Offline, Progress: r.reportDownload, Hold: machine.Cache.Hold,
	}
	r.providers = sync.OnceValue(func() map[string]string {
		providers := map[string]string{}
		for name, recipe := range graph.Providers {
			providers[strings.ToLower(name)] = recipe
		}
		return providers
	})
	r.history = sync.OnceValue(func() *history { return loadHistory(machine.Cache) })
	if options.Slurm != nil {
		r.cluster = r.newCluster()
	}
	r.bookkeeping = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	// One node more than there are cores covers the moments in which a node compiles nothing.
	r.building = newGate(min(options.Limits.Jobs+1, 2*options.Limits.Jobs-1))
	return r
}

// Plan says what Run would do, and changes nothing in the build directory.
func Plan(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options) ([]Planned, error) {
	r := newRun(graph, machine, options)
	r.identity, _ = r.dir.identity(false)
	if err := r.openRemote(); err != nil {
		return nil, err
	}
	r.plan(ctx)
	return r.planned(), errors.Join(ctx.Err(), r.obstacles())
}

// Run brings every node of the graph up to date, and gives each root a dist.
func Run(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options) error {
	r := newRun(graph, machine, options)
	r.distsOnly = true
	return r.locked(ctx, func() error { return r.execute(ctx) })
}

// locked does work while holding the build directory.
func (r *run) locked(ctx context.Context, work func() error) error {
	unlock, err := r.dir.Lock(ctx, func(message string) { r.emit(Event{Kind: Notice, Text: message}) })
	if err != nil {
		return err
	}
	defer unlock()
	if r.identity, err = r.dir.identity(true); err != nil {
		return err
	}
	if err := r.openRemote(); err != nil {
		return err
	}
	r.compareSettings()
	var server *budget.Server
	r.budget = sync.OnceValues(func() (_ *budget.Server, err error) {
		server, err = budget.Listen(r.options.Limits, r.machine.Cache.Path("memory-history"))
		return server, err
	})
	defer func() {
		if server != nil {
			server.Close()
			r.history().save()
		}
		r.events.close()
		r.pruneCache()
	}()
	return work()
}

// plan assesses every task as far as that is possible without building.
func (r *run) plan(ctx context.Context) {
	r.each(func(t *task) { t.obstacle = r.survey(ctx, t) })
	_ = r.walk(ctx, func(ctx context.Context, t *task, awaitDeps func()) error {
		if awaitDeps(); t.obstacle == nil {
			r.assess(ctx, t)
		} else {
			t.state, t.reasons = Stale, []string{t.obstacle.Error()}
		}
		return nil
	})
}

func (r *run) execute(ctx context.Context) error {
	start := time.Now()
	if r.plan(ctx); r.distsOnly {
		r.leaveUnneededRemote(ctx)
	}
	// Nothing compiles until every source is here: a missing one must not cost an hour first.
	if r.options.KeepGoing || r.obstacles() == nil {
		r.checkRequests(ctx)
		r.fetchSources(ctx, r.mayBuild)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err := r.obstacles(); err != nil && !r.options.KeepGoing {
		return err
	}
	for _, t := range r.tasks {
		if r.testing || t.state != Current || r.mayBuild(t) {
			r.events.record(r.dir.Events())
			r.prioritize()
			break
		}
	}
	r.emit(Event{Kind: RunStarted, Nodes: r.planned(), Cells: r.options.Cells, Jobs: r.options.Limits.Jobs})
	var failed atomic.Bool
	_ = r.walk(ctx, func(untilFailure context.Context, t *task, awaitDeps func()) error {
		if r.complete(untilFailure, t, awaitDeps); t.state.HasStage() {
			r.push(ctx, t)
		}
		if t.state != Failed {
			return nil
		}
		if failed.Store(true); r.options.KeepGoing {
			return nil
		}
		return ErrFailed
	})
	r.mergeCompileCommands(ctx)
	err := r.awaitPushes()
	r.emit(Event{Kind: RunFinished, Seconds: time.Since(start).Seconds()})
	if ctx.Err() != nil {
		return ctx.Err()
	} else if failed.Load() {
		if err != nil {
			r.emit(Event{Kind: Warning, Text: err.Error()})
		}
		return ErrFailed
	}
	return err
}

func (r *run) mayBuild(t *task) bool {
	return !t.isPrebuilt() && (t.result == nil || len(r.options.Targets[t.node.ID]) > 0)
}

// walk visits all tasks at once. A visit calls awaitDeps before it looks at its
// dependencies. The first error ends the context of the others.
func (r *run) walk(ctx context.Context, visit func(_ context.Context, t *task, awaitDeps func()) error) error {
	done := make(map[*task]chan struct{}, len(r.tasks))
	for _, t := range r.tasks {
		done[t] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range r.tasks {
		group.Go(func() error {
			defer close(done[t])
			return visit(ctx, t, func() {
				for _, dep := range t.deps {
					<-done[dep]
				}
			})
		})
	}
	return group.Wait()
}

// each visits all tasks in parallel, in no order.
func (r *run) each(visit func(*task)) {
	var group errgroup.Group
	group.SetLimit(cap(r.bookkeeping))
	for _, t := range slices.Backward(r.tasks) { // roots have the most to look at
		group.Go(func() error {
			visit(t)
			return nil
		})
	}
	_ = group.Wait()
}

// obstacles joins what keeps tasks from being built, telling each thing once.
func (r *run) obstacles() error {
	var all []error
	told := map[string]bool{}
	for _, t := range r.tasks {
		found := []error{t.obstacle}
		if joined, ok := t.obstacle.(interface{ Unwrap() []error }); ok {
			found = joined.Unwrap()
		}
		for _, err := range found {
			if err != nil && !told[err.Error()] {
				told[err.Error()] = true
				all = append(all, err)
			}
		}
	}
	return errors.Join(all...)
}

func (r *run) planned() []Planned {
	planned := make([]Planned, len(r.tasks))
	for i, t := range r.tasks {
		planned[i] = Planned{Node: t.node.ID, Version: t.node.Version, Deps: t.node.Deps(), State: t.state, Reasons: t.reasons}
		if t.inputs != nil {
			planned[i].Key = t.inputs.Key().String()
		}
		if t.result == nil {
			planned[i].Seconds = r.history().of(t.node).Duration.Seconds()
		}
	}
	return planned
}
