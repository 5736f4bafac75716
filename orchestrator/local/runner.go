// Package local runs the steps of an action on this machine, under observation.
package local

import (
	"context"
	"fmt"
	"sync"
	"time"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/once"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/proc"
	"rockbuild/stage/cache"
)

// Options are the choices for a Runner. None of them changes what a node installs.
type Options struct {
	Binary  string // the path of rockbuild itself, which is the compile launcher too
	Limits  budget.Limits
	Timeout time.Duration // for each step of a recipe that names none
	// NoCache uses and fills no cache of stages, objects or probes.
	NoCache bool
	// Unsplit compiles each HIP source with one command.
	Unsplit bool
	// Output asks for a StepOutput event for each line.
	Output bool
	// TrustUnobserved reuses and shares the results of steps that could not be observed.
	TrustUnobserved bool
}

// A Runner runs the steps of a graph's actions.
type Runner struct {
	Options
	Dir       layout.Dir
	Machine   *machine.Machine
	Disk      *facts.Disk
	Sources   action.Sources
	Providers map[string]string // see recipes.Graph
	Events    *event.Log
	// Attempt names the runs that try to finish one build. It is called only if a step is not observed.
	Attempt func() string

	start      sync.Once
	turns      *gate
	detections *buildsys.Detections
	budget     *budget.Server
	startErr   error
	blindness  sync.Once
	cachePaths once.Map[string, string]
}

// prepare sets up what only a run with steps needs.
func (r *Runner) prepare() error {
	r.start.Do(func() {
		// One node more than there are cores covers the moments in which a node compiles nothing.
		r.turns = newGate(min(r.Limits.Jobs+1, 2*r.Limits.Jobs-1))
		r.detections = &buildsys.Detections{Dir: r.cachePath(cache.Compiles) + "/detection", Disk: r.Disk, Hold: r.Machine.Cache.Hold}
		r.budget, r.startErr = budget.Listen(r.Limits, r.Machine.Cache.Path("memory-history"))
	})
	return r.startErr
}

func (r *Runner) cachePath(section string) string {
	path, _ := r.cachePaths.Do(section, func() (string, error) { return layout.RealPath(r.Machine.Cache.Path(section)), nil })
	return path
}

// Close keeps what was learnt of the steps' needs.
func (r *Runner) Close() {
	if r.budget != nil {
		r.budget.Close()
		r.Machine.Costs().Save()
	}
}

// Check finds nothing: whatever has a key can be built here.
func (*Runner) Check(context.Context, *action.Action) error { return nil }

// inTurn waits until a node may run steps, and calls work with its folder ready for them.
func (r *Runner) inTurn(ctx context.Context, order action.Order, work func(*builder) error) error {
	if err := r.prepare(); err != nil {
		return err
	}
	if err := r.turns.enter(ctx, order.Priority); err != nil {
		return err
	}
	defer r.turns.leave()
	b := &builder{runner: r, Order: order, visible: order.Visible(), start: time.Now(), warn: r.Events.Warner(order.Node.ID), announce: func() {}}
	release, edited, err := r.Dir.Occupy(order.Node.ID, b.warn)
	if err != nil {
		return err
	}
	defer release()
	defer b.close()
	b.spoilt = proc.KillSurvivors(order.Dir.State("session")) && buildsys.UsesMake(order.Node) || edited
	return work(b)
}

// canObserve reports whether steps can be observed, and says so once if not.
func (r *Runner) canObserve() bool {
	obstacle := proc.CanObserve()
	if obstacle != nil && !r.TrustUnobserved {
		r.blindness.Do(func() {
			r.Events.Warner("")(fmt.Sprintf("steps cannot be observed (%v), %s", obstacle, machine.Unobserved))
		})
	}
	return obstacle == nil
}

// Build runs the steps that an action still needs.
func (r *Runner) Build(ctx context.Context, order action.Order) (outcome action.Outcome, _ error) {
	err := r.inTurn(ctx, order, func(b *builder) (err error) {
		if err := b.open(ctx); err != nil {
			return err
		}
		b.announce = sync.OnceFunc(func() {
			r.Events.Emit(event.Event{Kind: event.NodeStarted, Node: order.Node.ID, Reasons: order.Reasons})
		})
		if order.IsWhole() { // a part may well need no step
			b.announce()
		}
		outcome, err = b.build(ctx)
		outcome.Start = b.start
		warnOfLeftOut(b)
		return err
	})
	return outcome, err
}

// A Progress is how far the steps for one key have come, over all the runs that tried them.
type Progress struct {
	Key  digest.Digest
	Step event.Step // empty once a part of the node is built
	Cost machine.Cost
}

const progressName = "progress"

// Unfinished returns the step at which an action's steps stopped, if they were begun for its present inputs.
func Unfinished(a *action.Action) (event.Step, bool) {
	progress, err := fsx.ReadJSON[Progress](a.Dir.State(progressName))
	return progress.Step, err == nil && progress.Key == digest.Digest(a.Inputs.Key())
}
