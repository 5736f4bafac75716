package recipes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"rockbuild/internal/digest"
	"rockbuild/internal/secret"
)

// node renders a chosen variant.
func (r *resolver) node(v *variant) *Node {
	recipe := v.recipe
	build, run := r.depsOf(v)
	n := &Node{
		ID: recipe.Name, Name: recipe.Name, Version: v.version, At: recipe.At, Options: maps.Clone(v.options),
		Description: recipe.Description, Homepage: recipe.Homepage, License: v.License,
		Prebuilt: r.prebuiltOf(v), BuildDeps: r.ids(build), RuntimeDeps: r.ids(run), Provides: refNames(v.Provides),
		System: cmp.Or(v.System, CMake), BuildType: cmp.Or(r.settings.BuildTypes[strings.ToLower(recipe.Name)], v.BuildType, r.settings.BuildType),
		Toolchain:  Toolchain{Name: hostKind, Kind: hostKind},
		Test:       Test{v.Test.Command, isTrue(v.Test.FromDist), isTrue(v.Test.NeedsGPU), duration(v.Test.Timeout)},
		Components: v.Components, GPUTargets: v.targets, PartialGPUCode: sortedSet(v.GPU.Partial),
	}
	// A runtime dependency gives all that a build dependency does.
	n.BuildDeps = slices.DeleteFunc(n.BuildDeps, func(id string) bool {
		_, both := slices.BinarySearch(n.RuntimeDeps, id)
		return both && id != r.toolchainOf(v).From
	})
	if n.System == CMake {
		n.Generator = cmp.Or(v.Generator, Generator(r.settings.Generator))
	}
	if n.Prebuilt.Path != "" {
		return n
	}
	n.Source, n.Toolchain = r.sourceOf(v), r.toolchainOf(v)
	if path := r.sources[recipe.owner]; path != "" {
		n.Source.Path, n.Source.Overridden = path, true
		n.Source.URLs, n.Source.Git, n.Source.Rev = nil, secret.Address{}, ""
	}
	n.SystemPackages, n.AbsentPackages = sortedSet(v.SystemPackages), sortedSet(v.AbsentPackages)
	n.Defines = make(map[string]string, len(v.Defines))
	for name, value := range overrideDefines(r.cell.defines(v), r.definesFromSettings(recipe)) {
		value = value.forTargets(v.targets)
		if n.Defines[name] = value.render(n.System); n.System == Meson && strings.HasSuffix(name, "_args") {
			n.Defines[name] = value.render(Make) // Meson splits these at spaces, since flags hold commas
		}
	}
	r.cell.setStandards(n)
	if n.System != CMake {
		n.Toolchain.CMake = "" // so that cells which differ only in CMake share the node
	}
	n.ConfigureArgs, n.BuildTargets = v.ConfigureArgs, v.BuildTargets
	n.Install = Install{v.Install.Targets, v.Install.Only, v.Install.Exclude, v.Install.Destdir != nil && !*v.Install.Destdir}
	n.Env, n.PassEnv, n.HostFiles, n.Unconfined = v.Env, sortedSet(v.PassEnv), sortedSet(v.HostFiles), isTrue(v.Unconfined)
	for _, tool := range v.Tools {
		if !slices.Contains([]string{"cmake", hipKind, cudaKind, "cc"}, tool.Name) {
			n.Tools = append(n.Tools, tool.Name)
		}
	}
	n.Tools = sortedSet(n.Tools)
	n.Resources = Resources{
		CompileMemory: size(v.Resources.CompileMemory), Timeout: duration(v.Resources.Timeout),
		CPUs: v.Resources.CPUs, Memory: size(v.Resources.Memory), Time: duration(v.Resources.Time),
	}
	return n
}

func (r *resolver) definesFromSettings(recipe *Recipe) map[string]define {
	defines := r.settings.Defines[strings.ToLower(recipe.Name)]
	if r.asked[recipe] {
		defines = overrideDefines(defines, r.settings.Defines[""])
	}
	for name := range defines {
		if untyped(name) == "CMAKE_BUILD_TYPE" { // the install step and the tests would go by another
			r.problems.add(Position{}, "CMAKE_BUILD_TYPE is defined for %s. Give --build-type %[1]s=TYPE, or set build_types.%[1]s.", recipe.Name)
		}
	}
	return defines
}

// size reads what Load has checked.
func size(text string) int64 {
	bytes, _ := humanize.ParseBytes(text)
	return int64(min(bytes, 1<<60))
}

// sourceOf returns a variant's declared source. One that is shared brings its patches.
func (r *resolver) sourceOf(v *variant) Source {
	spec := v.Source
	source := Source{Path: spec.Path, URLs: secret.Addresses(spec.URLs...), Git: secret.NewAddress(spec.Git), Rev: spec.Rev}
	source.SHA256, _ = digest.Parse(spec.SHA256) // Load has checked it, if it is there.
	if leader := r.find(spec.From.Name); leader != nil {
		shared := leader.variant(v.release, r.optionsOf(leader), nil)
		if shared.Source.locations() == nil {
			r.problems.add(spec.From.At, "%s shares the source of %s, which has none. Give one of them a source.", v, leader.Name)
		}
		source = r.sourceOf(shared)
	}
	source.Owner = v.recipe.owner.Name
	if source.Subdir = cmp.Or(spec.Subdir, source.Subdir); source.Subdir == "." {
		source.Subdir = ""
	}
	source.Folders = sortedSet(slices.Concat(source.Folders, spec.Folders))
	source.LFSPointers = sortedSet(slices.Concat(source.LFSPointers, spec.LFSPointers))
	source.Patches = slices.Concat(source.Patches, v.Patches)
	return source
}

func (f *File) ids(needs []need) (ids []string) {
	for _, n := range needs {
		ids = append(ids, f.find(n.Name).Name)
	}
	return sortedSet(ids)
}

func refNames(refs []ref) (names []string) {
	for _, r := range refs {
		names = append(names, r.Name)
	}
	return sortedSet(names)
}

func isTrue(flag *bool) bool { return flag != nil && *flag }

func duration(checked string) time.Duration {
	d, _ := time.ParseDuration(checked) // Empty gives 0.
	return d
}
