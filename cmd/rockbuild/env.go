package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/local"
)

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "env [NAME...] [-- COMMAND...]",
		Short: "Print the environment for using a recipe's dist, or run a command in it",
		Long:  "Brings the dist up to date first. What that takes is shown on standard error.",
		Example: `  eval "$(rockbuild env hiprand)"
  rockbuild env hiprand -- cmake -S app -B app/build`,
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, args []string) error {
			dash := command.ArgsLenAtDash()
			if dash == len(args) {
				return usagef("Give a command after --, as in `rockbuild env hiprand -- sh`")
			} else if dash < 0 {
				dash = len(args)
			}
			return a.env(command.Context(), args[:dash], args[dash:])
		},
	}
}

func (a *app) env(ctx context.Context, names, command []string) error {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	env, err := a.distEnvironment(ctx, names)
	switch {
	case err != nil:
		return err
	case len(command) > 0:
		a.close()
		syscall.Umask(umask)
		return becomeCommand(command, env)
	case a.flags.json:
		return printJSON(env)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Printf("export %s='%s'\n", name, strings.ReplaceAll(env[name], "'", `'\''`))
	}
	return nil
}

// distEnvironment leaves standard output alone, and says nothing at all if the dists are up to date.
func (a *app) distEnvironment(ctx context.Context, names []string) (local.Environment, error) {
	graph, err := a.resolve(names)
	if err != nil {
		return nil, err
	}
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	if err := a.prepareToWrite(); err != nil {
		return nil, err
	}
	display, idle := output.New(os.Stderr, os.Stderr, output.Options{}), false
	defer display.Close()
	options.Emit = func(ev event.Event) {
		if ev.Kind == event.RunStarted {
			idle = !slices.ContainsFunc(ev.Nodes, func(node event.Planned) bool { return node.State != event.Current })
		}
		if !idle || ev.Failure != nil {
			display.Show(ev)
		}
	}
	return orchestrator.DistEnvironment(ctx, graph, a.machine, options)
}

// becomeCommand replaces this process, so that the command gets the terminal and the signals, and gives the exit code.
func becomeCommand(command []string, env local.Environment) error {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); env[name] == "" {
			env[name] = value
		}
	}
	program, err := env.LookPath(command[0], absolute("."))
	if err != nil {
		return usagef("%q is no program in the dist or on PATH", command[0])
	}
	return fmt.Errorf("%s: %w", program, syscall.Exec(program, command, env.List()))
}
