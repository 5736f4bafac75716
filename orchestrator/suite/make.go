package suite

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/orchestrator/buildsys"
)

// Make builds the target check, or else test. It returns nil if the project has no tests.
func Make(ctx context.Context, system buildsys.System, p *buildsys.Project, env, args []string) *Suite {
	// Asked for a target that nothing makes, make prints its rules and runs none.
	step := system.Build(p, []string{".DEFAULT"})
	command := step.Commands[len(step.Commands)-1]
	query := exec.CommandContext(ctx, command.Args[0], append([]string{"-npq"}, command.Args[1:]...)...)
	query.Dir, query.Env = command.Dir, slices.Concat(env, step.Env)
	rules, _ := query.Output()
	for _, target := range []string{"check", "test"} {
		if hasRule(rules, target) && (!hasRule(rules, "check-am") || hasAutomakeTests(command.Dir)) {
			results := &automakeResults{}
			step = system.Build(p, append([]string{target}, args...))
			step.Filter, step.Finish = results.filter, nil
			return &Suite{Step: step, Whole: true, Cases: func() ([]Case, error) { return results.cases, nil }}
		}
	}
	return nil
}

func hasRule(rules []byte, target string) bool {
	before, _, found := bytes.Cut(rules, []byte("\n"+target+":"))
	return found && !bytes.HasSuffix(before, []byte("# Not a target:"))
}

// hasAutomakeTests tells a real check target from the empty one that Automake gives every project.
func hasAutomakeTests(dir string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !found && entry.Name() == "Makefile" {
			rules, _ := os.ReadFile(path)
			found = hasRule(rules, "check-TESTS") || hasRule(rules, "check-local")
		}
		return nil
	})
	return found
}

// automakeResults collects the lines in which Automake's harness gives a test's result.
type automakeResults struct{ cases []Case }

func (a *automakeResults) filter(line []byte) ([]byte, bool) {
	verdict, name, _ := strings.Cut(string(line), ": ")
	found := Case{Name: name, Reason: verdict}
	switch verdict {
	case "PASS", "XFAIL":
		found.Outcome, found.Reason = Passed, ""
	case "FAIL", "XPASS":
		found.Outcome = Failed
	case "SKIP":
		found.Outcome = Skipped
	}
	// The harness repeats each failure above its log.
	if found.Outcome != "" && name != "" && (found.Outcome == Passed || !slices.Contains(a.cases, found)) {
		a.cases = append(a.cases, found)
	}
	return line, true
}
