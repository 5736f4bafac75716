package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/digest"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/machine"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

// stepsVersion is part of every key. Raise it with any change to commands,
// environment, launcher or relocation that can change a stage's bytes.
const stepsVersion = "5"

// StepsVersion identifies how rockbuild runs steps.
var StepsVersion = sync.OnceValue(func() string {
	return stepsVersion + "-" + digest.OfStrings(toolchains.CMakeTemplates()...).Short()
})

// The kinds of input.
const (
	Setting  = ""
	Define   = "define"
	Variable = "variable"
	Tool     = "tool"
	Edge     = "edge to"
	// The rest are content, of which a result depends only on what its steps were seen to use.
	Source     = "source"
	Patch      = "patch"
	Dependency = "dependency"
	Indirect   = "dependencies of"
)

// The names of the settings that other code must recognise.
const (
	NameInput     = "name"
	VersionInput  = "rockbuild's generated files"
	PrebuiltInput = "prebuilt"
	subdirInput   = "source subdir"
)

func isSource(input cache.Input) bool { return input.Kind == Source || input.Kind == Patch }
func isContent(input cache.Input) bool {
	return isSource(input) || input.Kind == Dependency || input.Kind == Indirect
}

// Value returns that of an input, or nothing.
func Value(inputs cache.Inputs, kind, name string) string {
	if i := slices.IndexFunc(inputs, func(in cache.Input) bool { return in.Kind == kind && in.Name == name }); i >= 0 {
		return inputs[i].Value
	}
	return ""
}

