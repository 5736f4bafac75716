package buildsys

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/toolchains"
)

type autotools struct{ makeDriven }

func (autotools) Configure(p *Project) (Step, error) {
	if !p.sourceHas("configure", "configure.ac", "configure.in") {
		return Step{}, p.lacks("configure or configure.ac")
	}
	autoreconf, err := findAutoreconf(p)
	if err == nil {
		err = p.prepareInPlace()
	}
	if err != nil {
		return Step{}, err
	}
	c, cxx := p.compilerScripts(nil)
	step := Step{
		Env:    []string{"CC=" + c.names[0], "CXX=" + cxx.names[0], "MAKE=" + p.Tools["make"].Path},
		Finish: func() (Findings, error) { return autotoolsFindings(p, autoreconf) },
	}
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
	if info, err := os.Stat(p.Source + "/configure"); err == nil && info.Mode()&0o100 == 0 {
		args[0] = "/bin/sh"
	}
	if script, _ := os.ReadFile(p.Source + "/configure"); bytes.Contains(script, []byte("--disable-dependency-tracking")) {
		args = append(args, "--disable-dependency-tracking") // no edit ever reaches this tree
	}
	step.Commands = append(step.Commands, Command{p.workDir(), slices.Concat(args, assignments("", defines), p.Node.ConfigureArgs)})
	return step, errors.Join(c.install(p), cxx.install(p))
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

func autotoolsFindings(p *Project, autoreconf string) (Findings, error) {
	found, err := scanMakefiles(p)
	found.addInterpreter(p.workDir() + "/configure")
	if autoreconf != "" {
		found.addAutoreconf(filepath.Dir(filepath.Dir(autoreconf)) + "/share")
	}
	return found.Findings, errors.Join(err, filepath.WalkDir(p.Build, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "config.log" && entry.Name() != "config.status" && !strings.HasSuffix(path, "/autom4te.cache/requests") {
			return err
		}
		data, err := os.ReadFile(path)
		for line := range strings.Lines(string(data)) {
			_, message, _ := strings.Cut(strings.TrimSpace(line), ": ")
			switch subject, isCheck := strings.CutPrefix(message, "checking for "); {
			case entry.Name() == "requests", // the macro files that autoreconf read
				strings.HasPrefix(line, `S["`), strings.HasPrefix(message, "result: /"), strings.HasPrefix(message, "found /"):
				found.addPaths(line)
			case isCheck && makeSyntax().program.MatchString(subject) && !strings.HasSuffix(subject, ".h"):
				found.Programs = append(found.Programs, subject) // the log does not tell a program from a function
			case isCheck:
				found.addPaths(subject)
			}
		}
		return err
	}))
}

// addAutoreconf notes the programs behind autoreconf, and the templates and modules in their share folder.
func (f *Findings) addAutoreconf(share string) {
	f.Programs = append(f.Programs, strings.Fields("autoreconf autoconf autoheader autom4te aclocal automake libtoolize m4 perl")...)
	f.Sought = append(f.Sought, share+"/aclocal/*.m4")
	dirs, _ := filepath.Glob(share + "/automake-*")
	for _, dir := range append(dirs, share+"/autoconf", share+"/libtool/build-aux") {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			f.Sought = append(f.Sought, path)
			return nil
		})
	}
}
