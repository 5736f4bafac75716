// Package report says where the time of a run went, from its events or from a folder of step logs.
package report

import (
	"cmp"
	"slices"
	"time"

	"rockbuild/orchestrator/event"
)

// The states that only a report knows.
const (
	Unfinished event.State = "unfinished"  // the record ends while the node runs
	NotStarted event.State = "not-started" // the record ends before that
)

// A Report describes one run. Each Start in it is in seconds since Started.
type Report struct {
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Jobs    int       `json:"jobs,omitempty"`
	// Inferred means that only logs were read: the critical path is a guess, and the times of sources are lower bounds.
	Inferred bool     `json:"inferred"`
	Notes    []string `json:"notes,omitempty"`

	States         map[event.State]int `json:"states"`
	Compiles       int                 `json:"compiles"`
	CachedCompiles int                 `json:"cached_compiles"`
	// WholeCompiles counts the GPU compiles that were not split by target.
	WholeCompiles       int   `json:"whole_compiles"`
	CachedWholeCompiles int   `json:"cached_whole_compiles"`
	Largest             *Step `json:"largest_step,omitempty"` // by peak memory

	CriticalSeconds float64  `json:"critical_seconds"`
	CriticalPath    []Link   `json:"critical_path,omitempty"`
	SlowestSteps    []*Step  `json:"slowest_steps,omitempty"`
	SlowestSources  []Source `json:"slowest_sources,omitempty"`

	Cells []Cell  `json:"cells,omitempty"`
	Nodes []*Node `json:"nodes"`

	top  int // the length of the lists of the slowest
	byID map[string]*Node
}

// A Span is a stretch of the run.
type Span struct {
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
}

// End is when the span ended.
func (s Span) End() float64 { return s.Start + s.Seconds }

// A Node is what happened to one node. Its span holds its steps.
type Node struct {
	ID    string      `json:"node"`
	State event.State `json:"state"`
	Span
	Work     float64        `json:"work_seconds"` // its seconds, less any wait between steps, as for its tests
	Deps     []string       `json:"deps,omitempty"`
	Reasons  []string       `json:"reasons,omitempty"`
	Steps    []*Step        `json:"steps,omitempty"`
	Critical bool           `json:"critical,omitempty"`
	Failure  *event.Failure `json:"failure,omitempty"`
}

// A Step is one step that ran.
type Step struct {
	Node string     `json:"node"`
	Name event.Step `json:"step"`
	Span
	ExitCode   int    `json:"exit_code,omitempty"`
	PeakMemory int64  `json:"peak_memory,omitempty"` // of its largest process
	Unfinished bool   `json:"unfinished,omitempty"`
	Critical   bool   `json:"critical,omitempty"`
	Log        string `json:"log"`
}

// A Source is one compile.
type Source struct {
	Node string `json:"node"`
	event.Compile
}

// A Cell is how one combination of a matrix ended.
type Cell struct {
	event.Cell
	State   event.State `json:"state"`
	Seconds float64     `json:"seconds"`          // of all the nodes that it needs, shared ones too
	Failed  string      `json:"failed,omitempty"` // the node at fault
}

func newReport(top int) *Report {
	return &Report{top: top, byID: map[string]*Node{}, States: map[event.State]int{}}
}

// node returns the node with this ID, adding it if it is new.
func (r *Report) node(id string) *Node {
	if r.byID[id] == nil {
		r.byID[id] = &Node{ID: id, State: NotStarted}
		r.Nodes = append(r.Nodes, r.byID[id])
	}
	return r.byID[id]
}

func (r *Report) steps() (steps []*Step) {
	for _, node := range r.Nodes {
		steps = append(steps, node.Steps...)
	}
	return steps
}

// addSource keeps the list of the slowest in order, and no longer than it is to be.
func (r *Report) addSource(source Source) {
	if r.isSlow(source.Seconds) {
		at := slices.IndexFunc(append(r.SlowestSources, Source{}), func(other Source) bool { return other.Seconds < source.Seconds })
		r.SlowestSources = slices.Insert(r.SlowestSources, at, source)[:min(r.top, len(r.SlowestSources)+1)]
	}
}

func (r *Report) isSlow(seconds float64) bool {
	return seconds > 0 && (len(r.SlowestSources) < r.top || seconds > r.SlowestSources[r.top-1].Seconds)
}

// summarize derives the totals from the nodes' steps.
func (r *Report) summarize() {
	for _, node := range r.Nodes {
		node.settle()
		r.States[node.State]++
		r.Seconds = max(r.Seconds, node.End())
	}
	steps := r.steps()
	for _, step := range steps {
		if step.PeakMemory > 0 && (r.Largest == nil || step.PeakMemory > r.Largest.PeakMemory) {
			r.Largest = step
		}
	}
	slices.SortStableFunc(steps, func(a, b *Step) int { return cmp.Compare(b.Seconds, a.Seconds) })
	r.SlowestSteps = steps[:min(r.top, len(steps))]
	for i := range r.Cells {
		r.settleCell(&r.Cells[i])
	}
	if r.Inferred {
		r.CriticalPath = latestChain(r)
	} else {
		r.CriticalPath = longestChain(r)
	}
	for _, link := range r.CriticalPath {
		r.CriticalSeconds += link.Seconds
		r.byID[link.Node].Critical = true
		for _, step := range link.Steps {
			step.Critical = true
		}
	}
}

// settle makes a node's span and state agree with its steps.
func (n *Node) settle() {
	built := n.Span // as its NodeFinished event has it, before any tests
	n.Work = built.Seconds
	for _, step := range n.Steps {
		if n.Span == (Span{}) {
			n.Span = step.Span
		}
		start := min(n.Start, step.Start)
		n.Span = Span{start, max(n.End(), step.End()) - start}
		if step.Start >= built.End() {
			n.Work += step.Seconds
		}
		if step.ExitCode != 0 && n.State != event.Interrupted {
			if n.State = event.Failed; n.Failure == nil {
				n.Failure = step.failure()
			}
		} else if step.Unfinished && n.State != event.Failed {
			n.State = Unfinished
		}
	}
}

// settleCell gives a cell the worst state among the nodes that it needs.
func (r *Report) settleCell(cell *Cell) {
	order := []event.State{
		event.Current, event.Cached, event.Built, event.Partial,
		NotStarted, event.Skipped, Unfinished, event.Interrupted, event.Failed,
	}
	cell.State = event.Skipped // if it has no roots
	seen := map[string]bool{}
	for queue := slices.Clone(cell.Roots); len(queue) > 0; queue = queue[1:] {
		node := r.byID[queue[0]]
		if node == nil || seen[node.ID] {
			continue
		}
		if len(seen) == 0 || slices.Index(order, node.State) > slices.Index(order, cell.State) {
			cell.State = node.State
		}
		if node.State == event.Failed {
			cell.Failed = node.ID
		}
		seen[node.ID], queue = true, append(queue, node.Deps...)
		cell.Seconds += node.Work
	}
}
