package report

import (
	"cmp"
	"slices"
	"sort"
)

// A Link is one node's part of the critical path.
type Link struct {
	Node string `json:"node"`
	Span
	Steps []*Step `json:"steps,omitempty"`
}

// longestChain is the chain of dependencies whose nodes took longest together: no number of cores makes a run shorter than it.
func longestChain(r *Report) (path []Link) {
	type chain struct {
		seconds float64
		last    *Node
		rest    *chain
	}
	chains := map[string]*chain{}
	var longest *chain
	for _, node := range r.Nodes { // dependencies come first
		own := &chain{seconds: node.Work, last: node}
		for _, id := range node.Deps {
			if below := chains[id]; below != nil && below.seconds+node.Work > own.seconds {
				own.seconds, own.rest = below.seconds+node.Work, below
			}
		}
		if chains[node.ID] = own; longest == nil || own.seconds > longest.seconds {
			longest = own
		}
	}
	for ; longest != nil; longest = longest.rest {
		if node := longest.last; node.Work > 0 {
			path = append(path, Link{node.ID, Span{node.Start, node.Work}, node.Steps})
		}
	}
	slices.Reverse(path)
	return path
}

// latestChain guesses the critical path from times alone. Going back from the step that ended
// last, each is taken to have waited for the one that succeeded last before it began.
func latestChain(r *Report) (path []Link) {
	const (
		rounding = 0.001
		handOver = 1.0 // between two steps of one node, in which others may end by chance
	)
	steps := r.steps()
	slices.SortStableFunc(steps, func(a, b *Step) int { return cmp.Compare(a.End(), b.End()) })
	for i := len(steps) - 1; i >= 0; {
		step := steps[i]
		if len(path) == 0 || path[len(path)-1].Node != step.Node {
			path = append(path, Link{Node: step.Node})
		}
		link := &path[len(path)-1]
		link.Span, link.Steps = Span{step.Start, link.Seconds + step.Seconds}, slices.Insert(link.Steps, 0, step)

		i = sort.Search(i, func(j int) bool { return steps[j].End() > step.Start+rounding }) - 1
		for i >= 0 && (steps[i].Unfinished || steps[i].ExitCode != 0) {
			i--
		}
		for j := i; j >= 0 && steps[j].End() >= steps[i].End()-handOver; j-- {
			if steps[j].Node == step.Node {
				i = j
				break
			}
		}
	}
	slices.Reverse(path)
	return path
}
