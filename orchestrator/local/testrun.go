package local

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/observe"
	"rockbuild/orchestrator/suite"
)

// A testRun is one test step.
type testRun struct {
	*builder
	tests     *suite.Suite // may be nil
	selection suite.Selection
	targets   []buildsys.Target
	// observes asks for seen, the facts that the tests relied on.
	observes bool
	seen     []*facts.Fact
}

// perform runs the step, and notes its cases and time in result.
func (r *testRun) perform(ctx context.Context, result *suite.Result) error {
	if r.tests == nil {
		return nil
	}
	node := r.Node
	timeout := cmp.Or(node.Test.Timeout, node.Resources.Timeout, r.runner.Timeout)
	if r.tests.Whole {
		timeout = cmp.Or(r.selection.Timeout, timeout)
	}
	finished, err := runLogged(ctx, r.builder, event.Test, timeout, func(s *step) (err error) {
		result.Cases, err = r.runCases(s)
		return err
	})
	r.runner.Events.Emit(finished)
	switch result.Seconds = finished.Seconds; {
	case len(node.Test.Command) > 0 && finished.ExitCode == suite.SkipCode:
		result.Cases = suite.Whole(node, suite.Skipped, fmt.Sprintf("its command ended with code %d", suite.SkipCode)).Cases
		return nil
	case err == nil && r.tests.Whole && (len(result.Cases) == 0 || suite.Overall(result.Cases) == suite.Failed):
		// The exit code decides: a test may print what looks like a verdict.
		result.Cases = []suite.Case{{Name: node.Name, Outcome: suite.Passed, Seconds: finished.Seconds}}
	}
	return err
}

// runCases gives no verdict that observation may have caused: a test in doubt runs once more without it.
func (r *testRun) runCases(s *step) ([]suite.Case, error) {
	var options *observe.Options
	if r.observes && !r.tests.Whole {
		options = &observe.Options{Disk: r.runner.Disk, Table: facts.Table{}, Zone: zones(r.builder)}
	}
	report, cases, err := runSuite(s, r.tests, options)
	doubted := r.selection
	r.seen, doubted.Shard, doubted.Shards = report.Facts, 0, 0
	for _, c := range cases {
		if isInDoubt(c) {
			doubted.Only = append(doubted.Only, c.Name)
		}
	}
	if options == nil || len(doubted.Only) == 0 || s.ctx.Err() != nil {
		return cases, err
	}
	tests, findErr := findTests(s.ctx, r.builder, doubted, r.targets)
	if tests == nil {
		return cases, cmp.Or(err, findErr)
	}
	s.note("those tests were observed, to see whether they need more of the build. The ones that did not pass run once more, unobserved")
	_, second, secondErr := runSuite(s, tests, nil)
	for _, c := range second {
		if i := slices.IndexFunc(cases, func(first suite.Case) bool { return first.Name == c.Name && isInDoubt(first) }); i >= 0 {
			if cases[i].Outcome == suite.Failed && c.Outcome == suite.Passed && !mentionsPtrace(cases[i]) {
				r.warn("test " + c.Name + " failed under observation, and then passed without it")
			}
			cases[i] = c
		}
	}
	if suite.Count(cases, suite.Failed) > 0 {
		return cases, cmp.Or(secondErr, err)
	}
	return cases, secondErr
}

func runSuite(s *step, tests *suite.Suite, options *observe.Options) (_ *observe.Report, cases []suite.Case, _ error) {
	report, err := s.run(tests.Step, options)
	if tests.Cases != nil {
		var readErr error
		cases, readErr = tests.Cases()
		err = cmp.Or(err, readErr)
	}
	return report, cases, err
}

// isInDoubt reports whether a missing file or the observer may have decided a test.
func isInDoubt(c suite.Case) bool {
	return c.Outcome != suite.Passed && c.Reason != "Timeout" && c.Reason != "Disabled" || mentionsPtrace(c)
}

// mentionsPtrace is true of LeakSanitizer's and gdb's complaints, also in a test that is meant to fail.
func mentionsPtrace(c suite.Case) bool { return strings.Contains(c.Output, "ptrace") }
