package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"rockbuild/recipes"
)

func (a *app) graphCommand() *cobra.Command {
	var format string
	var reverse bool
	command := &cobra.Command{
		Use:   "graph [NAME...]",
		Short: "Show what depends on what",
		Example: `  rockbuild graph hiprand_tests
  rockbuild graph rocprim --reverse
  rockbuild graph hiprand_tests --format dot | dot -Tsvg >graph.svg`,
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, names []string) error {
			draw := map[string]func(io.Writer, *recipes.Graph){"text": drawText, "dot": drawDOT, "mermaid": drawMermaid}[strings.ToLower(format)]
			if draw == nil {
				return usagef("--format is text, dot or mermaid, not %q", format)
			}
			graph, err := a.resolve(names)
			if err == nil && reverse {
				graph, err = reversedGraph(a, graph, len(names) > 0)
			}
			if err != nil {
				return err
			} else if a.flags.json {
				return printJSON(graphJSON(graph))
			}
			var picture strings.Builder
			draw(&picture, graph)
			_, err = io.WriteString(command.OutOrStdout(), picture.String())
			return err
		},
	}
	command.Flags().StringVar(&format, "format", "text", "text, dot or mermaid")
	command.Flags().BoolVar(&reverse, "reverse", false, "show the recipes that depend on these, in place of their dependencies")
	return command
}

// reversedGraph returns a graph whose edges lead to dependents: to all of the file's for the roots that were named, or else within graph.
func reversedGraph(a *app, graph *recipes.Graph, isNamed bool) (_ *recipes.Graph, err error) {
	starts := graph.Roots
	if !isNamed {
		starts = nil
		for _, node := range graph.Nodes {
			if len(node.Deps()) == 0 {
				starts = append(starts, node.ID)
			}
		}
	} else if graph, err = a.file.Resolve(a.file.WithPossibleDependents(starts), a.settings, a.machine); err != nil {
		return nil, err
	}
	return graph.Reversed(starts), nil
}

func graphJSON(graph *recipes.Graph) any {
	type node struct {
		Node        string   `json:"node"`
		Version     string   `json:"version,omitempty"`
		GPUTargets  []string `json:"gpu_targets,omitempty"`
		BuildDeps   []string `json:"build_deps,omitempty"`
		RuntimeDeps []string `json:"runtime_deps,omitempty"`
	}
	var nodes []node
	for _, n := range graph.Nodes {
		nodes = append(nodes, node{n.ID, n.Version, n.GPUTargets, n.BuildDeps, n.RuntimeDeps})
	}
	return nodes
}

func label(node *recipes.Node) string { return strings.TrimSpace(node.ID + " " + node.Version) }

// drawText draws a tree, in which a node's dependencies appear only under its first mention.
// A branch that gets too deep to read goes on as a tree of its own.
func drawText(w io.Writer, graph *recipes.Graph) {
	const deepest = 24
	tops := slices.Clone(graph.Roots)
	nodes, drawn := map[string]*recipes.Node{}, map[string]bool{}
	for _, node := range graph.Nodes {
		nodes[node.ID] = node
	}
	var draw func(id, note, indent string)
	draw = func(id, note, indent string) {
		node := nodes[id]
		deps := node.Deps()
		if drawn[id] && len(deps) > 0 {
			deps, note = nil, note+" (see above)"
		} else if len(deps) > 0 && utf8.RuneCountInString(indent) >= deepest*len("    ") {
			fmt.Fprintln(w, label(node)+note+" (see below)")
			tops = append(tops, id)
			return
		}
		drawn[id] = true
		fmt.Fprintln(w, label(node)+note)
		for i, dep := range deps {
			branch, below, note := "├── ", "│   ", ""
			if i == len(deps)-1 {
				branch, below = "└── ", "    "
			}
			if i < len(node.BuildDeps) {
				note = " (build)"
			}
			fmt.Fprint(w, indent, branch)
			draw(dep, note, indent+below)
		}
	}
	for i := 0; i < len(tops); i++ {
		if i < len(graph.Roots) || !drawn[tops[i]] {
			draw(tops[i], "", "")
		}
	}
}

func drawDOT(w io.Writer, graph *recipes.Graph) {
	fmt.Fprintln(w, "digraph rockbuild {\n  node [shape=box];")
	for _, node := range graph.Nodes {
		fmt.Fprintf(w, "  %q [label=%q];\n", node.ID, label(node))
		for _, dep := range node.BuildDeps {
			fmt.Fprintf(w, "  %q -> %q [style=dashed];\n", node.ID, dep)
		}
		for _, dep := range node.RuntimeDeps {
			fmt.Fprintf(w, "  %q -> %q;\n", node.ID, dep)
		}
	}
	fmt.Fprintln(w, "}")
}

// drawMermaid numbers the nodes, because a recipe may be called "end" or "graph".
func drawMermaid(w io.Writer, graph *recipes.Graph) {
	fmt.Fprintln(w, "flowchart TD")
	numbers := map[string]int{}
	for i, node := range graph.Nodes {
		numbers[node.ID] = i
		fmt.Fprintf(w, "  n%d[%q]\n", i, label(node))
		for _, dep := range node.BuildDeps {
			fmt.Fprintf(w, "  n%d -.-> n%d\n", i, numbers[dep])
		}
		for _, dep := range node.RuntimeDeps {
			fmt.Fprintf(w, "  n%d --> n%d\n", i, numbers[dep])
		}
	}
}
