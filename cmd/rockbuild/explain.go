package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
)

// An explanation adds to a node's plan why its stage was last made.
type explanation struct {
	event.Planned
	LastReasons []string          `json:"last_reasons,omitempty"`
	LastReadBy  map[string]string `json:"last_read_by,omitempty"`
}

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "explain [NAME...]",
		Short:             "Say why each node will be built, or why it last was",
		Example:           "  rockbuild explain hiprand",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			planned, err := a.plan(command.Context(), names, "")
			var explanations []explanation
			for _, node := range planned {
				last := action.LastReasons(a.buildDir.Node(node.Node))
				explanations = append(explanations, explanation{node, last.Texts, last.ReadBy})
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
	reasons, readBy, text := e.Reasons, e.ReadBy, e.Node+" "+map[event.State]string{
		event.Current: "is up to date. Its stage was last made because:",
		event.Cached:  "will be restored from the cache:",
		event.Stale:   "will be built:",
		event.Pending: "may be built:",
	}[e.State]+"\n"
	if e.Prebuilt && e.State == event.Cached {
		text = e.Node + " will be copied from its prebuilt tree:\n"
	} else if e.State == event.Current {
		reasons, readBy = e.LastReasons, e.LastReadBy
	}
	for _, reason := range reasons {
		if text += "  " + reason + "\n"; readBy[reason] != "" {
			text += "    " + readBy[reason] + "\n"
		}
	}
	return text
}
