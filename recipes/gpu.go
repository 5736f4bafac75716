package recipes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// native stands for the GPUs of this machine.
const native = "native"

const spirv = "amdgcnspirv"

// A gpuTable maps each target to its families.
type gpuTable map[string][]string

func builtinGPUs() gpuTable {
	table := gpuTable{}
	for _, row := range [][2]string{
		{"gfx803", ""},
		{"gfx900", "dgpu-all gfx900-dgpu"},
		{"gfx906", "dgpu-all gfx906-dgpu"},
		{"gfx90c", "igpu-all gfx90c-igpu"},
		{"gfx908", "dcgpu-all gfx908-dcgpu"},
		{"gfx90a", "dcgpu-all gfx90a-dcgpu"},
		{"gfx942", "dcgpu-all gfx94X-all gfx94X-dcgpu"},
		{"gfx950", "dcgpu-all gfx950-all gfx950-dcgpu"},
		{"gfx1010 gfx1011 gfx1012", "dgpu-all gfx101X-all gfx101X-dgpu"},
		{"gfx1030 gfx1031 gfx1032 gfx1034", "dgpu-all gfx103X-all gfx103X-dgpu"},
		{"gfx1033 gfx1035 gfx1036", "igpu-all gfx103X-all gfx103X-igpu"},
		{"gfx1100 gfx1101 gfx1102", "dgpu-all gfx110X-all gfx110X-dgpu"},
		{"gfx1103", "igpu-all gfx110X-all gfx110X-igpu"},
		{"gfx1150 gfx1151 gfx1152 gfx1153", "igpu-all gfx115X-all gfx115X-igpu"},
		{"gfx1200 gfx1201", "dgpu-all gfx120X-all"},
		{"gfx1250", "dcgpu-all gfx125X-all gfx125X-dcgpu"},
		// Code for a generic target runs on a whole generation, and SPIR-V is compiled when the program starts.
		{"gfx9-generic gfx9-4-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic gfx12-5-generic", ""},
		{spirv, ""},
	} {
		for target := range strings.FieldsSeq(row[0]) {
			table[target] = strings.Fields(row[1])
		}
	}
	return table
}

// kindOf returns the kind of toolchain that compiles for a target.
func kindOf(target string) string {
	switch {
	case strings.HasPrefix(target, "gfx"), target == spirv:
		return hipKind
	case strings.HasPrefix(target, "sm_"):
		return cudaKind
	}
	return ""
}

func processor(target string) string {
	name, _, _ := strings.Cut(target, ":")
	return name
}

// members returns the targets of a family or target, with its features in the
// compiler's order. It returns nil for what it does not know.
func (t gpuTable) members(word string) (targets []string) {
	parts := strings.Split(strings.ToLower(strings.TrimSpace(word)), ":")
	name, features := parts[0], sortedSet(parts[1:])
	for i, feature := range features {
		base := strings.TrimRight(feature, "+-")
		if len(feature) != len(base)+1 || base != "xnack" && base != "sramecc" || i > 0 && strings.HasPrefix(features[i-1], base) {
			return nil
		}
	}
	if name == spirv && len(features) > 0 {
		return nil
	}
	if number, ok := strings.CutPrefix(name, "sm_"); ok && madeOf(strings.TrimRight(number, "af"), digits) && len(parts) == 1 {
		return []string{name}
	}
	isWord := func(s string) bool { return strings.EqualFold(s, name) }
	for target, families := range t {
		if isWord(target) || slices.ContainsFunc(families, isWord) {
			targets = append(targets, strings.Join(append([]string{target}, features...), ":"))
		}
	}
	return targets
}

func (t gpuTable) expand(words []string) (targets []string) {
	for _, word := range words {
		targets = append(targets, t.members(word)...)
	}
	return targets
}

// includes reports whether target is among those that a word names.
func (t gpuTable) includes(word, target string) bool {
	return slices.ContainsFunc(t.members(word), func(member string) bool { return covers(member, target) })
}

func (t gpuTable) check(words []string, at Position, problems *Problems) {
	for _, word := range words {
		switch name := processor(word); {
		case word == native || t.members(word) != nil:
		case t.members(name) != nil:
			problems.add(at, "GPU target %q has a bad feature. A gfx target takes :xnack and :sramecc, each once and with + or -.", word)
		default:
			known := slices.Concat(append(slices.Collect(maps.Values(t)), sortedKeys(t))...)
			hint := suggestion{name, slices.Values(known), "Name a target such as gfx90a or sm_90, or a family such as gfx103X-all."}
			problems.add(at, "%q is no known GPU target or family. %v A [gpus.NAME] table adds a target.", word, hint)
		}
	}
}

// Family names a node's targets for its artifacts: "generic" for none, else the
// narrowest family that is exactly those, else the targets themselves.
func (f *File) Family(targets []string) string {
	if len(targets) > 1 {
		for _, family := range slices.Backward(f.gpus[targets[0]]) {
			if slices.Equal(sortedSet(f.gpus.members(family)), targets) {
				return family
			}
		}
	}
	return cmp.Or(strings.ReplaceAll(strings.Join(targets, "-"), ":", "_"), "generic")
}

