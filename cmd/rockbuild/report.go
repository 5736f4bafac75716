package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	reports "rockbuild/orchestrator/report"
)

type reportOptions struct {
	html, trace string
	top         int
}

func (a *app) reportCommand() *cobra.Command {
	var o reportOptions
	command := &cobra.Command{
		Use:   "report [DIR]",
		Short: "Say where the time of the last run went, or that of any folder of step logs",
		Example: `  rockbuild report --html report.html --trace trace.json
  rockbuild report ~/TheRock/build/logs`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return a.showReport(command.Context(), args, o) },
	}
	command.Flags().StringVar(&o.html, "html", "", "also write one self-contained page to `FILE`")
	command.Flags().StringVar(&o.trace, "trace", "", "also write a trace for Perfetto to `FILE`")
	command.Flags().IntVar(&o.top, "top", 10, "list the `N` slowest steps and source files")
	return command
}

func (a *app) showReport(ctx context.Context, args []string, o reportOptions) error {
	if o.top < 1 {
		return usagef("--top must be at least 1")
	}
	r, err := a.readReport(ctx, args, o.top)
	if err != nil {
		return err
	}
	if err := writeIfAsked(o.html, r.Page); err != nil {
		return err
	}
	if err := writeIfAsked(o.trace, r.Trace); err != nil {
		return err
	}
	if a.flags.json {
		return printJSON(r)
	}
	printReport(r, o.top)
	return nil
}

// readReport prefers events, which know dependencies, memory and cache hits, to logs.
func (a *app) readReport(ctx context.Context, args []string, top int) (*reports.Report, error) {
	if len(args) == 0 {
		if err := a.open(); err != nil {
			return nil, err
		} else if !fsx.Exists(a.buildDir.Events()) {
			return nil, fmt.Errorf("no run has done work in %s. Run one first, or name a folder of logs: `rockbuild report DIR`", a.buildDir)
		}
		return reports.FromEvents(a.buildDir, top)
	}
	dir := layout.Dir(args[0])
	if fsx.Exists(dir.Events()) {
		return reports.FromEvents(dir, top)
	}
	r, err := reports.FromLogs(ctx, args[0], top)
	if err != nil && fsx.Exists(dir.Logs()) {
		r, err = reports.FromLogs(ctx, dir.Logs(), top)
	}
	if err != nil {
		return nil, usageError{err}
	}
	return r, nil
}

func writeIfAsked(path string, render func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := render()
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o666) // not by rename: the path may be /dev/stdout
}

func printReport(r *reports.Report, top int) {
	var states []string
	for _, state := range slices.Sorted(maps.Keys(r.States)) {
		states = append(states, fmt.Sprint(r.States[state], " ", state))
	}
	totals := [][]string{
		{"Run", fmt.Sprintf("%s, from %s", output.Duration(r.Seconds), r.Started.Local().Format("2006-01-02 15:04:05 MST"))},
		{"Nodes", strings.Join(states, ", ")},
	}
	if !r.Inferred {
		totals = append(totals, []string{"Cache hits", fmt.Sprintf("%d of %d nodes, %d of %d compiles",
			r.States[event.Cached], len(r.Nodes)-r.States[event.Current], r.CachedCompiles, r.Compiles)})
	}
	if r.WholeCompiles > 0 {
		totals = append(totals, []string{"Not split", fmt.Sprintf("%s ran whole, for all targets at once; %d of them came from the cache",
			english.Plural(r.WholeCompiles, "GPU compile", ""), r.CachedWholeCompiles)})
	}
	if step := r.Largest; step != nil {
		totals = append(totals, []string{"Peak memory", fmt.Sprintf("%s in one process (%s %s)", memoryText(step.PeakMemory), step.Node, step.Name)})
	}
	output.Table(os.Stdout, totals)
	for _, note := range r.Notes {
		output.Table(os.Stdout, [][]string{{note}})
	}
	printSection("Critical path, "+output.Duration(r.CriticalSeconds), r.CriticalPath, max(top, 50), func(link reports.Link) []string {
		var steps []string
		for _, step := range link.Steps {
			steps = append(steps, fmt.Sprint(step.Name, " ", output.Duration(step.Seconds)))
		}
		return []string{output.Duration(link.Seconds), link.Node, strings.Join(steps, ", ")}
	})
	printSection("Slowest steps", r.SlowestSteps, top, func(step *reports.Step) []string {
		return []string{output.Duration(step.Seconds), step.Node, string(step.Name), memoryText(step.PeakMemory)}
	})
	title := "Slowest source files"
	if r.Inferred {
		title += " (at least this long, by Ninja's lines)"
	}
	printSection(title, r.SlowestSources, top, func(source reports.Source) []string {
		return []string{output.Duration(source.Seconds), source.Node, source.Source, memoryText(source.PeakMemory)}
	})
	failed := slices.DeleteFunc(slices.Clone(r.Nodes), func(node *reports.Node) bool { return node.Failure == nil && node.State != reports.Unfinished })
	printSection("Failures", failed, max(top, 50), func(node *reports.Node) []string {
		if node.Failure != nil {
			return []string{node.ID, node.Failure.Message, node.Failure.Log}
		} else if i := slices.IndexFunc(node.Steps, func(step *reports.Step) bool { return step.Unfinished }); i >= 0 {
			return []string{node.ID, string(node.Steps[i].Name) + " did not finish", node.Steps[i].Log}
		}
		return []string{node.ID, "did not finish", ""}
	})
}

// printSection prints a titled table of the first few items, if there are any.
func printSection[T any](title string, items []T, most int, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	var rows [][]string
	for _, item := range items[:min(most, len(items))] {
		rows = append(rows, append([]string{""}, row(item)...))
	}
	fmt.Printf("\n%s\n", title)
	if output.Table(os.Stdout, rows); len(items) > most {
		fmt.Printf("  and %d more; --top %d shows them\n", len(items)-most, len(items))
	}
}

func memoryText(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return humanize.Bytes(uint64(bytes))
}
