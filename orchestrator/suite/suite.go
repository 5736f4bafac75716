// Package suite knows how to start each test runner, and how to read what it found.
package suite

import (
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/recipes"
)

// An Outcome is how a test, or all tests of a node, ended.
type Outcome string

// The outcomes. The last two are for nodes only.
const (
	Passed   Outcome = "passed"
	Failed   Outcome = "failed"
	Skipped  Outcome = "skipped"
	NoTests  Outcome = "no-tests"
	NotBuilt Outcome = "not-built"
)

// A Case is one test.
type Case struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds"`
	Output  string  `json:"-"`
}

// A Suite is a step that runs tests.
type Suite struct {
	buildsys.Step
	// Whole is set if the runner cannot select or time single tests. It then counts as one test, named as its recipe.
	Whole bool
	// Needs are the targets that the tests name. It holds buildsys.All if some test names none.
	Needs []string
	// Cases reads the results once the step has ended, well or not. It may be nil.
	Cases func() ([]Case, error)
}

// SkipCode is the exit code by which a test says that it was skipped, as in Automake and Meson.
const SkipCode = 77

// Count returns how many cases ended in one way.
func Count(cases []Case, outcome Outcome) (n int) {
	for _, c := range cases {
		if c.Outcome == outcome {
			n++
		}
	}
	return n
}

// Overall is Passed only if some test passed and none failed.
func Overall(cases []Case) Outcome {
	for _, outcome := range []Outcome{Failed, Passed, Skipped} {
		if Count(cases, outcome) > 0 {
			return outcome
		}
	}
	return NoTests
}

// A Result is how the tests of one root ended.
type Result struct {
	Node    string  `json:"node"` // its ID
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"` // unless it passed
	Seconds float64 `json:"seconds"`
	// Cases has one named as the recipe for whatever befell the node as a whole.
	Cases   []Case         `json:"cases,omitempty"`
	Failure *event.Failure `json:"failure,omitempty"` // of a step that ran for the tests
}

// Whole returns the result of a node whose tests all ended in one way.
func Whole(node *recipes.Node, outcome Outcome, reason string) Result {
	return Result{Node: node.ID, Outcome: outcome, Reason: reason, Cases: []Case{{Name: node.Name, Outcome: outcome, Reason: reason}}}
}
