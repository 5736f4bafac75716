// Package buildsys knows the commands of each build system, and what a kept build tree of it can be trusted with.
package buildsys

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/steplog"
	"rockbuild/recipes"
	"rockbuild/toolchains"
)

// A Project is a node laid out on disk, ready for its steps.
type Project struct {
	Node      *recipes.Node
	Toolchain *toolchains.Toolchain
	Tools     map[string]*toolchains.Program // those that System.Tools names
	Deps      []Dependency                   // all that the node sees, nearest first
	Providers map[string]string              // see recipes.Graph
	Jobs      int

	Dir      string // the node's folder, for generated files
	Source   string // the project's folder in the private copy of the source
	Build    string
	Prefix   string // to configure with
	Destdir  string // empty if Prefix is a real folder
	Launcher string // in a folder on the steps' PATH
	// CacheDir may keep what serves other nodes too. It is empty when no cache is to be used.
	CacheDir string
	// Hold keeps an entry of CacheDir from being pruned during the run.
	Hold func(path string)
	// Origin is the user's own folder that the private copy was made from; empty for an archive or a commit.
	Origin string
}

// A Dependency is a stage that a project sees.
type Dependency struct {
	Node  *recipes.Node
	Stage string
	Files tree.Manifest
	// Declared is set if the project itself may find its packages.
	Declared bool
	// The stage's folders, as absolute paths.
	IncludeDirs, LibraryDirs []string
}

// A System is one build system.
type System interface {
	// Tools names the programs that it runs.
	Tools(*recipes.Node) []string
	// Configure starts from an empty Build folder, and may write files to prepare.
	Configure(*Project) (Step, error)
	Build(_ *Project, targets []string) Step
	Install(*Project) Step
	// SurvivesKill reports whether a build can go on after its processes were killed outright.
	SurvivesKill(*recipes.Node) bool
}

// An Incremental system tracks headers and command lines well enough that its objects outlive a change of inputs.
type Incremental interface {
	// KeepsObjects reports whether that holds for this node.
	KeepsObjects(*recipes.Node) bool
	// Configuration identifies the files in which a configured tree keeps its settings.
	Configuration(build string) digest.Digest
	// Generated identifies the names of the files that configure has just written.
	Generated(build string) (digest.Digest, error)
	// MoveObjects moves what was compiled from an earlier tree into a newly configured one.
	MoveObjects(from, to string) error
}

// A Step is commands that run in order and share a log.
type Step struct {
	Commands []Command
	Env      []string
	Filter   steplog.Filter // may be nil
	// Finish runs once all commands have succeeded. It may be nil.
	Finish func() (Findings, error)
}

// A Command is a program, by its absolute path, with arguments.
type Command struct {
	Dir  string
	Args []string
}

// Findings are what a step used besides the compiler, whose reads the launcher records.
type Findings struct {
	Read           []string // absolute paths; those in the build directory are ignored
	Sought         []string // paths, or patterns with *, that would matter if they appeared or changed
	Programs       []string // names that it looks up on PATH
	SystemPackages []string
}

// For returns a node's build system.
func For(node *recipes.Node) (System, error) {
	switch node.System {
	case recipes.CMake:
		return cmake{}, nil
	case recipes.Autotools:
		return autotools{}, nil
	case recipes.Meson:
		return meson{}, nil
	case recipes.Make:
		return plainMake{}, nil
	}
	return nil, fmt.Errorf("%s: %s has the unknown build system %q", node.At, node.Name, node.System)
}

func (p *Project) collect(dirs func(Dependency) []string) (all []string) {
	for _, dep := range p.Deps {
		all = append(all, dirs(dep)...)
	}
	return all
}

// IncludeDirs lists the header folders of all dependencies.
func (p *Project) IncludeDirs() []string {
	return p.collect(func(dep Dependency) []string { return dep.IncludeDirs })
}

// LibraryDirs lists the library folders of all dependencies.
func (p *Project) LibraryDirs() []string {
	return p.collect(func(dep Dependency) []string { return dep.LibraryDirs })
}

// Stages maps the name of each dependency to its stage.
func (p *Project) Stages() map[string]string {
	stages := map[string]string{}
	for _, dep := range p.Deps {
		stages[dep.Node.Name] = dep.Stage
	}
	return stages
}

func (p *Project) refuseDefines(names ...string) error {
	for _, name := range names {
		if _, taken := p.Node.Defines[name]; taken {
			return fmt.Errorf("%s: %s defines %s, which rockbuild sets itself. Remove the define", p.Node.At, p.Node.Name, name)
		}
	}
	return nil
}

func (p *Project) sourceHas(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return fsx.Exists(p.Source + "/" + name) })
}

func (p *Project) lacks(file string) error {
	return fmt.Errorf("%s: %s has no %s at the top of its source. Set source.subdir, or system", p.Node.At, p.Node.Name, file)
}

// PassedVariables returns what a recipe takes from the user's shell.
func PassedVariables(node *recipes.Node) map[string]secret.Value {
	variables := map[string]secret.Value{}
	for _, name := range node.PassEnv {
		if value, ok := os.LookupEnv(name); ok {
			variables[name] = secret.NewValue(value)
		}
	}
	return variables
}

// recipeVariables returns all that a recipe adds to the steps' environment.
func recipeVariables(node *recipes.Node) map[string]string {
	variables := map[string]string{}
	maps.Copy(variables, node.Env)
	for name, value := range PassedVariables(node) {
		variables[name] = value.Reveal()
	}
	return variables
}
