package orchestrator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/compiledb"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/slurm"
	"rockbuild/orchestrator/store"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

// A Runner runs the steps of actions, here or elsewhere.
type Runner interface {
	// Check fails for an action that the runner can never build.
	Check(context.Context, *action.Action) error
	Build(context.Context, action.Order) (action.Outcome, error)
	Test(context.Context, *action.Action, suite.Selection) suite.Result
	Close()
}

// An Executor is one run of a graph.
type Executor struct {
	options      Options
	machine      *machine.Machine
	tasks, roots []*task
	sources      action.Sources
	store        *store.Store
	events       *event.Log
	runner       Runner
	around       action.Surroundings
	providers    map[string]string // see recipes.Graph
	// attempt returns around.Attempt, and makes later runs know it.
	attempt func() string
	// distsOnly is set if nothing follows the run that needs further stages.
	distsOnly bool
	// afterwards, unless nil, is part of the run and follows the build.
	afterwards func(failed bool) error

	bookkeeping chan struct{} // held while restoring or copying
}

func newExecutor(graph *recipes.Graph, m *machine.Machine, options Options) *Executor {
	e := &Executor{
		options: options, machine: m, providers: graph.Providers, events: &event.Log{Receiver: options.Emit},
		store: &store.Store{Cache: m.Cache, Off: options.NoCache}, bookkeeping: make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
	}
	e.tasks, e.roots = newTasks(graph, options.BuildDir)
	for _, t := range e.tasks {
		t.part = options.Parts[t.Node.ID]
	}
	e.sources = &source.Store{
		Dir: m.Cache.Path(cache.Sources), MemoDir: m.Cache.Path(cache.Memos), Offline: options.Offline, Hold: m.Cache.Hold,
		Progress: func(p source.Progress) {
			kind := event.DownloadProgress
			if p.Finished {
				kind = event.DownloadFinished
			}
			e.events.Emit(event.Event{Kind: kind, Text: p.Name, Done: p.Done, Total: p.Total})
		},
	}
	return e
}

// attemptName is the file that names the runs which try to finish one build. It goes when one has.
const attemptName = "attempt"

// open learns which results are this build directory's, and sets up the runner.
func (e *Executor) open(forWriting bool) error {
	o, dir := e.options, e.options.BuildDir
	identity, err := dir.Identity(forWriting)
	if err != nil {
		return err
	}
	attempt, _ := os.ReadFile(dir.State(attemptName))
	e.around = action.Surroundings{
		Host: e.machine.Host, Disk: facts.NewDisk(e.machine.Finder.Memo, string(dir)), TrustsUnobserved: o.TrustUnobserved,
		// The first survives a move. The second is for a result that holds the path.
		Scopes:  []string{digest.OfStrings(identity).String(), digest.OfStrings(identity, string(dir)).String()},
		Attempt: cmp.Or(string(attempt), rand.Text()),
		Providers: sync.OnceValue(func() map[string]string {
			providers := map[string]string{}
			for name, recipe := range e.providers {
				providers[strings.ToLower(name)] = recipe
			}
			return providers
		}),
	}
	e.attempt = sync.OnceValue(func() string {
		_ = fsx.Update(dir.State(attemptName), []byte(e.around.Attempt)) // without it, the next run starts over
		return e.around.Attempt
	})
	if s := o.Slurm; s != nil {
		e.runner = &slurm.Runner{
			Client: &slurm.Client{Partition: s.Partition, Account: s.Account, Constraint: s.Constraint, Gres: s.Gres}, CPUs: s.CPUs,
			Options: o.Options, CacheLimit: o.CacheLimit, Dir: dir, Machine: e.machine, Sources: e.sources, Providers: e.providers, Events: e.events,
		}
	} else {
		e.runner = &local.Runner{
			Options: o.Options, Dir: dir, Machine: e.machine, Disk: e.around.Disk, Sources: e.sources, Providers: e.providers,
			Events: e.events, Attempt: e.attempt,
		}
	}
	return e.store.OpenRemote(o.RemoteCache, e.events.Warner(""))
}

