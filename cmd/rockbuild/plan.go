package main

import (
	"context"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/event"
)

func (a *app) planCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "plan [NAME...]",
		Short:             "Show what run would build, restore or leave, in order",
		Example:           "  rockbuild plan hiprand_tests --build-type Debug",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			planned, err := a.plan(command.Context(), names)
			if planned == nil {
				return err
			}
			if a.flags.json {
				_ = printJSON(planned)
				return err
			}
			var rows [][]string
			for _, node := range planned {
				rows = append(rows, []string{node.Node, node.Version, plannedAction(node.State), output.ShortReason(node.Reasons)})
			}
			output.Table(command.OutOrStdout(), rows)
			return err
		},
	}
}

// plan returns the assessed nodes. With an error as well, some of them cannot be built.
func (a *app) plan(ctx context.Context, names []string) ([]event.Planned, error) {
	graph, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	return orchestrator.Plan(ctx, graph, a.machine, options)
}

func plannedAction(state event.State) string {
	return map[event.State]string{
		event.Current: "up to date", event.Cached: "restore", event.Stale: "build", event.Pending: "may build",
	}[state]
}
