package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator/machine"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "doctor [NAME...]",
		Short:             "Check that this machine has what the recipes need, and say how to install the rest",
		Example:           "  rockbuild doctor hiprand_tests",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			checks, err := a.examine(names)
			if err != nil {
				return err
			}
			options, err := a.options()
			if err != nil {
				return err
			}
			checks = append(checks,
				machine.Check{Name: "budget", OK: true, Detail: fmt.Sprintf("%d jobs, %s of memory", options.Limits.Jobs, humanize.IBytes(uint64(options.Limits.Memory)))})
			if a.flags.json {
				_ = printJSON(checks)
			} else {
				printChecks(command, checks)
			}
			if slices.ContainsFunc(checks, func(c machine.Check) bool { return !c.OK && !c.Optional }) {
				return errReported
			}
			return nil
		},
	}
}

// examine checks the machine for the named recipes, or the default ones. Where run would ask for a name, it checks
// for each recipe. Nobody needs them all, so a lack is then a note that says which recipes it affects.
func (a *app) examine(names []string) (checks []machine.Check, _ error) {
	if err := a.open(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		names = a.defaultNames()
	}
	if len(names) > 0 {
		graph, err := a.file.Resolve(names, a.settings, a.machine)
		if err != nil {
			return nil, err
		}
		return a.machine.Examine(graph), nil
	}
	affected := map[machine.Check][]string{}
	for _, name := range a.file.Names() {
		var found []machine.Check
		if graph, err := a.file.Resolve([]string{name}, a.settings, a.machine); err != nil {
			found = []machine.Check{{Name: "recipe", Detail: err.Error()}}
		} else {
			found = a.machine.Examine(graph)
		}
		for _, check := range found {
			if affected[check] = append(affected[check], name); len(affected[check]) == 1 {
				checks = append(checks, check)
			}
		}
	}
	for i, check := range checks {
		if users := affected[check]; !check.OK && !check.Optional && len(users) < len(a.file.Names()) {
			checks[i].Optional, checks[i].Detail = true, fmt.Sprintf("only for %s: %s", output.ShortReason(users), check.Detail)
		}
	}
	return checks, nil
}

func printChecks(command *cobra.Command, checks []machine.Check) {
	var rows [][]string
	var packages []string
	for _, check := range checks {
		status := "ok"
		if !check.OK && check.Optional {
			status = "note"
		} else if !check.OK {
			status, packages = "MISSING", append(packages, strings.Fields(check.Packages)...)
		}
		rows = append(rows, []string{status, check.Name, check.Detail})
	}
	output.Table(command.OutOrStdout(), rows)
	if slices.Sort(packages); len(packages) > 0 {
		fmt.Printf("\nOn Debian or Ubuntu, install what is missing with:\n  sudo apt-get install %s\n", strings.Join(slices.Compact(packages), " "))
	}
}
