package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"rockbuild/orchestrator"
)

func (a *app) fetchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fetch [NAME...]",
		Short: "Download the sources of recipes and what they need, for use with --offline",
		Example: `  rockbuild fetch rocprim_tests --cache-dir cache            # on a connected machine
  rockbuild run rocprim_tests --cache-dir cache --offline    # with a copy of that folder`,
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			graph, err := a.resolve(names)
			if err != nil {
				return err
			}
			err = a.withOutput(func(options orchestrator.Options) error {
				return orchestrator.Fetch(command.Context(), graph, a.machine, options)
			})
			if err == nil && !a.flags.json {
				fmt.Printf("Every source is at hand. The cache is %s\n", a.machine.Cache.Dir)
			}
			return err
		},
	}
}
