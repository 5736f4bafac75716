package output

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/suite"
)

// A cellResult is how one cell of a matrix ended.
type cellResult struct {
	event.Cell
	State   event.State   `json:"state"`
	Tests   suite.Outcome `json:"tests,omitempty"`
	Seconds float64       `json:"seconds"` // of all its nodes, shared ones too
	Dists   []string      `json:"dists,omitempty"`
}

// cellResults gives each cell the worst state of its nodes. A cell without nodes was left out.
func (p *progress) cellResults() (results []cellResult) {
	for _, cell := range p.cells {
		result, nodes := cellResult{Cell: cell}, p.closure(cell.Roots)
		result.State = cmp.Or(worst(nodes, func(n *node) event.State { return n.outcome },
			event.Failed, event.Interrupted, event.Skipped, event.Built, event.Cached, event.Current,
		), event.Skipped)
		result.Tests = worst(nodes, func(n *node) suite.Outcome { return n.tests },
			suite.Failed, suite.NotBuilt, suite.Passed, suite.Skipped, suite.NoTests)
		for _, n := range nodes {
			if result.Seconds += n.took; n.dist != "" && slices.Contains(cell.Roots, n.Node) {
				result.Dists = append(result.Dists, n.dist)
			}
		}
		results = append(results, result)
	}
	return results
}

// worst returns the first of some values that any of the nodes has.
func worst[T ~string](nodes []*node, of func(*node) T, worstFirst ...T) T {
	for _, value := range worstFirst {
		if slices.ContainsFunc(nodes, func(n *node) bool { return of(n) == value }) {
			return value
		}
	}
	return ""
}

// cellRows is the table of a matrix's cells, from its heading to its total.
func (p *progress) cellRows() [][]string {
	rows := [][]string{{"CELL", "STATUS", "TIME", "DIST"}}
	here, _ := os.Getwd()
	var passed int
	for _, cell := range p.cellResults() {
		if cell.State.HasStage() && cell.Tests != suite.Failed {
			passed++
		}
		for i, dist := range cell.Dists {
			cell.Dists[i], _ = relativeTo(here, dist)
		}
		rows = append(rows, []string{cell.Name, strings.Replace(status(cell.State, cell.Tests), "failed", "FAILED", 1), Duration(cell.Seconds), strings.Join(cell.Dists, " ")})
	}
	return append(rows, []string{"total", fmt.Sprintf("%d of %d ok", passed, len(p.cells)), Duration(p.seconds), ""})
}

// status says how a node or a cell ended, and its tests if they were run.
func status(state event.State, tests suite.Outcome) string {
	text := words(state)
	if tests == suite.NoTests {
		text += ", no tests"
	} else if tests != "" && tests != suite.NotBuilt {
		text += ", tests " + string(tests)
	}
	return text
}

// relativeTo shortens an absolute path if it is inside dir.
func relativeTo(dir, path string) (_ string, inside bool) {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsAbs(path) && filepath.IsLocal(relative) {
		return relative, true
	}
	return path, false
}
