package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/local"
	"rockbuild/recipes"
)

// shellVariable holds a shellOrigin, inside a shell that rockbuild has opened.
const shellVariable = "ROCKBUILD_SHELL_ORIGIN"

// A shellOrigin is how `rockbuild shell` was started. A build tool in the shell starts it again in the same way.
type shellOrigin struct {
	Dir       string
	Args, Env []string
}

// toolFlag starts rockbuild as one of the shell's programs.
const toolFlag = "--as-shell-tool"

func (a *app) shellCommand() *cobra.Command {
	var toolDir string
	command := &cobra.Command{
		Use:   "shell [NAME] [-- COMMAND...]",
		Short: "Open a shell in a recipe's build tree, with its steps' environment",
		Long: `Builds the dependencies and configures the recipe first. In the shell, ninja, make and cmake --build see your
checkout's edits, and gdb finds its files. Nothing that you do there can make a later result stale.`,
		Example: `  rockbuild shell rocprim_tests --source rocprim=~/rocPRIM --build-type rocprim_tests=Debug
  rockbuild shell rocprim_tests -- ninja test_basic`,
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, args []string) error {
			names, program := splitAtDash(command, args)
			graph, err := a.resolve(names)
			if err != nil {
				return err
			} else if len(graph.Roots) != 1 {
				return usagef("Name one recipe, as in `rockbuild shell %s`", graph.Roots[0])
			} else if slices.ContainsFunc(graph.Nodes, func(n *recipes.Node) bool { return n.ID == graph.Roots[0] && n.Prebuilt.Path != "" }) {
				return usagef("%s is prebuilt, and has no build tree. Use `rockbuild env`", graph.Roots[0])
			}
			a.settings.Executor = "local" // a Slurm job's tree does not last
			if toolDir != "" {
				return a.runShellTool(command.Context(), graph, toolDir, program)
			}
			return a.openShell(command.Context(), graph, program)
		},
	}
	command.Flags().StringVar(&toolDir, "tool-dir", "", "")
	_ = command.Flags().MarkHidden("tool-dir")
	return command
}

func (a *app) prepareShell(ctx context.Context, graph *recipes.Graph) (shell *action.Shell, _ error) {
	err := a.quietly(func(options orchestrator.Options) (err error) {
		shell, err = orchestrator.Shell(ctx, graph, a.machine, options)
		return err
	})
	return shell, err
}

func (a *app) openShell(ctx context.Context, graph *recipes.Graph, command []string) error {
	shell, err := a.prepareShell(ctx, graph)
	if err != nil {
		return err
	}
	binary, err := os.Executable()
	tools, env := a.buildDir.Node(graph.Roots[0]).State("shell"), local.Environment(shell.Env)
	for _, name := range []string{"ninja", "make", "cmake", "rockbuild"} {
		err = errors.Join(err, fsx.WriteScript(tools+"/"+name, "exec "+shellquote.Join(binary, toolFlag, name)+` "$@"`))
	}
	args := os.Args
	if dash := slices.Index(args, "--"); dash >= 0 {
		args = args[:dash]
	}
	origin, _ := json.Marshal(shellOrigin{absolute("."), args, os.Environ()})
	env["PATH"], env[shellVariable], env["PWD"] = tools+":"+env["PATH"], string(origin), shell.Dir
	for _, name := range []string{"TERM", "TERMINFO", "DISPLAY", "USER"} {
		if value, isSet := os.LookupEnv(name); isSet {
			env[name] = value
		}
	}
	if len(command) == 0 {
		command = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
		fmt.Fprintln(os.Stderr, output.Text("This shell is in "+shell.Dir+". Leave it with `exit`."))
	}
	if err = cmp.Or(err, os.Chdir(shell.Dir)); err != nil {
		return err
	}
	return a.becomeCommand(command, env)
}
