package main

import (
	"io"
	"log"
	"strings"

	"github.com/spf13/cobra"

	"rockbuild/orchestrator"
	"rockbuild/stage/cache/remote"
)

// addClusterOptions adds the settings that reach beyond this machine.
func (a *app) addClusterOptions(options *orchestrator.Options) error {
	s := a.settings
	options.RemoteCache, options.Push = s.RemoteCache, s.Push != nil && *s.Push
	log.SetOutput(io.Discard) // net/http would print a broken server's bytes
	if options.Push && s.RemoteCache == "" {
		return usagef("--push needs --remote-cache")
	} else if s.RemoteCache != "" {
		if _, err := remote.Open(s.RemoteCache, a.machine.Cache, nil); err != nil {
			return usageError{err}
		}
	}
	if options.Offline && !strings.HasPrefix(s.RemoteCache, "file:") {
		if options.RemoteCache = ""; options.Push {
			return usagef("--push to a server cannot be combined with --offline")
		}
	}
	switch s.Executor {
	case "", "local":
	case "slurm":
		options.Slurm = &orchestrator.SlurmOptions{Slurm: s.Slurm, CPUs: s.Jobs}
	default:
		return usagef("--executor is local or slurm, not %q", s.Executor)
	}
	return nil
}

func (a *app) workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "worker JOB ATTEMPT",
		Short:  "Do one job of --executor slurm",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return orchestrator.Work(command.Context(), args[0], args[1])
		},
	}
}