// covers reports whether code for general also runs wherever code for target does.
func covers(general, target string) bool {
	parts := strings.Split(target, ":")
	return !slices.ContainsFunc(strings.Split(general, ":"), func(part string) bool { return !slices.Contains(parts, part) })
}

// simplify sorts targets and drops those that another covers, as compilers demand.
func simplify(targets []string) (simple []string) {
	targets = sortedSet(targets)
	for _, target := range targets {
		if !slices.ContainsFunc(targets, func(other string) bool { return other != target && covers(other, target) }) {
			simple = append(simple, target)
		}
	}
	return simple
}

// supports applies a variant's gpu.only and gpu.exclude. The first speaks only for the vendors that it names.
func (t gpuTable) supports(v *variant, target string) bool {
	only := ofKind(t.expand(v.GPU.Only), kindOf(target))
	names := func(listed string) bool { return covers(listed, target) }
	return (only == nil || slices.ContainsFunc(only, names)) && !slices.ContainsFunc(t.expand(v.GPU.Exclude), names)
}

func ofKind(targets []string, kind string) (chosen []string) {
	for _, target := range targets {
		if kindOf(target) == kind {
			chosen = append(chosen, target)
		}
	}
	return chosen
}

// assignTargets gives each node with device code its targets. ordered has dependencies first.
func (r *resolver) assignTargets(ordered []*Recipe, nodes map[string]*Node) {
	demands := map[string]map[string]string{} // node -> target -> the user that is built for it
	for _, recipe := range slices.Backward(ordered) {
		n, v := nodes[recipe.Name], r.chosen[recipe].variant
		flow := map[string]string{}
		for target, user := range demands[n.ID] {
			if r.gpus.supports(v, target) {
				flow[target] = user
				continue
			}
			r.problems.add(recipe.At, "%s is built for %s, which its dependency %s does not support. Drop the target, or add it to gpu.exclude of %s.", user, target, n.Name, user)
		}
		if n.Toolchain.Kind != hostKind && (v.GPU.DeviceCode == nil || *v.GPU.DeviceCode) {
			r.setTargets(n, v, ofKind(sortedKeys(flow), n.Toolchain.Kind))
		}
		for _, target := range n.GPUTargets {
			flow[target] = n.Name
		}
		for _, dep := range n.Deps() {
			if dep != n.Toolchain.From && len(flow) > 0 {
				known := demands[dep]
				merge(&known, &flow, false)
				demands[dep] = known
			}
		}
	}
}

func (r *resolver) setTargets(n *Node, v *variant, demanded []string) {
	wanted := r.wantedTargets(n, r.settings.GPUTargets)
	if wanted == nil {
		wanted = r.wantedTargets(n, v.GPU.Default)
	}
	if wanted == nil {
		wanted = ofKind([]string{"gfx90a", "sm_90"}, n.Toolchain.Kind)
	}
	supported := slices.DeleteFunc(slices.Clone(wanted), func(target string) bool { return !r.gpus.supports(v, target) })
	if n.GPUTargets = simplify(append(supported, demanded...)); n.GPUTargets == nil {
		r.problems.add(n.At, "%s supports none of the GPU targets %s. Choose others with --gpu-targets.", n.Name, strings.Join(simplify(wanted), ", "))
	}
	if r.machine == nil || n.Toolchain.From != "" {
		return
	}
	if _, err := r.toolVersion(n.Toolchain, n.Toolchain.Kind); err != nil {
		return // The missing compiler is the fault to report.
	}
	for _, target := range n.GPUTargets {
		if key := [2]string{n.Toolchain.Name, target}; !r.checkedTargets[key] {
			r.checkedTargets[key] = true
			if err := r.machine.CheckGPUTarget(n.Toolchain, target); err != nil {
				r.problems.add(n.At, "%s cannot be built for %s: %v", n.Name, target, err)
			}
		}
	}
}

// wantedTargets expands words to the targets that are meant for the node's toolchain.
func (r *resolver) wantedTargets(n *Node, words []string) []string {
	targets := r.gpus.expand(words)
	if slices.Contains(words, native) && r.machine != nil {
		found, ok := r.nativeTargets[n.Toolchain.Name]
		if !ok {
			var err error
			if found, err = r.machine.NativeGPUTargets(n.Toolchain); err != nil {
				r.problems.add(Position{}, "the GPU target is native, but %v", err)
			} else if ofKind(found, n.Toolchain.Kind) == nil {
				r.problems.add(Position{}, "the GPU target is native, but this machine has no GPU for toolchain %s. Name a target with --gpu-targets.", n.Toolchain.Name)
			}
			r.nativeTargets[n.Toolchain.Name] = found
		}
		targets = append(targets, found...)
	}
	return ofKind(targets, n.Toolchain.Kind)
}
