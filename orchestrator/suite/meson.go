package suite

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
)

// MesonLogs is the folder of a build tree that `meson test` writes to.
const MesonLogs = "meson-logs"

// Meson runs `meson test`. It returns nil if the project has no test that the selection wants.
func Meson(p *buildsys.Project, selection Selection) (*Suite, error) {
	tests, err := fsx.ReadJSON[[]struct {
		Name                string
		Cmd, Depends, Suite []string
	}](p.Build + "/meson-info/intro-tests.json")
	targets := buildsys.Targets(p)
	programsOf := programFinder(targets)
	var chosen []listed
	for _, test := range tests {
		for i, label := range test.Suite { // each is PROJECT:SUITE
			test.Suite[i] = label[strings.LastIndexByte(label, ':')+1:]
		}
		if selection.passes(test.Name, test.Suite) {
			chosen = append(chosen, listed{name: test.Name, programs: programsOf(append(test.Cmd, test.Depends...)...)})
		}
	}
	chosen = selection.pick(chosen, targets)
	var names []string
	for _, test := range chosen {
		names = append(names, test.name)
	}
	if len(names) == 0 {
		return nil, err
	}
	args := []string{p.Tools["meson"].Path, "test", "--print-errorlogs", "--num-processes", strconv.Itoa(p.Jobs)}
	if selection.Timeout > 0 { // Meson itself can only scale the limits that the project gives
		args = append(args, fmt.Sprintf("--wrapper=timeout --verbose --kill-after=5 %f", selection.Timeout.Seconds()))
	}
	for _, test := range tests { // tests of different suites may have one name
		for _, label := range test.Suite {
			if selection.Label != nil && selection.Label.MatchString(label) && !slices.Contains(args, "--suite="+label) {
				args = append(args, "--suite="+label)
			}
		}
	}
	if args = append(args, selection.Args...); len(names) < len(tests) {
		slices.Sort(names)
		args = append(append(args, "--"), slices.Compact(names)...)
	}
	// A wrapper changes the report's name.
	report := p.Build + "/" + MesonLogs + "/testlog.json"
	if selection.Timeout > 0 {
		report = strings.TrimSuffix(report, ".json") + "-timeout.json"
	}
	return &Suite{
		Step:  buildsys.Step{Commands: []buildsys.Command{{Dir: p.Build, Args: args}}, Env: []string{"NINJA=" + p.Tools["ninja"].Path}},
		Needs: needsOf(chosen),
		Cases: func() ([]Case, error) {
			// Both reports hold the tests' whole environment, with any credentials in it.
			defer func() { _, _ = os.Remove(report), os.Remove(strings.TrimSuffix(report, ".json")+".txt") }()
			return mesonCases(report)
		},
	}, os.RemoveAll(report)
}

func mesonCases(report string) (cases []Case, _ error) {
	file, err := os.Open(report)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var test struct {
			Name, Result, Stdout, Stderr string
			Duration                     float64
		}
		if err := decoder.Decode(&test); err != nil {
			return cases, fmt.Errorf("%s: %w", report, err)
		}
		found := Case{Name: test.Name, Outcome: Failed, Reason: test.Result, Seconds: test.Duration, Output: test.Stdout + test.Stderr}
		switch test.Result {
		case "OK", "EXPECTEDFAIL":
			found.Outcome, found.Reason = Passed, ""
		case "SKIP", "IGNORED":
			found.Outcome = Skipped
		}
		cases = append(cases, found)
	}
	return cases, nil
}
