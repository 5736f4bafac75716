package output

import (
	"fmt"
	"strings"
	"time"

	"rockbuild/orchestrator"
	"rockbuild/orchestrator/suite"
)

const testsFinished orchestrator.Kind = "tests-finished" // Node, State (the outcome), Text, Seconds, and Failure if they failed

// TestsFinished makes an event of a root's test result, so that a display can give it to the root's cells.
func TestsFinished(result orchestrator.TestResult) orchestrator.Event {
	e := orchestrator.Event{
		Kind: testsFinished, Time: time.Now(), Node: result.Node, State: orchestrator.State(result.Outcome),
		Text: result.Reason, Seconds: result.Seconds,
	}
	if result.Outcome != suite.Passed && result.Outcome != suite.Failed {
		return e
	}
	var counts []string
	for _, outcome := range []suite.Outcome{suite.Passed, suite.Failed, suite.Skipped} {
		if n := suite.Count(result.Cases, outcome); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	if e.Text, e.Failure = strings.Join(counts, ", "), result.Failure; e.Failure == nil && result.Outcome == suite.Failed {
		e.Failure = &orchestrator.Failure{Message: "tests: " + e.Text}
	}
	return e
}
