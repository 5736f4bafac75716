package recipes

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
)

// A Machine answers what resolution needs to know about the installed tools.
// It is asked only for recipes that are reached, and once for each question.
type Machine interface {
	// ToolVersion gives the version of "cmake", "hip", "cuda", "cc" or any
	// program. An error means that it is missing.
	ToolVersion(tc Toolchain, tool string) (string, error)
	CheckGPUTarget(tc Toolchain, target string) error
	NativeGPUTargets(tc Toolchain) ([]string, error)
}

type toolAnswer struct {
	version string
	err     error
}

type resolver struct {
	*File
	settings Settings
	machine  Machine
	problems Problems
	cell     Cell // zero outside a matrix

	asked          map[*Recipe]bool
	chosen         map[*Recipe]*choice
	sources        map[*Recipe]string // by owner
	bootstrap      map[*Recipe]bool   // what a substitute toolchain is built from
	tools          map[[2]string]toolAnswer
	checkedTargets map[[2]string]bool
	nativeTargets  map[string][]string
}

// Resolve decides everything about the named recipes and what they need. A nil
// Machine meets every constraint.
func (f *File) Resolve(names []string, s Settings, m Machine) (*Graph, error) {
	r := f.newResolver(s, m)
	graph := r.resolve(names)
	if err := r.problems.err(); err != nil {
		return nil, err
	}
	return graph, nil
}

func (f *File) newResolver(s Settings, m Machine) *resolver {
	return &resolver{
		File: f, settings: s.folded(), machine: m,
		asked: map[*Recipe]bool{}, chosen: map[*Recipe]*choice{}, sources: map[*Recipe]string{}, bootstrap: map[*Recipe]bool{},
		tools: map[[2]string]toolAnswer{}, checkedTargets: map[[2]string]bool{}, nativeTargets: map[string][]string{},
	}
}

func (r *resolver) resolve(names []string) *Graph {
	graph := &Graph{Providers: r.providers}
	var roots []*Recipe
	for _, name := range names {
		if root := r.require(ref{Name: name}, "you asked for", &r.problems); root != nil && !r.asked[root] {
			r.asked[root], roots, graph.Roots = true, append(roots, root), append(graph.Roots, root.Name)
		}
	}
	// The order of the arguments must not change the releases.
	slices.SortFunc(roots, func(a, b *Recipe) int { return cmp.Compare(a.Name, b.Name) })
	if !r.readSettings() || !r.chooseReleases(roots) {
		return nil
	}
	ordered := r.order(roots, func(recipe *Recipe) []need { return slices.Concat(r.depsOf(r.chosen[recipe].variant)) }, &r.problems)
	nodes := make(map[string]*Node, len(ordered))
	for _, recipe := range ordered {
		nodes[recipe.Name] = r.node(r.chosen[recipe].variant)
	}
	// Targets flow along the graph. So a recipe sees its own only now, and they cannot change the graph.
	r.assignTargets(ordered, nodes)
	for _, recipe := range ordered {
		v, n := r.chosen[recipe].variant, nodes[recipe.Name]
		if len(n.GPUTargets) > 0 {
			v = recipe.variant(v.release, v.options, n.GPUTargets)
			n = r.node(v)
		}
		r.checkVariant(v)
		graph.Nodes = append(graph.Nodes, n)
	}
	return graph
}

// readSettings checks the settings, which may come from flags, and reports whether all is well so far.
func (r *resolver) readSettings() bool {
	s := &r.settings
	r.checkSettings(*s, Position{}, &r.problems)
	var err error
	if s.BuildType, err = (origin{}).check("build type", cmp.Or(s.BuildType, "Release")); err != nil {
		r.problems.add(Position{}, "the build type %v.", err)
	}
	for name, buildType := range s.BuildTypes {
		if s.BuildTypes[name], err = (origin{}).check("build type", buildType); err != nil {
			r.problems.add(Position{}, "the build type of %s %v.", name, err)
		}
	}
	if s.Generator, err = (origin{}).check("generator", cmp.Or(s.Generator, string(Ninja))); err != nil {
		r.problems.add(Position{}, "the generator %v.", err)
	}
	if len(r.problems) > 0 {
		return false
	}
	for _, name := range sortedKeys(s.Sources) {
		owner := r.find(name).owner
		if other, ok := r.sources[owner]; ok && other != s.Sources[name] {
			r.problems.add(Position{}, "the source of %s is given as both %s and %s. Give one; the recipes that share it follow.", owner.Name, other, s.Sources[name])
		}
		r.sources[owner] = s.Sources[name]
	}
	for _, substitute := range s.Toolchains {
		if from := r.toolchains[substitute].From.Name; from != "" {
			r.markBootstrap(r.find(from))
		}
	}
	return true
}

