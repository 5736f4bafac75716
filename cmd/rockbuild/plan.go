package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/event"
)

func (a *app) planCommand() *cobra.Command {
	var since string
	command := &cobra.Command{
		Use:               "plan [NAME...]",
		Short:             "Show what run would build, restore or leave, in order",
		Example:           "  rockbuild plan hiprand_tests --build-type Debug",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			planned, err := a.plan(command.Context(), names, since)
			if planned == nil {
				return err
			}
			if a.flags.json {
				_ = printJSON(planned)
				return err
			}
			var rows [][]string
			for _, node := range planned {
				row := []string{node.Node, node.Version, plannedAction(node), output.ShortReason(node.Reasons)}
				if slices.ContainsFunc(planned, func(node event.Planned) bool { return len(node.GPUTargets) > 0 }) {
					row = slices.Insert(row, 2, strings.Join(node.GPUTargets, ","))
				}
				rows = append(rows, row)
			}
			output.Table(command.OutOrStdout(), rows)
			return err
		},
	}
	addSinceFlag(command, &since)
	return command
}

// plan returns the assessed nodes. With an error as well, some of them cannot be built.
func (a *app) plan(ctx context.Context, names []string, since string) ([]event.Planned, error) {
	graph, err := a.resolve(names)
	if err == nil {
		graph, err = a.narrowSince(ctx, graph, since)
	}
	if err != nil {
		return nil, err
	}
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	return orchestrator.Plan(ctx, graph, a.machine, options)
}

func plannedAction(node event.Planned) string {
	if node.Prebuilt && node.State == event.Cached {
		return "copy prebuilt"
	} else if node.Prebuilt && node.State == event.Current {
		return "up to date (prebuilt)"
	}
	return map[event.State]string{
		event.Current: "up to date", event.Cached: "restore", event.Stale: "build", event.Pending: "may build",
	}[node.State]
}
