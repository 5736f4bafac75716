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
			if command.ArgsLenAtDash() == len(args) {
				return usagef("Give a command after --, as in `rockbuild env hiprand -- sh`")
			}
			names, program := splitAtDash(command, args)
			return a.env(command.Context(), names, program)
		},
	}
}

func (a *app) env(ctx context.Context, names, command []string) error {
	graph, err := a.resolve(names)
	if err != nil {
		return err
	}
	var env local.Environment
	err = a.quietly(func(options orchestrator.Options) (err error) {
		env, err = orchestrator.DistEnvironment(ctx, graph, a.machine, options)
		return err
	})
	switch {
	case err != nil:
		return err
	case len(command) > 0:
		for _, variable := range os.Environ() {
			if name, value, _ := strings.Cut(variable, "="); env[name] == "" {
				env[name] = value
			}
		}
		return a.becomeCommand(command, env)
	case a.flags.json:
		return printJSON(env)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Printf("export %s='%s'\n", name, strings.ReplaceAll(env[name], "'", `'\''`))
	}
	return nil
}

// quietly calls work with options whose events go to standard error, unless all nodes are up to date. It leaves the umask as it was.
func (a *app) quietly(work func(orchestrator.Options) error) error {
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	defer syscall.Umask(umask)
	options, err := a.options()
	if err != nil {
		return err
	}
	if err := a.prepareToWrite(); err != nil {
		return err
	}
	display, idle := output.New(os.Stderr, os.Stderr, output.Options{}), false
	defer display.Close()
	options.Emit = func(ev event.Event) {
		if ev.Kind == event.RunStarted {
			idle = !slices.ContainsFunc(ev.Nodes, func(node event.Planned) bool { return node.State != event.Current })
		}
		if !idle || ev.Failure != nil || ev.Kind == event.Warning {
			display.Show(ev)
		}
	}
	return work(options)
}

// becomeCommand replaces this process, so that the command gets the terminal and the signals, and gives the exit code.
func (a *app) becomeCommand(command []string, env local.Environment) error {
	a.close()
	program, err := env.LookPath(command[0], absolute("."))
	if err != nil {
		return usagef("%q is no program in the dist or on PATH", command[0])
	}
	return fmt.Errorf("%s: %w", program, syscall.Exec(program, command, env.List()))
}
