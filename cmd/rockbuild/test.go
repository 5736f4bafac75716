package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
)

type testOptions struct {
	filter, exclude, junit string
	timeout                time.Duration
	strict                 bool
}

func (a *app) testCommand() *cobra.Command {
	var o testOptions
	command := &cobra.Command{
		Use:   "test [NAME...]",
		Short: "Build recipes and run their tests",
		Long: `Runs ctest, meson test, make check, or the recipe's test.command.
Tests that need a GPU are skipped on a machine that has none.`,
		Example:           "  rockbuild test hiprand_tests --filter 'api|kernel' --junit results.xml",
		ValidArgsFunction: a.completeRecipes,
		RunE:              func(command *cobra.Command, names []string) error { return a.test(command.Context(), names, o) },
	}
	set := command.Flags()
	set.StringVarP(&o.filter, "filter", "R", "", "run only the tests whose names match this `regexp`")
	set.StringVarP(&o.exclude, "exclude", "E", "", "leave out the tests whose names match this `regexp`")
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
	selection = suite.Selection{Include: compile("--filter", o.filter), Exclude: compile("--exclude", o.exclude), Timeout: o.timeout}
	return selection, err
}

func (a *app) test(ctx context.Context, names []string, o testOptions) error {
	selection, err := o.selection()
	if err != nil {
		return err
	}
	graph, err := a.resolve(names)
	if err != nil {
		return err
	}
	var results []suite.Result
	err = a.withOutput(func(options orchestrator.Options) (err error) {
		results, err = a.runTests(ctx, graph, options, selection)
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
	if o.filter != "" && !slices.ContainsFunc(results, func(r suite.Result) bool { return r.Outcome != suite.NoTests }) {
		return fmt.Errorf("no test matches --filter %q", o.filter)
	}
	if i := slices.IndexFunc(results, func(r suite.Result) bool { return r.Outcome != suite.Passed }); o.strict && i >= 0 {
		return cmp.Or(err, fmt.Errorf("no test of %s ran, which --strict forbids", results[i].Node))
	}
	return err
}

// runTests builds and tests a graph's roots, and shows the results.
func (a *app) runTests(ctx context.Context, graph *recipes.Graph, options orchestrator.Options, selection suite.Selection) ([]suite.Result, error) {
	results, err := orchestrator.RunTests(ctx, graph, a.machine, options, selection)
	if ctx.Err() == nil { // an interrupted test has not failed
		for _, result := range results {
			a.display.ShowTests(result)
		}
	}
	return results, err
}