// locked does work while holding the build directory.
func (e *Executor) locked(ctx context.Context, work func() error) error {
	dir := e.options.BuildDir
	unlock, err := dir.Lock(ctx, e.events.Notify)
	if err != nil {
		return err
	}
	defer unlock()
	if err := e.open(true); err != nil {
		return err
	}
	compareSettings(dir, e.options.Settings, e.events)
	defer e.store.Prune(e.options.CacheLimit)
	defer e.events.Close()
	defer e.runner.Close()
	if err := work(); err != nil || slices.ContainsFunc(e.tasks, func(t *task) bool { return !t.part.IsWhole() }) {
		return err
	}
	return os.RemoveAll(dir.State(attemptName))
}

// compareSettings tells which settings differ from the last run's: a forgotten flag is a costly way to find out.
func compareSettings(dir layout.Dir, settings map[string]string, events *event.Log) {
	last, err := fsx.ReadJSON[map[string]string](dir.State("settings"))
	if settings == nil || err == nil && maps.Equal(last, settings) {
		return
	}
	names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(last)), maps.Keys(settings))))
	for _, name := range slices.Compact(names) {
		if err == nil && settings[name] != last[name] {
			events.Notify(fmt.Sprintf("%s is %s; in the last run it was %s", name, cmp.Or(settings[name], "the default"), cmp.Or(last[name], "the default")))
		}
	}
	_ = fsx.WriteJSON(dir.State("settings"), settings)
}

func (e *Executor) execute(ctx context.Context) error {
	start, o := time.Now(), e.options
	if e.plan(ctx); e.distsOnly {
		e.leaveUnneededRemote(ctx)
	}
	// Nothing compiles until every source is here: a missing one must not cost an hour first.
	if o.KeepGoing || e.obstacles() == nil {
		e.fetchSources(ctx, e.mayBuild)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err := e.obstacles(); err != nil && !o.KeepGoing {
		return err
	}
	if e.afterwards != nil || slices.ContainsFunc(e.tasks, func(t *task) bool { return t.state != event.Current || e.mayBuild(t) }) {
		e.events.Record(o.BuildDir.Events())
		e.prioritize()
	}
	e.events.Emit(event.Event{Kind: event.RunStarted, Nodes: e.planned(), Cells: o.Cells, Jobs: o.Limits.Jobs})
	var failed atomic.Bool
	_ = walk(ctx, e.tasks, func(untilFailure context.Context, t *task, awaitDeps func()) error {
		if e.complete(untilFailure, t, awaitDeps); t.state.HasStage() {
			e.push(ctx, t)
		} else if t.state == event.Failed {
			if failed.Store(true); !o.KeepGoing {
				return ErrFailed
			}
		}
		return nil
	})
	err := e.store.AwaitPushes()
	if failed.Load() && err != nil {
		e.events.Warner("")(err.Error())
	}
	if failed.Load() {
		err = ErrFailed
	}
	if e.afterwards != nil && ctx.Err() == nil && (err == nil || failed.Load()) {
		err = cmp.Or(e.afterwards(failed.Load()), err)
	}
	e.mergeCompileCommands()
	e.events.Emit(event.Event{Kind: event.RunFinished, Seconds: time.Since(start).Seconds()})
	return cmp.Or(ctx.Err(), err)
}

// mergeCompileCommands lists the commands of each task's result, or of its tree if that is what the user works in. It never fails a run.
func (e *Executor) mergeCompileCommands() {
	var parts []compiledb.Part
	for _, t := range e.tasks {
		part := compiledb.Part{ID: t.Node.ID, Origin: t.Origin, Variants: t.Variants()}
		if t.state.HasStage() && t.part.IsWhole() {
			part.Commands = t.Result.CompileCommands
		} else {
			part.Commands = compiledb.OfTree(t.Dir)
		}
		parts = append(parts, part)
	}
	if err := compiledb.Merge(e.options.BuildDir, parts, e.machine.Cache); err != nil {
		e.events.Warner("")("compile_commands.json is not merged: " + err.Error())
	}
}

// walk visits all tasks at once. A visit calls awaitDeps before it looks at its
// dependencies. The first error ends the context of the others.
func walk(ctx context.Context, tasks []*task, visit func(_ context.Context, t *task, awaitDeps func()) error) error {
	done := make(map[*task]chan struct{}, len(tasks))
	for _, t := range tasks {
		done[t] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range tasks {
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

// each visits tasks, some at a time and in no order.
func each(tasks []*task, atOnce int, visit func(*task)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, t := range slices.Backward(tasks) { // roots have the most to look at
		group.Go(func() error {
			visit(t)
			return nil
		})
	}
	_ = group.Wait()
}
