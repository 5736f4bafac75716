package buildsys

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// makeDriven is what Autotools and plain make share. Neither is Incremental:
// make sees no change of flags, and many Makefiles none of a header.
type makeDriven struct{}

func (makeDriven) Tools(*recipes.Node) []string { return []string{"make"} }

// SurvivesKill fails for make, which takes any file that is new enough for complete.
func (makeDriven) SurvivesKill(*recipes.Node) bool { return false }

// runMake has every make, sub-makes too, delete the target of a failed job, which a resumed build would trust.
func (p *Project) runMake(jobs int, variables map[string]string, args ...string) Step {
	command := []string{p.Tools["make"].Path, "-j" + strconv.Itoa(jobs), "--eval=.DELETE_ON_ERROR:"}
	return Step{Commands: []Command{{p.workDir(), slices.Concat(command, assignments("", variables), args)}}}
}

func assignments(prefix string, values map[string]string) (args []string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		args = append(args, prefix+name+"="+values[name])
	}
	return args
}

func (p *Project) installTargets() []string {
	if len(p.Node.Install.Targets) > 0 {
		return p.Node.Install.Targets
	}
	return []string{"install"}
}

// copiedRoot is the part of the private copy that is built in place.
func (p *Project) copiedRoot() string {
	if len(p.Node.Source.Folders) == 0 {
		return p.Source
	}
	return p.Dir + "/src"
}

// workDir is where make runs.
func (p *Project) workDir() string { return p.Build + strings.TrimPrefix(p.Source, p.copiedRoot()) }

// prepareInPlace copies the source into the build folder, as not every project can build outside its source.
// All files get one mtime, so the order of past edits does not decide which shipped files make regenerates.
func (p *Project) prepareInPlace() error {
	if at := strings.IndexAny(p.Dir, " '`&()<>*?[]%=,"); at >= 0 {
		return fmt.Errorf("%s: %s is built with make, which cannot handle the %q in %q. Choose another build directory with -B",
			p.Node.At, p.Node.Name, p.Dir[at], filepath.Dir(p.Dir))
	}
	if err := p.refuseDefines("CC", "CXX", "DESTDIR"); err != nil {
		return err
	}
	root := p.copiedRoot()
	files, err := tree.Scan(root, nil)
	if err != nil {
		return err
	}
	return tree.Sync(p.Build, nil, files, func(entry tree.Entry) string { return root + "/" + entry.Path })
}

type plainMake struct{ makeDriven }

// Configure has no command to run.
func (plainMake) Configure(p *Project) (Step, error) {
	namesOwnFile := slices.ContainsFunc(p.Node.ConfigureArgs, func(arg string) bool { return strings.HasPrefix(arg, "-f") })
	if !namesOwnFile && !p.sourceHas("GNUmakefile", "makefile", "Makefile") {
		return Step{}, p.lacks("Makefile")
	}
	if err := p.prepareInPlace(); err != nil {
		return Step{}, err
	}
	// Many Makefiles spell out the compiler's name in their rules.
	c, cxx := p.compilerScripts(buildTypeFlags(p.Node.BuildType))
	c.names, cxx.names = append(c.names, "cc", "gcc"), append(cxx.names, "c++", "g++")
	return Step{Finish: func() (Findings, error) {
		found, err := scanMakefiles(p)
		return found.Findings, err
	}}, errors.Join(c.install(p), cxx.install(p))
}

// variables go on make's command line, where they beat the Makefile's own.
func (plainMake) variables(p *Project, prefix string) map[string]string {
	c, cxx := p.compilerNames()
	variables := map[string]string{"CC": c, "CXX": cxx, "PREFIX": prefix, "prefix": prefix}
	maps.Copy(variables, p.Node.Defines)
	return variables
}

func (m plainMake) Build(p *Project, targets []string) Step {
	return p.runMake(p.Jobs, m.variables(p, p.Prefix), slices.Concat(p.Node.ConfigureArgs, targets)...)
}

// Install keeps the prefix that the build had, unless the Makefile knows no DESTDIR.
func (m plainMake) Install(p *Project) Step {
	variables := m.variables(p, p.Destdir+p.Prefix)
	if found, _ := scanMakefiles(p); found.usesDestdir { // Configure has reported any error
		variables = m.variables(p, p.Prefix)
		variables["DESTDIR"] = p.Destdir
	}
	return p.runMake(1, variables, slices.Concat(p.Node.ConfigureArgs, p.installTargets())...)
}
