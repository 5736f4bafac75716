package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
)

// An explanation adds to a node's plan why its stage was last made.
type explanation struct {
	orchestrator.Planned
	LastReasons []string `json:"last_reasons,omitempty"`
}

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "explain [NAME...]",
		Short:             "Say why each node will be built, or why it last was",
		Example:           "  rockbuild explain hiprand",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			planned, err := a.plan(command.Context(), names)
			var explanations []explanation
			for _, node := range planned {
				explanations = append(explanations, explanation{node, a.buildDir.LastReasons(node.Node)})
			}
			if a.flags.json && planned != nil {
				_ = printJSON(explanations)
				return err
			}
			for _, e := range explanations {
				fmt.Print(output.Text(e.String()))
			}
			return err
		},
	}
}

func (e explanation) String() string {
	reasons, text := e.Reasons, e.Node+" "+map[orchestrator.State]string{
		orchestrator.Current: "is up to date. Its stage was last made because:",
		orchestrator.Cached:  "will be restored from the cache:",
		orchestrator.Stale:   "will be built:",
		orchestrator.Pending: "may be built:",
	}[e.State]+"\n"
	if e.State == orchestrator.Current {
		reasons = e.LastReasons
	}
	for _, reason := range reasons {
		text += "  " + reason + "\n"
	}
	return text
}