func sourceInputs(identity map[string]string) (inputs cache.Inputs) {
	for label, value := range identity {
		input := cache.Input{Name: label, Value: value}
		if patch, ok := strings.CutPrefix(label, Patch+" "); ok {
			input.Kind, input.Name = Patch, patch
		} else if label == Source {
			input.Kind, input.Name = Source, ""
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// Identify finds an action's tools and source, and names all that decides its output, but for its dependencies.
func (a *Action) Identify(ctx context.Context, m *machine.Machine, sources Sources) error {
	if a.IsPrebuilt() {
		return identifyPrebuilt(a, m.Cache)
	}
	if err := a.findTools(m); err != nil {
		return err
	}
	identity, err := sources.Identify(ctx, a.Node.Source)
	if err != nil {
		return fmt.Errorf("%s: %w", a.Node.At, err)
	}
	a.OwnInputs = Declared(a.Node, a.Toolchain, a.Tools).With(sourceInputs(identity.Inputs)...)
	a.SourceFiles, a.Origin = identity.Files, identity.Origin
	return nil
}

func (a *Action) findTools(m *machine.Machine) (err error) {
	if a.System, err = buildsys.For(a.Node); err != nil {
		return err
	}
	var missing []error
	if a.Node.Toolchain.From == "" {
		a.Toolchain, err = m.Toolchain(a.Node.Toolchain)
		missing = append(missing, err)
	}
	a.Tools = map[string]*toolchains.Program{}
	for _, name := range append(a.System.Tools(a.Node), a.Node.Tools...) {
		a.Tools[name], err = m.Tool(a.Node.Toolchain, name)
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

// Declared returns the inputs that a recipe and its tools give. toolchain is nil if a node builds it.
func Declared(node *recipes.Node, toolchain *toolchains.Toolchain, tools map[string]*toolchains.Program) (in cache.Inputs) {
	add := func(kind, name, value string) { in = append(in, cache.Input{Kind: kind, Name: name, Value: value}) }
	set := func(name string, words ...string) {
		if value := strings.Join(words, " "); value != "" {
			add(Setting, name, value)
		}
	}
	list := func(name string, words ...string) { set(name, shellquote.Join(words...)) }
	set(VersionInput, StepsVersion())
	set(NameInput, node.Name) // it is in debug information and in __FILE__
	set("build system", string(node.System))
	set("generator", string(node.Generator))
	set("build type", node.BuildType)
	list("GPU targets", node.GPUTargets...)
	list("configure arguments", node.ConfigureArgs...)
	list("build targets", node.BuildTargets...)
	list("install targets", node.Install.Targets...)
	list("install filter only", node.Install.Only...)
	list("install filter exclude", node.Install.Exclude...)
	list("install filter for partial GPU code", node.PartialGPUCode...)
	list("system packages", node.SystemPackages...)
	list("absent packages", node.AbsentPackages...)
	list("declared host files", node.HostFiles...)
	if node.Install.NoDestdir {
		set("install without DESTDIR", "yes")
	}
	if node.Unconfined { // a project may take another path when a download fails
		set("unconfined", "yes")
	}
	for name, value := range node.Defines {
		add(Define, name, value)
	}
	variables := map[string]string{}
	maps.Copy(variables, node.Env)
	for name, value := range buildsys.PassedVariables(node) {
		variables[name] = digest.OfStrings(value.Reveal()).String() // keys are stored
	}
	for name, value := range variables {
		add(Variable, name, value)
	}
	for name, tool := range tools {
		add(Tool, name, cmp.Or(tool.Version, "-")+" "+tool.Digest.String())
	}
	spec := machine.SpecOf(node.Toolchain)
	// The flags name a sysroot by its path: the host files of a build in another would still match.
	c, cxx, link := spec.Flags()
	list("C flags", c...)
	list("C++ flags", cxx...)
	list("Fortran flags", spec.FFlags...)
	list("linker flags", link...)
	if toolchain == nil {
		list("compiler", spec.Kind, spec.Root, spec.CC, spec.CXX, spec.FC) // its content is a dependency's output
		return in
	}
	set("compiler", spec.Kind, toolchain.Version, toolchain.Digest().String())
	if spec.FC != "" {
		set("Fortran compiler", toolchain.Fortran)
	}
	// Observation shows that the files at these paths are the same, but not that others would be used now.
	set("place of the toolchain", placeOf(toolchain, tools).String())
	return in
}

// placeOf tells apart two installations of the same programs. Their headers, modules
// and packages may differ, and the host files of a build with the one say nothing of the other's.
func placeOf(toolchain *toolchains.Toolchain, tools map[string]*toolchains.Program) digest.Digest {
	places := []string{toolchain.Root}
	for _, compiler := range toolchain.Compilers() {
		places = append(places, compiler.Path)
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		places = append(places, tools[name].Path)
	}
	for i, place := range places {
		if place != "" {
			places[i] = layout.RealPath(place)
		}
	}
	return digest.OfStrings(places...)
}

// CompleteInputs adds the dependencies' outputs, all of which must be known.
// Those further away enter through one digest for each direct dependency, so a
// key's size follows the node's own edges.
func (a *Action) CompleteInputs() {
	var below []string
	var edges []cache.Input
	for _, dep := range a.Deps {
		edge, name := a.edgeTo(dep), dep.Node.Name
		if below = append(below, edge, dep.Closure.String()); !a.IsPrebuilt() {
			edges = append(edges, cache.Input{Kind: Edge, Name: name, Value: edge},
				cache.Input{Kind: Dependency, Name: name, Value: dep.Result.Output.String()},
				cache.Input{Kind: Indirect, Name: name, Value: dep.Below.String()})
		}
	}
	a.Inputs, a.Below = a.OwnInputs.With(edges...), digest.OfStrings(below...)
}

// edgeTo says what a direct dependency is to an action, whatever it installs.
func (a *Action) edgeTo(dep *Action) string {
	kind := "build"
	if slices.Contains(a.RuntimeDeps, dep) {
		kind = "runtime"
	}
	return strings.Join(append([]string{kind}, dep.Node.Provides...), " ")
}

// Family returns the key of the results that may serve whatever has become of source and
// dependencies. It is zero until the dependencies' stages are in place.
func (a *Action) Family() cache.Key {
	shape, known := a.shapeBelow()
	if !known || a.Inputs == nil || a.IsPrebuilt() {
		return cache.Key{}
	}
	declared := slices.DeleteFunc(slices.Clone(a.Inputs), isContent)
	if i := slices.IndexFunc(a.Deps, func(dep *Action) bool { return dep.Node.ID == a.Node.Toolchain.From }); i >= 0 {
		// rockbuild has asked these compilers what they are, unobserved.
		declared = append(declared, cache.Input{Name: "toolchain", Value: a.Deps[i].Closure.String()})
	}
	return append(declared, cache.Input{Name: "shape", Value: shape.String()}).Key()
}
