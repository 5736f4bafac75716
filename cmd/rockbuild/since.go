package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"rockbuild"
	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator/event"
	"rockbuild/recipes"
	"rockbuild/recipes/since"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

func addSinceFlag(command *cobra.Command, rev *string) {
	command.Flags().StringVar(rev, "since", "", "only the recipes that the changes since this git `revision` can affect")
}

// A resolution gives the graph that a command would have for a recipe file.
type resolution func(*recipes.File, recipes.Settings) (*recipes.Graph, error)

// affectedSince says of each node whether a change can affect it. A recipe file that did not work at rev leaves all affected.
func affectedSince(ctx context.Context, a *app, graph *recipes.Graph, rev string, resolve resolution) (map[string]bool, error) {
	history, err := since.Open(ctx, filepath.Dir(a.filePath), rev)
	if err != nil {
		return nil, err
	}
	var before *recipes.Graph
	readFile := func(path string) ([]byte, error) { return history.ReadFile(ctx, path) }
	if file, err := recipes.LoadWith(readFile, a.filePath, rockbuild.Catalogue); err == nil {
		if settings, err := a.settingsOf(file); err == nil {
			before, _ = resolve(file, settings)
		}
	}
	affected, err := history.Affected(ctx, graph, before, &source.Store{MemoDir: a.machine.Cache.Path(cache.Memos)})
	if err == nil && !history.IsKnown() {
		return nil, usagef("--since %s: no checkout of the recipe file or of a source has that revision. A shallow clone may need `git fetch --unshallow`", rev)
	}
	return affected, err
}

func noteUnaffected(rev string, names []string) {
	if len(names) > 0 {
		fmt.Fprintln(os.Stderr, output.Text(fmt.Sprintf("note: no change since %s affects %s", rev, event.Summarize(names))))
	}
}

// narrowSince keeps the roots that the changes since rev can affect, with all that they need. An empty rev keeps all.
func (a *app) narrowSince(ctx context.Context, graph *recipes.Graph, rev string) (*recipes.Graph, error) {
	if rev == "" {
		return graph, nil
	}
	affected, err := affectedSince(ctx, a, graph, rev, func(file *recipes.File, settings recipes.Settings) (*recipes.Graph, error) {
		isNew := func(name string) bool { return !slices.Contains(file.Names(), name) }
		return file.Resolve(slices.DeleteFunc(slices.Clone(graph.Roots), isNew), settings, a.machine)
	})
	if err != nil {
		return nil, err
	}
	noteUnaffected(rev, slices.DeleteFunc(slices.Clone(graph.Roots), func(id string) bool { return affected[id] }))
	return graph.Narrowed(slices.DeleteFunc(slices.Clone(graph.Roots), func(id string) bool { return !affected[id] })), nil
}

// cellsSince is narrowSince for the cells of a matrix.
func (a *app) cellsSince(ctx context.Context, cells []recipes.Cell, matrix, rev string) ([]recipes.Cell, error) {
	if rev == "" {
		return cells, nil
	}
	graph, roots, err := a.file.ResolveMatrix(cells, a.settings, a.machine)
	if err != nil {
		return nil, err
	}
	affected, err := affectedSince(ctx, a, graph, rev, func(file *recipes.File, settings recipes.Settings) (*recipes.Graph, error) {
		earlier, err := file.Cells(matrix)
		if err != nil {
			return nil, err
		}
		earlier = slices.DeleteFunc(earlier, func(cell recipes.Cell) bool { return roots[cell.Name] == nil })
		before, _, err := file.ResolveMatrix(earlier, settings, a.machine)
		return before, err
	})
	var kept []recipes.Cell
	var left []string
	for _, cell := range cells {
		if slices.ContainsFunc(roots[cell.Name], func(id string) bool { return affected[id] }) {
			kept = append(kept, cell)
		} else if err == nil {
			left = append(left, cell.Name)
		}
	}
	noteUnaffected(rev, left)
	return kept, err
}
