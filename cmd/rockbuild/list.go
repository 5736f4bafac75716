package main

import (
	"strings"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/recipes"
)

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the recipes",
		Example: "  rockbuild list -f stack.toml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.open(); err != nil {
				return err
			}
			infos, rows := []recipes.Info{}, [][]string{}
			for _, name := range a.file.Names() {
				info, err := a.file.Describe(name)
				if err != nil {
					return err
				}
				infos, rows = append(infos, info), append(rows, []string{info.Name, releasesOf(info), info.Description})
			}
			if a.flags.json {
				return printJSON(infos)
			}
			output.Table(command.OutOrStdout(), rows)
			return nil
		},
	}
}

func releasesOf(info recipes.Info) string {
	var versions []string
	for _, release := range info.Releases {
		versions = append(versions, releaseLabel(release))
	}
	return strings.Join(versions, ", ")
}

func releaseLabel(release recipes.Release) string {
	if release.NeverBuilt {
		return strings.TrimSpace(release.Version + " (never built)")
	}
	return release.Version
}
