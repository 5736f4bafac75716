// Command rockbuild builds a graph of recipes, reproducibly.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/interrupt"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/proc"
	"rockbuild/recipes"
	"rockbuild/toolchains/launcher"
	"rockbuild/toolchains/launcher/cmdline"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	if filepath.Base(os.Args[0]) == cmdline.ProgramName {
		os.Exit(launcher.Main(os.Args))
	}
	if len(os.Args) == 2 && os.Args[1] == proc.WatchFlag {
		proc.Watch()
		return
	}
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx := interrupt.OnSignal(exitAsInterrupted, signals...)
	// A reader that goes away must not end a build. Ignoring the signal would pass that on to the steps.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	app := &app{}
	if len(os.Args) > 2 && os.Args[1] == toolFlag {
		args, err := enterFromShell(os.Args[2:])
		if err != nil {
			os.Exit(report(ctx, err, true))
		}
		os.Args = append(os.Args[:1], args...)
	}
	err := app.rootCommand().ExecuteContext(ctx)
	app.close()
	os.Exit(report(ctx, err, app.started))
}

func exitAsInterrupted() {
	time.AfterFunc(200*time.Millisecond, func() { os.Exit(exitInterrupted) }) // standard error may be a stuck pipe
	fmt.Fprintln(os.Stderr, "Interrupted. The same command goes on from here.")
	os.Exit(exitInterrupted)
}

// A usageError is a fault in what the user typed.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("reported")

// report prints an error and decides the exit code. An error before the command has started is cobra's, about usage.
func report(ctx context.Context, err error, started bool) int {
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		exitAsInterrupted()
	case errors.Is(err, orchestrator.ErrFailed), errors.Is(err, errReported):
		return exitFailed
	}
	fmt.Fprintln(os.Stderr, output.Text(err.Error()))
	if !started {
		fmt.Fprintln(os.Stderr, "See `rockbuild help`.")
	}
	if !started || errors.As(err, &usageError{}) || errors.As(err, &recipes.Problems{}) {
		return exitUsage
	}
	return exitFailed
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rockbuild",
		Short: "Build GPU libraries from a graph of recipes: never stale, never twice, the same everywhere",
		Example: `  rockbuild list                 # the recipes of recipes.toml, or of the built-in catalogue
  rockbuild run hiprand_tests    # build one and what it needs; again after a failure, it resumes`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			a.started = true
			return a.readEnvironment(command.Flags())
		},
	}
	a.flags.register(root.PersistentFlags())
	root.AddCommand(
		a.runCommand(),
		a.planCommand(),
		a.explainCommand(),
		a.graphCommand(),
		a.listCommand(),
		a.infoCommand(),
		a.logsCommand(),
		a.fetchCommand(),
		a.testCommand(),
		a.verifyCommand(),
		a.matrixCommand(),
		a.packageCommand(),
		a.reportCommand(),
		a.envCommand(),
		a.shellCommand(),
		a.initCommand(),
		a.doctorCommand(),
		a.cleanCommand(),
		a.cacheCommand(),
		a.versionCommand(),
		a.workerCommand(),
	)
	return root
}
