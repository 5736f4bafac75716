package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
)

func (a *app) infoCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "info NAME",
		Short:             "Describe a recipe, in the release that would be built here",
		Example:           "  rockbuild info hipcub",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			graph, resolveErr := a.resolve(names)
			if a.machine == nil {
				return resolveErr
			}
			info, err := a.file.Describe(names[0])
			if err != nil {
				return usageError{err}
			}
			var targets []string
			var version string
			for name, pin := range a.settings.Pins {
				if strings.EqualFold(name, info.Name) {
					version = pin
				}
			}
			if resolveErr == nil { // else the pinned or newest release is described, and then what is wrong
				node := graph.Nodes[len(graph.Nodes)-1]
				targets, info.Options, version = node.GPUTargets, node.Options, node.Version
			}
			for _, release := range info.Releases {
				if release.Version == version {
					info.Release = release
				}
			}
			if a.flags.json {
				_ = printJSON(info)
				return resolveErr
			}
			var options []string
			for _, name := range slices.Sorted(maps.Keys(info.Options)) {
				options = append(options, fmt.Sprintf("%s=%t", name, info.Options[name]))
			}
			list := func(items []string) string { return strings.Join(items, ", ") }
			output.Table(command.OutOrStdout(), slices.DeleteFunc([][]string{
				{"Name", info.Name}, {"Description", info.Description}, {"Homepage", info.Homepage}, {"Licence", info.License},
				{"Defined at", info.Position}, {"Release", releaseLabel(info.Release)}, {"All releases", releasesOf(info)},
				{"Source", info.Source}, {"SHA-256", info.SHA256}, {"Patches", list(info.Patches)},
				{"Build system", string(info.System)}, {"Toolchain", info.Toolchain}, {"Tools", list(info.Tools)},
				{"GPU targets", list(targets)}, {"Options", list(options)}, {"Provides", list(info.Provides)},
				{"Build dependencies", list(info.BuildDeps)}, {"Runtime dependencies", list(info.RuntimeDeps)},
			}, func(row []string) bool { return row[1] == "" }))
			return resolveErr
		},
	}
}
