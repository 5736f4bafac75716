package buildsys

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/recipes"
)

// makeDriven is what Autotools and plain make share.
type makeDriven struct{}

func (makeDriven) Tools(*recipes.Node) []string { return []string{"make"} }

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

// workDir is where make runs.
func (p *Project) workDir() string {
	if copied, _ := BuiltInPlace(p.Node, p.Subdir); copied != "" {
		return p.Build
	}
	return filepath.Join(p.Build, p.Subdir)
}

func (p *Project) checkForMake() error {
	if at := strings.IndexAny(p.Dir, " '`&()<>*?[]%=,"); at >= 0 {
		return fmt.Errorf("%s: %s is built with make, which cannot handle the %q in %q. Choose another build directory with -B",
			p.Node.At, p.Node.Name, p.Dir[at], filepath.Dir(p.Dir))
	}
	return p.refuseDefines("CC", "CXX", "DESTDIR")
}

type plainMake struct{ makeDriven }

// Configure has no command to run.
func (plainMake) Configure(p *Project) (Step, error) {
	namesOwnFile := slices.ContainsFunc(p.Node.ConfigureArgs, func(arg string) bool { return strings.HasPrefix(arg, "-f") })
	if !namesOwnFile && !p.sourceHas("GNUmakefile", "makefile", "Makefile") {
		return Step{}, p.lacks("Makefile")
	}
	if err := p.checkForMake(); err != nil {
		return Step{}, err
	}
	// Many Makefiles spell out the compiler's name in their rules.
	c, cxx := p.compilerScripts(buildTypeFlags(p.Node.BuildType))
	c.names, cxx.names = append(c.names, "cc", "gcc"), append(cxx.names, "c++", "g++")
	return Step{}, p.installScripts(c, cxx, p.fortranScript(buildTypeFlags(p.Node.BuildType)))
}

// variables go on make's command line, where they beat the Makefile's own.
func (plainMake) variables(p *Project, prefix string) map[string]string {
	c, cxx := p.compilerNames()
	variables := map[string]string{"CC": c, "CXX": cxx, "PREFIX": prefix, "prefix": prefix}
	if p.Toolchain.FC != "" {
		variables["FC"] = filepath.Base(p.Toolchain.Fortran)
	}
	maps.Copy(variables, p.Node.Defines)
	return variables
}

func (m plainMake) Build(p *Project, targets []string) Step {
	return p.runMake(p.Jobs, m.variables(p, p.Prefix), slices.Concat(p.Node.ConfigureArgs, targets)...)
}

// Install keeps the prefix that the build had, unless the Makefile knows no DESTDIR.
func (m plainMake) Install(p *Project) Step {
	args, variables := slices.Concat(p.Node.ConfigureArgs, p.installTargets()), m.variables(p, p.Prefix)
	variables["DESTDIR"] = p.Destdir
	step := p.runMake(1, variables, args...)
	if p.Destdir != "" {
		step.WithoutDestdir = new(p.runMake(1, m.variables(p, p.Destdir+p.Prefix), args...))
	}
	return step
}
