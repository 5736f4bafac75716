package recipes

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"rockbuild/internal/digest"
)

// ResolveMatrix resolves cells into one graph, in which equal nodes are one.
// It also returns the IDs of each cell's roots, by the cell's name. A node's ID
// does not depend on which other cells are resolved with it.
func (f *File) ResolveMatrix(cells []Cell, s Settings, m Machine) (*Graph, map[string][]string, error) {
	shared := f.newResolver(s, m)
	if !shared.readSettings() {
		return nil, nil, shared.problems.err()
	}
	merged, roots := &Graph{Providers: f.providers}, map[string][]string{}
	definitions := map[string]digest.Digest{}
	var problems Problems
	reported := map[Problem]bool{}
	for _, cell := range cells {
		r := f.newResolver(s.Override(f.cellSettings(cell)), m)
		r.cell, r.tools, r.checkedTargets, r.nativeTargets = cell, shared.tools, shared.checkedTargets, shared.nativeTargets
		graph := r.resolve(cell.Recipes)
		for _, p := range r.problems {
			if !reported[p] {
				reported[p] = true
				problems.add(p.At, "in cell %s, %s", cell.Name, p.Message)
			}
		}
		if len(r.problems) > 0 {
			continue
		}
		ids := map[string]string{"": ""}
		for _, n := range graph.Nodes {
			n.BuildDeps, n.RuntimeDeps, n.Toolchain.From = rename(n.BuildDeps, ids), rename(n.RuntimeDeps, ids), ids[n.Toolchain.From]
			sum := n.definition()
			n.ID = n.Name + "@" + sum.String()[:8]
			ids[n.Name] = n.ID
			if known, ok := definitions[n.ID]; !ok {
				definitions[n.ID], merged.Nodes = sum, append(merged.Nodes, n)
			} else if known != sum {
				problems.add(n.At, "two variants have the ID %s. Run cell %s in a build directory of its own.", n.ID, cell.Name)
			}
		}
		roots[cell.Name] = rename(graph.Roots, ids)
		merged.Roots = append(merged.Roots, roots[cell.Name]...)
	}
	if err := problems.err(); err != nil {
		return nil, nil, err
	}
	merged.Roots = sortedSet(merged.Roots)
	return merged, roots, nil
}

func rename(names []string, ids map[string]string) (renamed []string) {
	for _, name := range names {
		renamed = append(renamed, ids[name])
	}
	return sortedSet(renamed)
}

// definition is the digest of what can set a node apart from its recipe's other
// variants. The rest follows from that, so a moved or edited recipe keeps its folders.
func (n *Node) definition() digest.Digest {
	data, _ := json.Marshal([]any{ // Nothing here can fail to encode.
		n.Name, n.Version, n.Options, n.BuildDeps, n.RuntimeDeps,
		n.Generator, n.BuildType, n.Toolchain, n.GPUTargets, n.Defines,
	})
	return digest.Of(data)
}

// cellSettings returns the part of a cell that settings can express.
func (f *File) cellSettings(cell Cell) Settings {
	s := Settings{BuildType: cell.Values["build_type"], Generator: cell.Values["generator"], Options: map[string]bool{}}
	if targets := cell.Values["gpu_targets"]; targets != "" {
		s.GPUTargets = strings.Split(targets, ",")
	}
	if name := cell.Values["toolchain"]; name != "" {
		s.Toolchains = map[string]string{cmp.Or(f.toolchains[name].Kind, hostKind): name}
	}
	for _, key := range sortedKeys(cell.Values) {
		if option, ok := strings.CutPrefix(strings.ToLower(key), "options."); ok {
			for _, qualified := range f.optionKeys(option, cell.Recipes) {
				s.Options[qualified] = cell.Values[key] == "true"
			}
		}
	}
	return s
}

// optionKeys confines a lower-case option that names no recipe to those of the matrix.
func (f *File) optionKeys(option string, recipes []string) (keys []string) {
	if strings.Contains(option, ".") {
		return []string{option}
	}
	for _, name := range recipes {
		if r := f.find(name); r != nil {
			if _, ok := foldKeys(r.options)[option]; ok {
				keys = append(keys, r.Name+"."+option)
			}
		}
	}
	return keys
}

// adjust applies the cell's compiler, bits and CMake. The zero Cell changes nothing.
func (c Cell) adjust(tc *Toolchain) {
	tc.CMake = cmp.Or(c.Values["cmake"], tc.CMake)
	if tc.Kind != hostKind {
		return
	}
	if compiler := c.Values["compiler"]; compiler != "" && tc.From == "" {
		tc.Name, tc.CC = compiler, compiler
		tc.CXX = strings.NewReplacer("gcc", "g++", "clang", "clang++").Replace(compiler)
	}
	switch c.Values["bits"] {
	case "32":
		tc.Bits = 32
	case "64":
		tc.Bits = 0
	}
}

// defines returns a variant's defines, with the cell's if the matrix builds that recipe.
func (c Cell) defines(v *variant) map[string]define {
	if !slices.Contains(c.Recipes, v.recipe.Name) {
		return v.Defines
	}
	all := map[string]define{}
	maps.Copy(all, v.Defines)
	for key, value := range c.typed {
		if name, ok := strings.CutPrefix(key, "defines."); ok {
			all[name] = value
		}
	}
	return all
}

// setStandards gives the cell's language standards to a node that the matrix builds.
func (c Cell) setStandards(n *Node) {
	if !slices.Contains(c.Recipes, n.Name) {
		return
	}
	for _, language := range []struct {
		name, dialect string
		flags         *[]string
	}{{"c", "gnu", &n.Toolchain.CFlags}, {"cxx", "gnu++", &n.Toolchain.CXXFlags}} {
		switch standard := c.Values[language.name+"_standard"]; {
		case standard == "":
		case n.System == CMake:
			n.Defines["CMAKE_"+strings.ToUpper(language.name)+"_STANDARD"] = standard
		default:
			*language.flags = append(slices.Clip(*language.flags), "-std="+language.dialect+standard)
		}
	}
}
