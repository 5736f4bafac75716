// Package buildsys knows the commands of each build system. It knows nothing of what they read.
package buildsys

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/facts"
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

	// Files is the source, and Subdir the project's folder in it.
	Files  tree.Manifest
	Subdir string

	Dir      string // the node's folder, for generated files
	Source   string // the project's folder in the private copy of the source
	Build    string
	Prefix   string // to configure with
	Destdir  string // empty if Prefix is a real folder
	Launcher string // in a folder on the steps' PATH
	// Detections is nil when no cache is to be used.
	Detections *Detections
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
	// Configure may write files outside the source copy and the build tree to prepare.
	Configure(*Project) (Step, error)
	Build(_ *Project, targets []string) Step
	Install(*Project) Step
}

// A Step is commands that run in order and share a log.
type Step struct {
	Commands []Command
	Env      []string
	Filter   steplog.Filter // may be nil
	// Finish runs once all commands have succeeded. It may be nil.
	Finish func() (Findings, error)
	// WithoutDestdir, unless nil, is the way to install for a project that turns out to know no DESTDIR.
	WithoutDestdir *Step
}

// A Command is a program, by its absolute path, with arguments.
type Command struct {
	Dir  string
	Args []string
}

// Findings are what configure used, and no observer can see.
type Findings struct {
	// Cached are the facts behind the answers that it took from a cache.
	Cached facts.List
	// SystemPackages are the find_package names that it left to the system.
	SystemPackages []string
}

// UsesMake reports whether a node's build tool is make, and not Ninja.
func UsesMake(node *recipes.Node) bool {
	return node.System == recipes.Autotools || node.System == recipes.Make || node.Generator == recipes.UnixMakefiles
}

// BuiltInPlace reports whether a node's build tree starts as a copy of its source, since not every project can
// build outside that. It returns what the paths of the copied files start with.
func BuiltInPlace(node *recipes.Node, subdir string) (prefix string, _ bool) {
	if len(node.Source.Folders) == 0 && path.Clean(subdir) != "." {
		prefix = path.Clean(subdir) + "/"
	}
	return prefix, node.System == recipes.Autotools || node.System == recipes.Make
}

// ShapesSteps reports whether it matters to a dependent's commands that a stage has this entry.
func ShapesSteps(entry tree.Entry) bool {
	return strings.HasSuffix(entry.Path, "onfig.cmake") || path.Base(entry.Path) == "cmake" || entry.Path == "bin/autoreconf" || isBinaryTool(entry)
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
	return slices.ContainsFunc(names, func(name string) bool { return p.sourceKind(name) != 0 })
}

// sourceKind goes by the manifest: the copy may not be made yet, and a step may have changed it.
func (p *Project) sourceKind(name string) tree.Kind {
	entry, _ := p.Files.Find(path.Join(p.Subdir, name))
	return entry.Kind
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
