package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/action"
	"rockbuild/recipes"
)

type runOptions struct {
	targets          []string
	noCache, unsplit bool
	since            string
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	command := &cobra.Command{
		Use:   "run [NAME...]",
		Short: "Build recipes and what they need; after a failure, go on from there",
		Example: `  rockbuild run hiprand_tests --gpu-targets gfx90a,gfx1030
  rockbuild run rocprim_tests --source rocprim=~/rocPRIM --target test_basic`,
		ValidArgsFunction: a.completeRecipes,
		RunE:              func(command *cobra.Command, names []string) error { return a.run(command.Context(), names, o) },
	}
	command.Flags().StringSliceVar(&o.targets, "target", nil, "`[NAME:]TARGET`: build only these targets of NAME, and do not install it")
	addSinceFlag(command, &o.since)
	command.Flags().BoolVar(&o.noCache, "no-cache", false, "neither use nor fill the caches of stages, objects and probes")
	command.Flags().BoolVar(&o.unsplit, "no-split", false, "compile each HIP source with one command, for all GPU targets")
	return command
}

func (a *app) run(ctx context.Context, names []string, o runOptions) error {
	graph, err := a.resolve(names)
	if err != nil {
		return err
	}
	targets, err := targetsByNode(graph, o.targets)
	if err != nil {
		return err
	}
	if graph, err = a.narrowSince(ctx, graph, o.since); err != nil {
		return err
	}
	if len(targets) > 0 && a.settings.Executor == "slurm" {
		return usagef("--target needs a build tree that lasts, and a Slurm job's does not. Add --executor local")
	}
	return a.withOutput(func(options orchestrator.Options) error {
		options.Parts, options.NoCache, options.Unsplit = partsOf(targets), o.noCache, o.unsplit
		return orchestrator.Run(ctx, graph, a.machine, options)
	})
}

// withOutput calls work with options whose events are shown to the user.
func (a *app) withOutput(work func(orchestrator.Options) error) error {
	options, err := a.options()
	if err != nil {
		return err
	}
	if err := a.prepareToWrite(); err != nil {
		return err
	}
	a.display = output.New(os.Stdout, os.Stderr, output.Options{JSON: a.flags.json})
	defer a.display.Close()
	options.Emit = a.display.Show
	return work(options)
}

func targetsByNode(graph *recipes.Graph, list []string) (map[string][]string, error) {
	targets := map[string][]string{}
	for _, item := range list {
		name, target, named := strings.Cut(item, ":")
		if !named {
			if name, target = graph.Roots[0], item; len(graph.Roots) > 1 {
				return nil, usagef("With several recipes, say whose target it is: --target NAME:%s", item)
			}
		}
		i := slices.IndexFunc(graph.Nodes, func(node *recipes.Node) bool { return strings.EqualFold(node.ID, name) })
		if i < 0 {
			return nil, usagef("--target %s names %q, which this run does not build", item, name)
		}
		targets[graph.Nodes[i].ID] = append(targets[graph.Nodes[i].ID], target)
	}
	return targets, nil
}

func partsOf(targets map[string][]string) map[string]action.Part {
	parts := map[string]action.Part{}
	for id, names := range targets {
		parts[id] = action.Part{Targets: names}
	}
	return parts
}