func (r *resolver) markBootstrap(recipe *Recipe) {
	if !r.bootstrap[recipe] {
		r.bootstrap[recipe] = true
		for _, dep := range r.possibleDeps(recipe) {
			r.markBootstrap(dep)
		}
	}
}

func (r *resolver) optionsOf(recipe *Recipe) map[string]bool {
	options := maps.Clone(recipe.options)
	for name := range options {
		for _, key := range []string{name, recipe.Name + "." + name} {
			if on, ok := r.settings.Options[strings.ToLower(key)]; ok {
				options[name] = on
			}
		}
	}
	return options
}

func (r *resolver) prebuiltOf(v *variant) Prebuilt {
	name := strings.ToLower(v.recipe.Name)
	if path := r.settings.Prebuilt[name]; path != "" {
		return Prebuilt{Path: path, Only: v.Prebuilt.Only, Overridden: true}
	} else if v.Prebuilt.Path != "" && r.settings.Sources[name] == "" {
		return Prebuilt{Path: v.Prebuilt.Path, Only: v.Prebuilt.Only}
	}
	return Prebuilt{}
}

// depsOf returns a variant's dependencies. A prebuilt tree needs nothing to build.
func (r *resolver) depsOf(v *variant) (build, runtime []need) {
	if r.prebuiltOf(v).Path != "" {
		return nil, v.RuntimeDeps
	}
	if from := r.toolchains[r.substitute(v.Toolchain.Name, v.recipe)].From; from.Name != "" {
		return append(slices.Clip(v.BuildDeps), need{ref: from}), v.RuntimeDeps
	}
	return v.BuildDeps, v.RuntimeDeps
}

// substitute applies settings.toolchains, but no compiler is built with itself.
func (r *resolver) substitute(name string, user *Recipe) string {
	name = cmp.Or(name, hostKind)
	if other, ok := r.settings.Toolchains[name]; ok && !r.bootstrap[user] {
		return other
	}
	return name
}

func (r *resolver) toolchainOf(v *variant) Toolchain { return r.toolchain(v.Toolchain.Name, v.recipe) }

func (r *resolver) toolchain(name string, user *Recipe) Toolchain {
	name = r.substitute(name, user)
	spec := r.toolchains[name]
	tc := Toolchain{
		Name: name, Kind: cmp.Or(spec.Kind, hostKind), Root: spec.Root, CC: spec.CC, CXX: spec.CXX, CMake: spec.CMake,
		FC: spec.FC, FFlags: spec.FFlags, CFlags: spec.CFlags, CXXFlags: spec.CXXFlags, LDFlags: spec.LDFlags,
		Sysroot: spec.Sysroot, Bits: spec.Bits % 64, Sanitizer: sortedSet(spec.Sanitizer),
	}
	if spec.From.Name != "" {
		tc.From = r.find(spec.From.Name).Name
	}
	if !r.bootstrap[user] {
		r.cell.adjust(&tc)
	}
	return tc
}

func (r *resolver) toolVersion(tc Toolchain, tool string) (string, error) {
	key := [2]string{fmt.Sprint(tc), tool}
	answer, ok := r.tools[key]
	if !ok {
		answer.version, answer.err = r.machine.ToolVersion(tc, tool)
		r.tools[key] = answer
	}
	return answer.version, answer.err
}

func (r *resolver) checkVariant(v *variant) {
	r.checkSource(v, &r.problems)
	for _, y := range v.recipe.layers {
		for _, rule := range y.Rules {
			if demand := rule.broken(v); demand != "" {
				r.problems.add(rule.At, "%s needs %s. Change its options.", v, demand)
			}
		}
	}
	if len(v.Architectures) > 0 && !slices.Contains(v.Architectures, runtime.GOARCH) {
		r.problems.add(v.recipe.At, "%s builds only on %s, and this machine is %s. Use another, or add it to architectures.", v, strings.Join(v.Architectures, ", "), runtime.GOARCH)
	}
}
