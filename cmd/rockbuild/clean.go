package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/layout"
)

func (a *app) cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clean [NAME...]",
		Short: "Free the space that nodes take in the build directory; by default, that of all",
		Long: `Removes the nodes' build trees, stages, dists and logs; without a name, also the artifacts and compile_commands.json.
Your own files beside them stay, and a copy of any that you put or changed among them is kept in the folder @saved.
It is never needed for a right result.
The cache is left alone, so the next run restores from it.`,
		Example:           "  rockbuild clean rocrand",
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			if err := a.open(); err != nil {
				return err
			}
			ids := []string{}
			for _, name := range names {
				named, err := a.nodeIDs(name)
				if err != nil {
					return err
				}
				ids = append(ids, named...)
			}
			if fsx.Exists(string(a.buildDir) + "/" + fsx.OwnerMark) {
				unlock, err := a.buildDir.Lock(command.Context(), func(message string) { fmt.Fprintln(os.Stderr, message) })
				if err != nil {
					return err
				}
				defer unlock()
				if len(names) == 0 {
					ids = append(ids, a.buildDir.Nodes()...)
				}
				if err = a.cleaner().Nodes(ids); err == nil && len(names) == 0 {
					err = a.cleaner().Shared(command.Context())
				}
				if err != nil {
					return err
				}
			}
			if a.flags.json {
				return printJSON(map[string][]string{"removed": ids})
			}
			fmt.Printf("Removed %s from %s\n", english.Plural(len(ids), "node", ""), a.buildDir)
			return nil
		},
	}
}

func (a *app) cleaner() layout.Cleaner {
	return layout.Cleaner{Dir: a.buildDir, Tell: func(message string) { fmt.Fprintln(os.Stderr, output.Text("note: "+message)) }}
}
