package orchestrator

import (
	"fmt"
	"slices"

	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

// A task is an action with what the executor knows of it. Only its own goroutine
// writes to it; dependents read it once the walk has told them that it is done.
type task struct {
	*action.Action
	deps   []*task
	isRoot bool
	part   action.Part // of its work that is wanted
	shell  *action.Shell

	state   event.State // set only by become
	reasons action.Reasons

	// From the survey.
	last        *cache.Result // what the stage is said to hold; nil for none
	isOutdated  bool          // an earlier release said it
	distClosure string        // see store.DistClosure
	obstacle    error         // why it cannot be built at all

	standing []*cache.Result // see action.Order
	// leftRemote is set if the result is known, but its stage is not downloaded.
	leftRemote bool
	priority   int64
}

// transitions is the life of a task. It is assessed once for the plan, and again
// whenever its inputs turn out otherwise. Built, Partial and the states of failure are final.
var transitions = func() map[event.State][]event.State {
	assessed := []event.State{event.Current, event.Cached, event.Stale}
	stopped := []event.State{event.Failed, event.Skipped, event.Interrupted}
	return map[event.State][]event.State{
		"":            append([]event.State{event.Pending}, assessed...),
		event.Pending: slices.Concat(assessed, stopped),
		event.Current: slices.Concat(assessed, stopped),
		event.Cached:  slices.Concat(assessed, stopped),
		event.Stale:   slices.Concat(assessed, stopped, []event.State{event.Built, event.Partial}),
		event.Built:   stopped, // its dist may yet fail
	}
}()

func (t *task) become(state event.State, reasons action.Reasons) {
	if !slices.Contains(transitions[t.state], state) {
		panic(fmt.Sprintf("%s went from %q to %q", t.Node.ID, t.state, state))
	}
	t.state, t.reasons = state, reasons
}

func newTasks(graph *recipes.Graph, dir layout.Dir) (tasks, roots []*task) {
	byID := make(map[string]*task, len(graph.Nodes))
	for _, a := range action.NewGraph(graph, dir) {
		t := &task{Action: a}
		for _, dep := range a.Deps {
			t.deps = append(t.deps, tasks[dep.Index])
		}
		tasks, byID[a.Node.ID] = append(tasks, t), t
	}
	for _, id := range graph.Roots {
		byID[id].isRoot, roots = true, append(roots, byID[id])
	}
	return tasks, roots
}

func actionsOf(tasks []*task) (actions []*action.Action) {
	for _, t := range tasks {
		actions = append(actions, t.Action)
	}
	return actions
}

func (t *task) depsWhere(test func(*task) bool) (ids []string) {
	for _, dep := range t.deps {
		if test(dep) {
			ids = append(ids, dep.Node.ID)
		}
	}
	return ids
}

// explain says why a task's stage is not right as it is.
func (t *task) explain(verdict action.Verdict) (reasons action.Reasons) {
	if t.IsPrebuilt() && (t.last == nil || action.Value(t.last.Inputs, action.Setting, action.PrebuiltInput) == "") {
		return action.Because("it is given as prebuilt, in " + t.Origin)
	} else if t.last != nil {
		if reasons = action.Explain(t.Action, t.last, t.Inputs, verdict); len(reasons.Texts) == 0 {
			return action.Because(action.DescribeStageDamage(t.Action, t.last))
		}
	}
	if step, unfinished := local.Unfinished(t.Action); unfinished && step == "" {
		reasons.Texts = append(reasons.Texts, "only a part of it was built")
	} else if unfinished {
		reasons.Texts = slices.Insert(reasons.Texts, 0, fmt.Sprintf("its %s step did not finish", step))
	} else if t.last == nil {
		return t.whyNoResult()
	}
	return reasons
}

// reasonsForSteps puts first what was edited since the last step. After a partial build, the last result is older than that.
func (t *task) reasonsForSteps() []string {
	if t.part.IsWhole() {
		return t.reasons.Texts
	}
	edits := action.EditsSinceLastStep(t.Action).Texts
	older := slices.DeleteFunc(slices.Clone(t.reasons.Texts), func(text string) bool { return slices.Contains(edits, text) })
	if len(edits)+len(older) == 0 {
		return []string{"its build tree is needed"}
	}
	return append(edits, older...)
}

func (t *task) whyNoResult() action.Reasons {
	if t.isOutdated {
		return action.Because("its result is from a release of rockbuild that did not observe builds")
	} else if edits := action.EditsSinceLastStep(t.Action); len(edits.Texts) > 0 {
		return edits
	}
	return action.Because("not built here before")
}

// explainAlone is explain for a task whose dependencies are yet to be built. It gives no reason if only they can.
func (t *task) explainAlone(now action.Situation) action.Reasons {
	if t.last == nil {
		return t.whyNoResult()
	}
	now.Inputs = t.OwnInputs.With(slices.DeleteFunc(slices.Clone(t.last.Inputs), func(input cache.Input) bool {
		isAboutDep := input.Kind == action.Edge || input.Kind == action.Dependency || input.Kind == action.Indirect
		return !isAboutDep || !slices.ContainsFunc(t.Deps, func(dep *action.Action) bool { return dep.Node.Name == input.Name })
	})...)
	return action.Explain(t.Action, t.last, now.Inputs, action.Judge(t.last, now))
}
