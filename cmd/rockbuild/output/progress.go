package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/suite"
)

// progress is what the events so far add up to.
type progress struct {
	nodes     []*node // each after its dependencies
	byID      map[string]*node
	cells     []event.Cell
	running   []*activity // in the order of their start
	downloads []*activity
	failures  []event.Event
	dists     []string
	lastBuild map[string]float64 // seconds of this run's latest build, by recipe
	started   time.Time
	finished  bool
	seconds   float64
}

type node struct {
	event.Planned
	cells   []string    // those that need it
	outcome event.State // empty until it has finished
	took    float64
	dist    string
	tests   suite.Outcome // empty unless it is tested
	cases   []suite.Case
}

// An activity is a running node or download.
type activity struct {
	name        string
	step        event.Step
	done, total int64
	since       time.Time
	mentioned   time.Time // when the plain output last showed it to be alive
}

func newProgress() *progress {
	return &progress{byID: map[string]*node{}, lastBuild: map[string]float64{}}
}

func (p *progress) node(id string) *node {
	if p.byID[id] == nil {
		p.byID[id] = &node{Planned: event.Planned{Node: id}}
		p.nodes = append(p.nodes, p.byID[id])
	}
	return p.byID[id]
}

func (n *node) recipe() string {
	name, _, _ := strings.Cut(n.Node, "@")
	return name
}

// label names a node for people: a matrix variant's ID says nothing to them.
func (n *node) label() string {
	switch len(n.cells) {
	case 0:
		return n.Node
	case 1:
		return n.recipe() + " " + n.cells[0]
	}
	return fmt.Sprintf("%s %s and %d more", n.recipe(), n.cells[0], len(n.cells)-1)
}

func (p *progress) apply(e event.Event) {
	switch e.Kind {
	case event.RunStarted:
		p.start(e)
	case event.DownloadProgress:
		download := begin(&p.downloads, e.Text, e.Time)
		download.done, download.total = e.Done, e.Total
	case event.DownloadFinished:
		end(&p.downloads, e.Text)
	case event.NodeStarted, event.StepStarted, event.StepProgress:
		running := begin(&p.running, e.Node, e.Time)
		if running.step, running.done, running.total = e.Step, e.Done, e.Total; e.Kind != event.StepProgress {
			running.mentioned = e.Time
		}
	case event.NodeFinished:
		end(&p.running, e.Node)
		n := p.node(e.Node)
		if n.outcome, n.took = e.State, e.Seconds; e.State == event.Built {
			p.lastBuild[n.recipe()] = e.Seconds
		}
	case event.StepFinished:
		if p.node(e.Node).outcome != "" { // a step for its tests, which no NodeFinished follows
			end(&p.running, e.Node)
		}
	case testsFinished:
		n := p.node(e.Node)
		n.tests, n.took = suite.Outcome(e.State), n.took+e.Seconds
	case event.DistReady:
		p.node(e.Node).dist, p.dists = e.Path, append(p.dists, e.Path)
	case event.RunFinished:
		p.finished, p.seconds, p.running = true, e.Seconds, nil
	}
	if e.Failure != nil {
		p.failures = append(p.failures, e)
	}
}

func (p *progress) start(e event.Event) {
	p.started, p.cells = e.Time, e.Cells
	for _, planned := range e.Nodes {
		p.node(planned.Node).Planned = planned
	}
	for _, cell := range e.Cells {
		for _, n := range p.closure(cell.Roots) {
			n.cells = append(n.cells, cell.Name)
		}
	}
}

// closure lists the nodes with these IDs and all that they need.
func (p *progress) closure(ids []string) (nodes []*node) {
	seen := map[string]bool{}
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		if !seen[ids[0]] {
			n := p.node(ids[0])
			seen[n.Node], nodes, ids = true, append(nodes, n), append(ids, n.Deps...)
		}
	}
	return nodes
}

// begin returns the activity of that name, which it adds if need be.
func begin(list *[]*activity, name string, now time.Time) *activity {
	for _, a := range *list {
		if a.name == name {
			return a
		}
	}
	a := &activity{name: name, since: now, mentioned: now}
	*list = append(*list, a)
	return a
}

func end(list *[]*activity, name string) {
	*list = slices.DeleteFunc(*list, func(a *activity) bool { return a.name == name })
}

// count says how many nodes ended in one of the states.
func (p *progress) count(states ...event.State) (count int) {
	for _, n := range p.nodes {
		if slices.Contains(states, n.outcome) {
			count++
		}
	}
	return count
}

// tally is the last word on a run, as in "2 built, 1 failed in 3.0s".
func (p *progress) tally() string {
	var counts []string
	for _, state := range []event.State{
		event.Built, event.Cached, event.Current, event.Partial,
		event.Failed, event.Skipped, event.Interrupted,
	} {
		if n := p.count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, words(state)))
		}
	}
	tally := cmp.Or(strings.Join(counts, ", "), "nothing built") + " in " + Duration(p.seconds)
	if slices.ContainsFunc(p.nodes, func(n *node) bool { return n.tests == suite.Failed }) {
		tally += "; tests FAILED"
	}
	return tally
}

func words(state event.State) string { return strings.ReplaceAll(string(state), "-", " ") }

// secondsLeft estimates the rest of the run from earlier builds. It gives 0 if a node has none, or all are overdue.
func (p *progress) secondsLeft(now time.Time) float64 {
	elapsed := map[string]float64{}
	for _, a := range p.running {
		elapsed[a.name] = now.Sub(a.since).Seconds()
	}
	var work, longest float64
	finish := map[string]float64{}
	for _, n := range p.nodes {
		var own float64
		if n.outcome == "" && (n.State == event.Stale || n.State == event.Pending) {
			expected := cmp.Or(p.lastBuild[n.recipe()], n.Seconds)
			if expected == 0 {
				return 0
			}
			own = max(expected-elapsed[n.Node], 0)
		}
		for _, dep := range n.Deps {
			finish[n.Node] = max(finish[n.Node], finish[dep])
		}
		finish[n.Node] += own
		work, longest = work+own, max(longest, finish[n.Node])
	}
	// The earlier builds shared the machine too, so their times need no scaling.
	return max(longest, work/float64(max(len(p.running), 1)))
}

// stepText is a running node's step and count, as in "build [3/10]".
func (a *activity) stepText() string {
	if a.total > 0 {
		return fmt.Sprintf("%s [%d/%d]", a.step, a.done, a.total)
	}
	return cmp.Or(string(a.step), "prepare")
}

// sizeText is how far a download is, as in "1.0 MB of 4.0 MB".
func (a *activity) sizeText() string {
	if a.total > 0 {
		return humanize.Bytes(uint64(a.done)) + " of " + humanize.Bytes(uint64(a.total))
	}
	return humanize.Bytes(uint64(a.done))
}
