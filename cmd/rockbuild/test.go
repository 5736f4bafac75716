package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
)

type testOptions struct {
	filter, exclude, label, shard, junit, since string
	targets, runnerArgs                         []string
	timeout                                     time.Duration
	strict                                      bool
}

func (a *app) testCommand() *cobra.Command {
	var o testOptions
	command := &cobra.Command{
		Use:   "test [NAME...] [-- RUNNER-ARG...]",
		Short: "Build recipes and run their tests",
		Long: `Runs ctest, meson test, make check, or the recipe's test.command, with the recipe's option "test" on.
If you choose some tests, it builds only what those need.
Tests that need a GPU are skipped on a machine that has none.`,
		Example: `  rockbuild test rocprim_tests -R basic
  rockbuild test hiprand_tests --shard 2/4 --junit results.xml -- --repeat until-pass:3`,
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, args []string) error {
			var names []string
			names, o.runnerArgs = splitAtDash(command, args)
			return a.test(command.Context(), names, o)
		},
	}
	set := command.Flags()
	set.StringVarP(&o.filter, "filter", "R", "", "run only the tests whose names match this `regexp`")
	set.StringVarP(&o.exclude, "exclude", "E", "", "leave out the tests whose names match this `regexp`")
	set.StringVarP(&o.label, "label", "L", "", "run only the tests that have a label which matches this `regexp`")
	set.StringSliceVar(&o.targets, "target", nil, "`[NAME:]TARGET`: build these targets, and run only the tests of their programs")
	set.StringVar(&o.shard, "shard", "", "`I/N`: run only the Ith of N equal parts of each recipe's tests, counting from 1")
	addSinceFlag(command, &o.since)
	set.DurationVar(&o.timeout, "test-timeout", 0, "longest `duration` of one test")
	set.StringVar(&o.junit, "junit", "", "write the results to this `file` as JUnit XML")
	set.BoolVar(&o.strict, "strict", false, "fail also if a recipe has no tests, or all of them are skipped")
	return command
}

func (o testOptions) selection() (selection suite.Selection, err error) {
	compile := func(flag, pattern string) *regexp.Regexp {
		compiled, compileErr := regexp.Compile(pattern)
		if compileErr != nil {
			err = usagef("%s takes a regular expression: %v", flag, compileErr)
		} else if pattern == "" {
			return nil
		}
		return compiled
	}
	selection = suite.Selection{Timeout: o.timeout, Args: o.runnerArgs}
	selection.Shard, selection.Shards, err = parseShard(o.shard)
	selection.Include, selection.Exclude, selection.Label = compile("--filter", o.filter), compile("--exclude", o.exclude), compile("--label", o.label)
	return selection, err
}

// selections gives each root of a graph its own targets.
func (o testOptions) selections(graph *recipes.Graph, selection suite.Selection) (map[string]suite.Selection, error) {
	targets, err := targetsByNode(graph, o.targets)
	selections := map[string]suite.Selection{}
	for _, id := range graph.Roots {
		selection.Targets = targets[id]
		selections[id] = selection
		delete(targets, id)
	}
	for id := range targets {
		err = usagef("--target names %s, which is not tested. Name that recipe too", id)
	}
	return selections, err
}

func (a *app) test(ctx context.Context, names []string, o testOptions) error {
	selection, err := o.selection()
	if err != nil {
		return err
	}
	if names, err = a.openFor(names); err != nil {
		return err
	}
	a.turnTestsOn(names)
	graph, err := a.file.Resolve(names, a.settings, a.machine)
	if err != nil {
		return err
	}
	selections, err := o.selections(graph, selection)
	if err != nil {
		return err
	}
	if graph, err = a.narrowSince(ctx, graph, o.since); err != nil {
		return err
	}
	var results []suite.Result
	err = a.withOutput(func(options orchestrator.Options) (err error) {
		results, err = a.runTests(ctx, graph, options, selections)
		return err
	})
	if results == nil || ctx.Err() != nil {
		return err
	}
	if o.junit != "" {
		if err := fsx.Write(o.junit, func(w io.Writer) error { return suite.WriteJUnit(w, results) }); err != nil {
			return err
		}
	}
	// A shard, or the recipes that a change affects, may well have none.
	if o.shard == "" && o.since == "" && !slices.ContainsFunc(results, func(r suite.Result) bool { return r.Outcome != suite.NoTests }) {
		for _, choice := range [][2]string{{"--filter", o.filter}, {"--label", o.label}, {"--target", strings.Join(o.targets, ",")}} {
			if choice[1] != "" {
				return fmt.Errorf("no test matches %s %q", choice[0], choice[1])
			}
		}
	}
	if i := slices.IndexFunc(results, func(r suite.Result) bool { return r.Outcome != suite.Passed }); o.strict && i >= 0 {
		return cmp.Or(err, fmt.Errorf("no test of %s ran, which --strict forbids", results[i].Node))
	}
	return err
}

// runTests builds and tests a graph's roots, and shows the results.
func (a *app) runTests(ctx context.Context, graph *recipes.Graph, options orchestrator.Options, selections map[string]suite.Selection) ([]suite.Result, error) {
	results, err := orchestrator.RunTests(ctx, graph, a.machine, options, selections)
	if ctx.Err() == nil { // an interrupted test has not failed
		for _, result := range results {
			a.display.ShowTests(result)
		}
	}
	return results, err
}
