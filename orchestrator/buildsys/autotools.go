package buildsys

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/tree"
	"rockbuild/toolchains"
)

type autotools struct{ makeDriven }

func (autotools) Configure(p *Project) (Step, error) {
	if !p.sourceHas("configure", "configure.ac", "configure.in") {
		return Step{}, p.lacks("configure or configure.ac")
	}
	autoreconf, err := findAutoreconf(p)
	if err == nil {
		err = p.checkForMake()
	}
	if err != nil {
		return Step{}, err
	}
	c, cxx := p.compilerScripts(nil)
	step := Step{Env: append(p.fortranVariables("FC", "F77"), "CC="+c.names[0], "CXX="+cxx.names[0], "MAKE="+p.Tools["make"].Path)}
	step.Env = append(step.Env, "enable_dependency_tracking=no") // what a compile reads is observed
	defines := maps.Clone(p.Node.Defines)
	for _, name := range []string{"CFLAGS", "CXXFLAGS"} { // left unset, they are -g -O2
		flags := append(buildTypeFlags(p.Node.BuildType), p.Node.Env[name], defines[name])
		step.Env = append(step.Env, name+"="+strings.Join(slices.DeleteFunc(flags, func(flag string) bool { return flag == "" }), " "))
		delete(defines, name)
	}
	if autoreconf != "" {
		macros := p.collect(func(dep Dependency) []string { return []string{dep.Stage + "/share/aclocal"} })
		step.Env = append(step.Env, "ACLOCAL_PATH="+strings.Join(append(macros, p.Node.Env["ACLOCAL_PATH"]), ":"))
		step.Commands = []Command{{p.workDir(), []string{autoreconf, "--force", "--install"}}}
	}
	// By its relative name, or it writes the absolute one into the Makefiles. env honours its first line.
	args := []string{"/usr/bin/env", "./configure", "--prefix=" + p.Prefix, "--libdir=" + p.Prefix + "/lib"}
	if p.sourceKind("configure") == tree.File {
		args[0] = "/bin/sh"
	}
	step.Commands = append(step.Commands, Command{p.workDir(), slices.Concat(args, assignments("", defines), p.Node.ConfigureArgs)})
	return step, p.installScripts(c, cxx, p.fortranScript(buildTypeFlags(p.Node.BuildType)))
}

// findAutoreconf returns nothing for a project that ships configure, unless its recipe names the tool.
func findAutoreconf(p *Project) (string, error) {
	if tool := p.Tools["autoreconf"]; tool != nil {
		return tool.Path, nil
	} else if p.sourceHas("configure") {
		return "", nil
	}
	dirs := p.collect(func(dep Dependency) []string { return []string{dep.Stage + "/bin"} })
	for _, dir := range append(dirs, filepath.SplitList(toolchains.SystemPath)...) {
		if path, err := exec.LookPath(dir + "/autoreconf"); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %s has no configure, and there is no autoreconf to make one. Install autoconf, automake and libtool", p.Node.At, p.Node.Name)
}

func (autotools) Build(p *Project, targets []string) Step { return p.runMake(p.Jobs, nil, targets...) }

// Install runs one job at a time: libtool relinks against libraries that another job may be installing.
func (autotools) Install(p *Project) Step {
	return p.runMake(1, map[string]string{"DESTDIR": p.Destdir}, p.installTargets()...)
}
