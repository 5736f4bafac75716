package orchestrator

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
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

// stepsVersion is part of every key. Raise it with any change to commands,
// environment, launcher or relocation that can change a stage's bytes.
const stepsVersion = "3"

var generatedVersion = sync.OnceValue(func() string {
	return stepsVersion + "-" + digest.OfStrings(toolchains.CMakeTemplates()...).Short()
})

// The names of inputs, or their first words, that other code must recognise.
const (
	inputSource       = "source"
	inputDefine       = "define "
	inputBuildType    = "build type"
	inputConfigure    = "configure arguments"
	inputInstall      = "install filter"
	inputDependency   = "dependency "
	inputEdge         = "edge to "
	inputDependencies = "dependencies of "
)

// findTools locates what a task's steps run.
func (r *run) findTools(t *task) (err error) {
	if t.system, err = buildsys.For(t.node); err != nil {
		return err
	}
	var missing []error
	if t.node.Toolchain.From == "" {
		t.toolchain, err = r.machine.Toolchain(t.node.Toolchain)
		missing = append(missing, err)
	}
	t.tools = map[string]*toolchains.Program{}
	for _, name := range append(t.system.Tools(t.node), t.node.Tools...) {
		t.tools[name], err = r.machine.Tool(t.node.Toolchain, name)
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

// checkTools looks at the task's tools afresh: its key may be hours old, and an
// upgrade since would put the new compiler's output under the old one's name.
func (b *builder) checkTools() (replaced bool, _ error) {
	t, finder := b.task, b.run.machine.Finder
	now := &Machine{Finder: &toolchains.Finder{Path: finder.Path, Memo: finder.Memo, CacheDir: finder.CacheDir}}
	const changed = "%s was changed during the run. Run again"
	var missing error
	for name, tool := range t.tools {
		if found, err := now.Tool(t.node.Toolchain, name); err != nil {
			missing = err
		} else if found.Digest != tool.Digest {
			return true, fmt.Errorf(changed, tool.Path)
		}
	}
	if t.node.Toolchain.From != "" {
		return false, missing
	}
	found, err := now.Toolchain(t.node.Toolchain)
	if err == nil && found.Digest() != t.toolchain.Digest() {
		return true, fmt.Errorf(changed, "the compiler of toolchain "+t.node.Toolchain.Name)
	}
	return false, cmp.Or(err, missing)
}

// gatherInputs names all that decides a node's output, but for its dependencies.
func (r *run) gatherInputs(ctx context.Context, t *task) error {
	node := t.node
	identity, err := r.sources.Identify(ctx, node.Source)
	if err != nil {
		return fmt.Errorf("%s: %w", node.At, err)
	}
	in := cache.Inputs(maps.Clone(identity.Inputs))
	set := func(name string, words ...string) {
		if value := strings.Join(words, " "); value != "" {
			in[name] = value
		}
	}
	list := func(name string, words ...string) { set(name, shellquote.Join(words...)) }
	set("rockbuild's generated files", generatedVersion())
	set("name", node.Name) // it is in debug information and in __FILE__
	set("build system", string(node.System))
	set("generator", string(node.Generator))
	set(inputBuildType, node.BuildType)
	list("GPU targets", node.GPUTargets...)
	list(inputConfigure, node.ConfigureArgs...)
	list("build targets", node.BuildTargets...)
	list("install targets", node.Install.Targets...)
	list(inputInstall+" only", node.Install.Only...)
	list(inputInstall+" exclude", node.Install.Exclude...)
	list(inputInstall+" for partial GPU code", node.PartialGPUCode...)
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
		in[inputDefine+name] = value
	}
	for name, value := range node.Env {
		in["variable "+name] = value
	}
	for name, value := range buildsys.PassedVariables(node) {
		set("variable "+name, digest.OfStrings(value.Reveal()).String()) // keys are stored
	}
	for name, tool := range t.tools {
		set("tool "+name, cmp.Or(tool.Version, "-"), tool.Digest.String())
	}

	spec := specOf(node.Toolchain)
	// The flags name a sysroot by its path: the host files of a build in another would still match.
	c, cxx, link := spec.Flags()
	list("C flags", c...)
	list("C++ flags", cxx...)
	list("linker flags", link...)
	if t.toolchain != nil {
		set("compiler", spec.Kind, t.toolchain.Version, t.toolchain.Digest().String())
		set("place of the toolchain", placeOf(t.toolchain).String())
	} else {
		list("compiler", spec.Kind, spec.Root, spec.CC, spec.CXX) // its content is a dependency's output
	}
	t.ownInputs, t.sourceFiles = in, identity.Files
	return nil
}

// placeOf tells apart two installations with the same compilers. Their headers and
// packages may differ, and the host files of a build with the one say nothing of the other's.
func placeOf(toolchain *toolchains.Toolchain) digest.Digest {
	var places []string
	for _, compiler := range toolchain.Compilers() {
		places = append(places, realPath(compiler.Path))
	}
	if toolchain.Root != "" {
		places = append(places, realPath(toolchain.Root))
	}
	return digest.OfStrings(places...)
}

// completeInputs adds the dependencies' outputs, all of which must be known.
// Those further away enter through one digest for each direct dependency, so a
// key's size follows the node's own edges.
func (t *task) completeInputs() {
	t.inputs = maps.Clone(t.ownInputs)
	var below []string
	for _, dep := range t.deps {
		edge := t.edgeTo(dep)
		below = append(below, edge, dep.closure.String())
		if t.isPrebuilt() {
			continue
		}
		t.inputs[inputEdge+dep.node.Name] = edge
		t.inputs[inputDependency+dep.node.Name] = dep.result.Output.String()
		t.inputs[inputDependencies+dep.node.Name] = dep.below.String()
	}
	t.below = digest.OfStrings(below...)
}

// edgeTo says what a direct dependency is to a task, whatever it installs.
func (t *task) edgeTo(dep *task) string {
	kind := "build"
	if slices.Contains(t.runtimeDeps, dep) {
		kind = "runtime"
	}
	return strings.Join(append([]string{kind}, dep.node.Provides...), " ")
}

// setResult records what the task's stage holds, or will once it is restored.
func (t *task) setResult(result *cache.Result) {
	t.result = result
	t.closure = digest.OfStrings(t.node.Name, result.Output.String(), t.below.String())
}

// changedInputs lists the names of the inputs that differ.
func changedInputs(before, after cache.Inputs) (names []string) {
	for name, value := range after {
		if old, ok := before[name]; !ok || old != value {
			names = append(names, name)
		}
	}
	for name := range before {
		if _, ok := after[name]; !ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
