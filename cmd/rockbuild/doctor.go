package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/recipes"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "doctor [NAME...]",
		Short:             "Check that this machine has what the recipes need, and say how to install the rest",
		Example:           "  rockbuild doctor hiprand_tests",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			graph, err := a.doctorGraph(names)
			if err != nil {
				return err
			}
			options, err := a.options()
			if err != nil {
				return err
			}
			checks := append(a.machine.Examine(graph),
				orchestrator.Check{Name: "budget", OK: true, Detail: fmt.Sprintf("%d jobs, %s of memory", options.Limits.Jobs, humanize.IBytes(uint64(options.Limits.Memory)))})
			if a.flags.json {
				_ = printJSON(checks)
			} else {
				printChecks(command, checks)
			}
			if slices.ContainsFunc(checks, func(c orchestrator.Check) bool { return !c.OK && !c.Optional }) {
				return errReported
			}
			return nil
		},
	}
}

// doctorGraph is resolve, but takes all recipes where run would ask for a name.
func (a *app) doctorGraph(names []string) (*recipes.Graph, error) {
	if err := a.open(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		if names = a.defaultNames(); len(names) == 0 {
			names = a.file.Names()
		}
	}
	return a.file.Resolve(names, a.settings, a.machine)
}

func printChecks(command *cobra.Command, checks []orchestrator.Check) {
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
