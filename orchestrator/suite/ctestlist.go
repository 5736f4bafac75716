package suite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
)

// choose returns the arguments that make ctest run a selection, and the targets that those tests and their fixtures need.
func (c CTest) choose(ctx context.Context, selection Selection, filters []string) (_, needs []string, _ error) {
	if selection.picksByHand() {
		tests, _, err := c.list(ctx, append(filters, "--fixture-exclude-any", ".*"))
		if err != nil {
			return nil, nil, err
		}
		picked := map[string]bool{}
		for _, test := range selection.pick(tests, c.Targets) {
			picked[test.name] = true
		}
		// A filter changes the numbers. The first three are a range, which this leaves empty.
		if tests, _, err = c.list(ctx, nil); err != nil || len(picked) == 0 {
			return nil, nil, err
		}
		numbers := []string{"0,0,0"}
		for _, test := range tests {
			if picked[test.name] {
				numbers = append(numbers, strconv.Itoa(test.number))
			}
		}
		filters = []string{"-I", c.Scratch + "/chosen"}
		if err := fsx.WriteFile(filters[1], []byte(strings.Join(numbers, ",")+"\n")); err != nil {
			return nil, nil, err
		}
	}
	tests, someUnknown, err := c.list(ctx, filters)
	if needs = needsOf(tests); someUnknown && len(selection.Targets) == 0 {
		needs = append(needs, buildsys.All)
	}
	return filters, needs, err
}

// recordTests has ctest write down each test's command, which it does not tell while the program is missing.
const recordTests = `string(ASCII 30 _rockbuild_end)
string(ASCII 31 _rockbuild_gap)
function(add_test name)
  file(APPEND %s "${name}${_rockbuild_gap}${ARGN}${_rockbuild_end}")
  _add_test("${name}" unused)
endfunction()
`

// list asks ctest which tests it would run. someUnknown is set if a stand-in shows that a program has yet to list its own.
func (c CTest) list(ctx context.Context, filters []string) (tests []listed, someUnknown bool, _ error) {
	record := c.Scratch + "/commands"
	args, err := c.prepare(fmt.Sprintf(recordTests, literal(record)))
	if err = cmp.Or(err, os.WriteFile(record, nil, 0o666)); err != nil {
		return nil, false, err
	}
	query := exec.CommandContext(ctx, args[0], slices.Concat(args[1:], []string{"-N"}, filters)...)
	query.Dir, query.Env = c.Scratch, c.Env
	output, err := query.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return nil, false, fmt.Errorf("ctest cannot list the tests: %s", bytes.TrimSpace(exit.Stderr))
	}
	recorded, readErr := os.ReadFile(record)
	commands, programsOf := map[string][]string{}, programFinder(c.Targets)
	for command := range strings.SplitSeq(string(recorded), "\x1e") {
		name, args, _ := strings.Cut(command, "\x1f")
		commands[name] = append(commands[name], strings.Split(args, ";")...)
		program, _, isStandIn := strings.Cut(name, "_NOT_BUILT")
		isOptional := func(target buildsys.Target) bool { return target.Name == program && target.Optional }
		someUnknown = someUnknown || isStandIn && !slices.ContainsFunc(c.Targets, isOptional)
	}
	for _, match := range regexp.MustCompile(`(?m)^ +Test +#(\d+): (.*)$`).FindAllStringSubmatch(string(output), -1) {
		test := listed{name: strings.TrimSuffix(match[2], " (Disabled)")}
		test.number, _ = strconv.Atoi(match[1])
		test.programs = programsOf(commands[test.name]...)
		tests = append(tests, test)
	}
	return tests, someUnknown, cmp.Or(err, readErr)
}
