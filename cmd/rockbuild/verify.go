package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/interrupt"
	"rockbuild/orchestrator/layout"
	"rockbuild/stage"
)

func (a *app) verifyCommand() *cobra.Command {
	var targets []string
	command := &cobra.Command{
		Use:   "verify [NAME...]",
		Short: "Build twice without any cache, and list the files that differ",
		Long: `Builds the recipes and what they need twice, with no cache of any kind, varying the
build directory and its length, the time, umask, locale, time zone and job count.
If a file differs, it names the likely cause, keeps both builds and exits with 1.`,
		Example:           "  rockbuild verify hiprand --build-type RelWithDebInfo",
		ValidArgsFunction: a.completeRecipes,
		RunE:              func(command *cobra.Command, names []string) error { return a.verify(command.Context(), names, targets) },
	}
	command.Flags().StringSliceVar(&targets, "target", nil, "`[NAME:]TARGET`: build only these targets of NAME, and compare the binaries in its build tree")
	return command
}

// A variation is the circumstances of one of verify's builds.
type variation struct {
	dir   layout.Dir
	jobs  int
	umask int
	env   []string
}

// output is what a node left: its stage, or its build tree if only some targets were built.
func (v variation) output(id string, partial bool) stage.Build {
	if partial {
		return stage.Build{Dir: v.dir.Tree(id), BuildDir: string(v.dir), IsTree: true}
	}
	return stage.Build{Dir: v.dir.Stage(id), BuildDir: string(v.dir)}
}

func (a *app) verify(ctx context.Context, names, targetList []string) error {
	graph, err := a.resolve(names)
	if err != nil {
		return err
	}
	targets, err := targetsByNode(graph, targetList)
	if err != nil {
		return err
	}
	options, err := a.options()
	if err = errors.Join(err, a.prepareToWrite()); err != nil {
		return err
	}
	unlock, err := a.buildDir.Lock(ctx, func(message string) { fmt.Fprintln(os.Stderr, message) })
	if err != nil {
		return err
	}
	defer unlock()
	scratch, jobs := a.buildDir.Scratch(), options.Limits.Jobs
	first := variation{scratch[0], jobs, 0o022, []string{"LC_ALL=C", "TZ=UTC"}}
	second := variation{scratch[1], jobs - 1, 0o077, []string{"LC_ALL=tr_TR.UTF-8", "TZ=Pacific/Kiritimati"}}
	if jobs <= 2 {
		second.jobs = jobs + 1 // one fewer would double the wait, or be none
	}
	if err := a.cleaner().Scratch(); err != nil {
		return err
	}
	if err := a.buildVariation(ctx, graph.Roots, first); err != nil {
		return err
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // no clock shows both builds the same second
	if err := a.buildVariation(ctx, graph.Roots, second); err != nil {
		return err
	}

	type verdict struct {
		Node        string             `json:"node"`
		Differences []stage.Difference `json:"differences"`
	}
	var verdicts []verdict
	unfinished := map[string]bool{}
	for _, node := range graph.Nodes {
		partial, waited := len(targets[node.ID]) > 0, slices.ContainsFunc(node.Deps(), func(id string) bool { return unfinished[id] })
		if unfinished[node.ID] = partial || waited; waited {
			fmt.Fprintf(os.Stderr, "%s: not compared, because it needs a node that --target left without a stage\n", node.ID)
			continue
		}
		differences, err := stage.Compare(first.output(node.ID, partial), second.output(node.ID, partial))
		if err != nil {
			return err
		}
		verdicts = append(verdicts, verdict{node.ID, append([]stage.Difference{}, differences...)})
	}
	for _, v := range verdicts {
		if a.flags.json {
			_ = printJSON(verdicts)
			break
		} else if len(v.Differences) == 0 {
			fmt.Printf("%s: identical\n", v.Node)
			continue
		}
		fmt.Printf("%s: not reproducible in %s\n", v.Node, english.Plural(len(v.Differences), "file", ""))
		for _, difference := range v.Differences {
			fmt.Println(output.Text("  " + difference.Path + ": " + difference.Cause))
		}
	}
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return len(v.Differences) > 0 }) {
		return fmt.Errorf("the builds differ. Both are kept, in %s and %s", first.dir, second.dir)
	}
	return a.cleaner().Scratch()
}

// buildVariation starts rockbuild itself, so that the circumstances vary from its very start, as they do between users.
func (a *app) buildVariation(ctx context.Context, names []string, v variation) error {
	args := []string{"run"}
	a.given.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	args = append(args, "--json=false", "--no-cache", "--cache-dir", a.machine.Cache.Dir, "-B", string(v.dir), "-j", strconv.Itoa(v.jobs), "--")
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, self, append(args, names...)...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), v.env...), os.Stderr, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	fmt.Fprintf(os.Stderr, "Building in %s\n", v.dir)
	defer interrupt.Shield(ctx)()
	umask := syscall.Umask(v.umask)
	err = command.Start()
	if syscall.Umask(umask); err == nil && command.Wait() != nil {
		return errReported
	}
	return err
}
