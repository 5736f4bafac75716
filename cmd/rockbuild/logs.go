package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/orchestrator/event"
)

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	command := &cobra.Command{
		Use:   "logs NAME [configure|build|install|test]",
		Short: "Print a step's log; by default, that of the step that ran last",
		Example: `  rockbuild logs rocrand configure
  rockbuild logs rocrand --follow    # while a run is going on`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: a.completeRecipes,
		RunE: func(command *cobra.Command, args []string) error {
			paths, err := a.logPaths(args[0], args[1:])
			if err != nil {
				return err
			}
			return a.printLogs(command.Context(), paths, follow)
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "F", false, "keep printing, from step to step, until the run ends")
	return command
}

// logPaths lists the logs that the arguments could mean.
func (a *app) logPaths(name string, wanted []string) (paths []string, _ error) {
	steps := event.Steps()
	if len(wanted) > 0 {
		if !slices.Contains(steps, event.Step(wanted[0])) {
			return nil, usagef("%q is not a step. The steps are configure, build, install and test", wanted[0])
		}
		steps = []event.Step{event.Step(wanted[0])}
	}
	if err := a.open(); err != nil {
		return nil, err
	}
	ids, err := a.nodeIDs(name)
	if recipe, unknown := a.file.Lookup(name); unknown == nil && len(ids) == 0 {
		ids = []string{recipe.Name} // it may be about to start
	}
	for _, id := range ids {
		for _, step := range steps {
			paths = append(paths, a.buildDir.Log(id, step))
		}
	}
	return paths, err
}

// printLogs prints the newest log. Following, it also prints every later one, for as long as a run holds the build directory.
func (a *app) printLogs(ctx context.Context, paths []string, follow bool) error {
	var shown []*os.File // kept open, so that no later log gets the same inode
	for first := true; ; first = false {
		running := follow && a.buildDir.Busy()
		logs := unseenLogs(paths, shown)
		for i, log := range logs {
			if first && i < len(logs)-1 {
				_, _ = log.Seek(0, io.SeekEnd)
			}
		}
		shown = append(shown, logs...)
		for _, log := range shown {
			if err := output.Copy(os.Stdout, log); err != nil {
				return nil //nolint:nilerr // the reader has seen enough
			}
		}
		if !running && len(shown) == 0 {
			return fmt.Errorf("there is no %s. A log is written only when its step runs", paths[0])
		} else if !running {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// unseenLogs opens the logs that are not among seen, oldest first.
func unseenLogs(paths []string, seen []*os.File) (logs []*os.File) {
	written := map[*os.File]time.Time{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || slices.ContainsFunc(seen, func(log *os.File) bool {
			other, _ := log.Stat()
			return os.SameFile(info, other)
		}) {
			continue
		}
		if log, err := os.Open(path); err == nil {
			logs, written[log] = append(logs, log), info.ModTime()
		}
	}
	slices.SortStableFunc(logs, func(a, b *os.File) int { return written[a].Compare(written[b]) })
	return logs
}
