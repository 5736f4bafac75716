package output

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/suite"
)

const testsFinished event.Kind = "tests-finished" // Node, State (the outcome), Text, Seconds, and Failure if they failed

func (d *display) ShowTests(result suite.Result) {
	e := event.Event{
		Kind: testsFinished, Time: time.Now(), Node: result.Node, State: event.State(result.Outcome),
		Text: result.Reason, Seconds: result.Seconds,
	}
	if result.Outcome == suite.Passed || result.Outcome == suite.Failed {
		e.Text = countCases(result.Cases)
	}
	if result.Outcome == suite.Failed {
		failure := *cmp.Or(result.Failure, &event.Failure{Message: "tests failed"})
		failure.Excerpt = failedCases(result.Cases) // the end of a runner's log has only its totals
		e.Failure = &failure
	}
	d.mu.Lock()
	d.progress.node(e.Node).cases = result.Cases
	d.mu.Unlock()
	d.Show(e)
}

func countCases(cases []suite.Case) string {
	var counts []string
	for _, outcome := range []suite.Outcome{suite.Passed, suite.Failed, suite.Skipped} {
		if n := suite.Count(cases, outcome); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	return strings.Join(counts, ", ")
}

// failedCases names each test that failed, and quotes the end of its output.
func failedCases(cases []suite.Case) (lines []string) {
	const most = 10
	for _, c := range cases {
		if c.Outcome != suite.Failed {
			continue
		}
		var quoted []string
		for line := range strings.Lines(strings.TrimSpace(c.Output)) {
			quoted = append(quoted, "  | "+strings.TrimRight(line, "\n"))
		}
		lines = append(append(lines, c.Name+": "+c.Reason), quoted[max(0, len(quoted)-most):]...)
	}
	return lines
}

// testsText is the verdict on a node's tests, followed by those that failed.
func testsText(e event.Event) string {
	outcome, text := suite.Outcome(e.State), e.Text
	if outcome == suite.Passed || outcome == suite.Failed {
		text += " in " + Duration(e.Seconds)
	}
	verdict := map[suite.Outcome]string{
		suite.Passed: "tests passed", suite.Failed: "tests FAILED", suite.Skipped: "tests skipped", suite.NoTests: "no tests", suite.NotBuilt: "not tested",
	}[outcome]
	lines := []string{fmt.Sprintf("%s: %s (%s)", e.Node, verdict, text)}
	if e.Failure != nil {
		lines = append(lines, e.Failure.Excerpt...)
	}
	return strings.Join(lines, "\n  ")
}
