package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/event"
	"rockbuild/recipes"
	"rockbuild/toolchains"
)

type matrixOptions struct {
	filter                  recipes.CellFilter
	shard, since            string
	list, skipMissing, test bool
}

func (a *app) matrixCommand() *cobra.Command {
	var o matrixOptions
	command := &cobra.Command{
		Use:   "matrix [NAME]",
		Short: "Build the cells of a matrix as one graph; what they share is built once",
		Example: `  rockbuild matrix opencl_icd_loader --list
  rockbuild matrix --where compiler=gcc-12 --where bits=64
  rockbuild matrix --shard 2/4
  rockbuild matrix --list --json    # for the matrix of a GitHub Actions job`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeMatrices,
		RunE: func(command *cobra.Command, args []string) error {
			cells, err := a.selectCells(strings.Join(args, ""), o)
			if err == nil {
				cells, err = a.cellsSince(command.Context(), cells, strings.Join(args, ""), o.since)
			}
			if err != nil {
				return err
			} else if o.list {
				return a.listCells(cells)
			}
			return a.runMatrix(command.Context(), cells, o)
		},
	}
	set := command.Flags()
	set.BoolVar(&o.list, "list", false, "print the cells' names and build nothing; with --json, as a matrix for GitHub Actions")
	set.StringSliceVar(&o.filter.Names, "cell", nil, "only the cells of this `name`, in which * stands for any text")
	set.StringArrayVar(&o.filter.Values, "where", nil, "`AXIS=VALUE`: only the cells with this value, or with any that is given for the axis")
	set.StringVar(&o.shard, "shard", "", "`I/N`: only the Ith of N equal parts, counting from 1")
	addSinceFlag(command, &o.since)
	set.BoolVar(&o.test, "test", false, "also run the tests of each cell that is built")
	set.BoolVar(&o.skipMissing, "skip-missing", false, "leave out the cells whose compiler or CMake is not installed")
	return command
}

func (a *app) completeMatrices(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	if a.readEnvironment(command.Flags()) != nil || a.open() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.file.Matrices(), cobra.ShellCompDirectiveNoFileComp
}

// selectCells does not look at the machine, so every shard finds the same.
func (a *app) selectCells(name string, o matrixOptions) ([]recipes.Cell, error) {
	if err := a.open(); err != nil {
		return nil, err
	}
	cells, err := a.file.Cells(name)
	if err == nil {
		cells, err = o.filter.Apply(cells)
	}
	if err != nil || o.shard == "" {
		return cells, err
	}
	index, count, err := parseShard(o.shard)
	if err != nil {
		return nil, err
	}
	return recipes.Shard(cells, index, count), nil
}

func (a *app) listCells(cells []recipes.Cell) error {
	include := []map[string]string{}
	for _, cell := range cells {
		entry := map[string]string{"cell": cell.Name}
		maps.Copy(entry, cell.Values)
		if include = append(include, entry); !a.flags.json {
			fmt.Println(cell.Name)
		}
	}
	if !a.flags.json {
		return nil
	}
	return output.JSON(os.Stdout, map[string]any{"include": include}, "")
}

func (a *app) runMatrix(ctx context.Context, cells []recipes.Cell, o matrixOptions) error {
	graph, roots, err := a.file.ResolveMatrix(cells, a.settings, a.machine)
	if err != nil {
		return err
	}
	ready, missing := a.readyCells(cells, graph, roots)
	if len(missing) > 0 && !o.skipMissing {
		return fmt.Errorf("%s\nOr leave those cells out with --skip-missing", strings.Join(missing, "\n"))
	} else if len(missing) > 0 {
		if graph, roots, err = a.file.ResolveMatrix(ready, a.settings, a.machine); err != nil {
			return err
		}
	}
	return a.withOutput(func(options orchestrator.Options) error {
		for _, text := range missing {
			options.Emit(event.Event{Kind: event.Warning, Time: time.Now(), Text: "skipping " + text})
		}
		for _, cell := range cells {
			options.Cells = append(options.Cells, event.Cell{Name: cell.Name, Values: cell.Values, Roots: append([]string{}, roots[cell.Name]...)})
		}
		if options.KeepGoing = true; !o.test {
			return orchestrator.Run(ctx, graph, a.machine, options)
		}
		_, err := a.runTests(ctx, graph, options, nil)
		return err
	})
}

// readyCells returns the cells whose compilers and CMake are installed, and a line for each program that the others lack.
func (a *app) readyCells(cells []recipes.Cell, graph *recipes.Graph, roots map[string][]string) (ready []recipes.Cell, missing []string) {
	own := make([][]string, len(graph.Nodes))
	var group errgroup.Group // identifying a compiler for the first time takes a while
	for i, node := range graph.Nodes {
		group.Go(func() error {
			own[i] = a.missingPrograms(node)
			return nil
		})
	}
	_ = group.Wait()
	lacks := map[string][]string{} // by node, with its dependencies'
	gather := func(list, ids []string) []string {
		for _, id := range ids {
			list = append(list, lacks[id]...)
		}
		slices.Sort(list)
		return slices.Compact(list)
	}
	for i, node := range graph.Nodes {
		lacks[node.ID] = gather(own[i], node.Deps())
	}
	affected := map[string][]string{}
	for _, cell := range cells {
		faults := gather(nil, roots[cell.Name])
		for _, fault := range faults {
			affected[fault] = append(affected[fault], cell.Name)
		}
		if len(faults) == 0 {
			ready = append(ready, cell)
		}
	}
	for _, fault := range slices.Sorted(maps.Keys(affected)) {
		missing = append(missing, fmt.Sprintf("cell %s: %s", output.ShortReason(affected[fault]), fault))
	}
	return ready, missing
}

// missingPrograms passes over a program that is there but broken: that fails its cells.
func (a *app) missingPrograms(node *recipes.Node) (faults []string) {
	note := func(_ any, err error) {
		if missing, ok := errors.AsType[*toolchains.MissingError](err); ok && node.Prebuilt.Path == "" {
			faults = append(faults, missing.Error())
		}
	}
	note(a.machine.Toolchain(node.Toolchain))
	if node.System == recipes.CMake {
		note(a.machine.Tool(node.Toolchain, "cmake"))
	}
	return faults
}
