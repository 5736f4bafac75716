// Package draft writes the first recipe for a CMake project, from a reading of its files.
package draft

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

// Recipe returns the text of a recipe file for the project in dir, which is absolute, and the recipe's name.
func Recipe(dir string, catalogue *recipes.File) (text, name string, _ error) {
	p, err := readProject(dir)
	if err != nil {
		return "", "", err
	}
	var file strings.Builder
	set := func(key string, value any) {
		if encoded := quote(value); encoded != `""` && encoded != "null" {
			fmt.Fprintf(&file, "%s = %s\n", key, encoded)
		}
	}
	remark := func(format string, names []string) {
		if len(names) > 0 {
			fmt.Fprintf(&file, "# "+format+"\n", strings.Join(names, ", "))
		}
	}
	set("include", []string{"catalogue"})
	if _, err := os.Stat(dir + "/build"); err == nil && !fsx.Exists(dir+"/build/"+fsx.OwnerMark) {
		file.WriteString("\n[settings]\nbuild_dir = \"build-rockbuild\" # build is in use\n")
	}
	name = recipeName(p.name, dir, catalogue)
	if strings.ContainsAny(name, ".+") {
		fmt.Fprintf(&file, "\n[recipes.%q]\n", name)
	} else {
		fmt.Fprintf(&file, "\n[recipes.%s]\n", name)
	}
	set("description", p.description)
	set("version", p.version)
	set("source.path", ".")
	set("toolchain", p.toolchain())
	d := p.dependencies(catalogue)
	set("build_deps", d.build)
	set("runtime_deps", d.runtime)
	set("provides", d.provides)
	set("system_packages", d.taken)
	remark("Found on this machine, unless you add a recipe that provides them: %s.", d.system)
	remark("Add these to the dependencies if you switch on the options that need them: %s.", d.optional)
	if !p.installs {
		file.WriteString("# No install() was found. The stage and the dist hold only what the project installs.\n")
	}
	return file.String(), name, nil
}

// quote spells a string, or a list of names, as TOML does.
func quote(value any) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.NewReplacer(`","`, `", "`, "\x7f", "", "\n", "").Replace(encoded.String())
}

// recipeName avoids the catalogue's names, which would override its recipes, and the reserved ones.
func recipeName(project, dir string, catalogue *recipes.File) string {
	if project == "" || strings.Contains(project, "${") {
		project = filepath.Base(dir)
	}
	name := cmp.Or(strings.Trim(regexp.MustCompile(`[^\w.+-]+`).ReplaceAllString(strings.ToLower(project), "_"), "._-"), "project")
	if _, err := catalogue.Lookup(name); err == nil || name == "logs" || name == "artifacts" {
		return "my_" + name
	}
	return name
}

// toolchain goes by the languages, and then by the packages, that the default options ask for.
func (p *project) toolchain() string {
	for _, u := range slices.Concat(p.languages, p.packages) {
		if kind := toolchainFor(u.name); kind != "" && !u.off {
			return kind
		}
	}
	return ""
}

func toolchainFor(name string) string {
	return map[string]string{"HIP": "hip", "hip": "hip", "CUDA": "cuda", "CUDAToolkit": "cuda"}[name]
}

type dependencies struct {
	build, runtime, optional []string // recipes
	provides, system         []string // packages
	taken                    []string // the project's own packages, of which the catalogue has the provider
}

func (p *project) dependencies(catalogue *recipes.File) (d dependencies) {
	isName := regexp.MustCompile(`^\w[\w.+-]*$`).MatchString
	for _, name := range p.provides {
		if catalogue.Provider(name) == "" {
			d.provides = append(d.provides, name)
		}
	}
	for _, u := range p.packages {
		own := slices.ContainsFunc(p.provides, func(name string) bool { return strings.EqualFold(name, u.name) })
		switch recipe := catalogue.Provider(u.name); {
		case own && recipe != "":
			d.taken = append(d.taken, u.name)
		case own || !isName(u.name) || toolchainFor(u.name) != "":
		case recipe == "":
			d.system = append(d.system, u.name)
		case u.off:
			d.optional = append(d.optional, recipe)
		case slices.Contains([]string{"rocm-cmake", "googletest", "benchmark"}, recipe): // no part of what is shipped
			d.build = append(d.build, recipe)
		default:
			d.runtime = append(d.runtime, recipe)
		}
	}
	d.optional = slices.DeleteFunc(d.optional, func(name string) bool { return slices.Contains(d.build, name) || slices.Contains(d.runtime, name) })
	for _, list := range []*[]string{&d.build, &d.runtime, &d.optional, &d.provides, &d.system, &d.taken} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return d
}
