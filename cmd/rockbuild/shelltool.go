package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"rockbuild/orchestrator"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/recipes"
)

// handVariable holds the variables of the shell, while rockbuild works for one of its tools with the user's own.
const handVariable = "ROCKBUILD_SHELL_VARIABLES"

// enterFromShell is the start of a program of `rockbuild shell`. It goes back to the folder and the variables
// that the shell was opened with, and returns the arguments with which rockbuild does that program's job.
func enterFromShell(tool []string) (args []string, _ error) {
	var origin shellOrigin
	if err := json.Unmarshal([]byte(os.Getenv(shellVariable)), &origin); err != nil || len(origin.Args) == 0 {
		return nil, fmt.Errorf("this %s works only inside `rockbuild shell`", tool[0])
	}
	dir, _ := syscall.Getwd()
	inShell, _ := json.Marshal(os.Environ())
	os.Clearenv()
	for _, variable := range origin.Env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	if tool[0] == "rockbuild" {
		return tool[1:], os.Chdir(origin.Dir)
	}
	return slices.Concat(origin.Args[1:], []string{"--tool-dir", cmp.Or(dir, "/"), "--"}, tool), errors.Join(os.Setenv(handVariable, string(inShell)), os.Chdir(origin.Dir))
}

// runShellTool does what a person has asked of ninja, make or cmake in the folder dir. A plain request for targets
// is an ordinary step, so that its work is observed and kept. For any other, the real tool runs in an up-to-date tree.
func (a *app) runShellTool(ctx context.Context, graph *recipes.Graph, dir string, tool []string) error {
	root := graph.Roots[0]
	node := a.buildDir.Node(root)
	if request, isPlain := parseBuildRequest(dir, tool); isPlain && layout.RealPath(request.dir) == node.Build() {
		a.flags.verbose, a.settings.Jobs = true, cmp.Or(request.jobs, a.settings.Jobs)
		return a.withOutput(func(options orchestrator.Options) error {
			if !slices.Contains(request.targets, "install") {
				options.Parts = map[string]action.Part{root: {Until: event.Build, Targets: request.targets}}
			}
			return orchestrator.Run(ctx, graph, a.machine, options)
		})
	}
	if tool[0] != "cmake" || slices.Contains(tool, "--build") {
		if _, err := a.prepareShell(ctx, graph); err != nil {
			return err
		}
	}
	var variables []string
	if err := errors.Join(json.Unmarshal([]byte(os.Getenv(handVariable)), &variables), os.Chdir(dir)); err != nil {
		return err
	}
	env := local.Environment{}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	env["PATH"] = strings.ReplaceAll(env["PATH"], node.State("shell")+":", "")
	return a.becomeCommand(tool, env)
}

// A buildRequest is a build tool's command line that names nothing but targets, a folder and a number of jobs.
type buildRequest struct {
	dir     string
	targets []string
	jobs    int
}

func parseBuildRequest(dir string, tool []string) (request buildRequest, isPlain bool) {
	set := pflag.NewFlagSet(tool[0], pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	if tool[0] == "cmake" {
		set.StringVar(&request.dir, "build", "", "")
		set.StringArrayVarP(&request.targets, "target", "t", nil, "")
		set.IntVarP(&request.jobs, "parallel", "j", 0, "")
	} else {
		set.StringVarP(&request.dir, "directory", "C", ".", "")
		set.IntVarP(&request.jobs, "jobs", "j", 0, "")
	}
	if set.Parse(tool[1:]) != nil || request.dir == "" || request.jobs < 0 {
		return request, false
	}
	if request.targets = append(request.targets, set.Args()...); !filepath.IsAbs(request.dir) {
		request.dir = filepath.Join(dir, request.dir)
	}
	// These targets make nothing that a build should keep.
	return request, !slices.ContainsFunc(request.targets, func(target string) bool {
		return strings.Contains(target, "=") || slices.Contains([]string{"clean", "distclean", "help", "test", "check"}, target)
	})
}
