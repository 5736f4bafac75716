// Package draft writes the first recipe for a CMake project, from a reading of its files.
package draft

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

// Recipe returns the text of a recipe file for the project in dir, which is absolute, and the recipe's name.
func Recipe(dir string, catalogue *recipes.File) (text, name string, _ error) {
	presets := readPresets(dir+"/CMakePresets.json", map[string]bool{})
	presetNames := presets.visibleNames()
	var chosen string // with several, a plain configure is the project's default
	if len(presetNames) == 1 {
		chosen = presetNames[0]
	} else if slices.Contains(presetNames, "default") {
		chosen = "default"
	}
	defines, left := presets.defines(chosen)
	p, err := readProject(dir, defines)
	if err != nil {
		return "", "", err
	}
	var file strings.Builder
	set := func(key string, value any) {
		if encoded := quote(value); encoded != `""` && encoded != "null" && encoded != "[]" {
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
	fmt.Fprintf(&file, "\n[recipes.%s]\n", key(name))
	set("description", p.description)
	set("version", p.version)
	set("source.path", ".")
	set("toolchain", p.toolchain())
	d := p.dependencies(catalogue)
	set("build_deps", d.build)
	set("runtime_deps", d.runtime)
	set("provides", d.provides)
	set("system_packages", d.taken)
	delete(defines, "CMAKE_BUILD_TYPE") // it would stand against --build-type
	for _, define := range slices.Sorted(maps.Keys(defines)) {
		fmt.Fprintf(&file, "defines.%s = %s\n", key(define), quote(defines[define]))
	}
	if len(defines) > 0 {
		remark("The defines are those of the preset %s.", []string{recipeLike(chosen)})
	}
	if off, on := p.testSwitches(); len(on) > 0 {
		remark("The tests are built too. To leave them out, define as false: %s.", on)
	} else if len(off) > 0 {
		file.WriteString("options.test = false # `rockbuild test` turns it on\n")
		for _, name := range off {
			defines[name] = "ON"
			set("when.test.defines."+key(name), true)
		}
		tested, _ := readProject(dir, defines)
		all := tested.dependencies(catalogue)
		isKnown := func(name string) bool { return slices.Contains(d.build, name) || slices.Contains(d.runtime, name) }
		set("when.test.build_deps", slices.DeleteFunc(all.build, isKnown))
		set("when.test.runtime_deps", slices.DeleteFunc(all.runtime, isKnown))
		d.optional = slices.DeleteFunc(d.optional, func(name string) bool { return !slices.Contains(all.optional, name) })
	}
	remark("These variables of the preset need a toolchain, a setting or a plain value: %s.", left)
	remark("FetchContent cannot download during a build. Add a recipe of that name to the dependencies for each of: %s.", d.fetched)
	remark("Found on this machine, unless you add a recipe that provides them: %s.", d.system)
	remark("Add these to the dependencies if you switch on the options that need them: %s.", d.optional)
	if !p.installs {
		file.WriteString("# No install() was found. The stage and the dist hold only what the project installs.\n")
	}
	profiles := map[string]bool{}
	for _, preset := range presetNames {
		if profile := recipeLike(preset); !profiles[profile] {
			own, _ := presets.defines(preset)
			maps.DeleteFunc(own, func(define, _ string) bool { return preset == chosen && define != "CMAKE_BUILD_TYPE" })
			file.WriteString(profileOf(profile, name, own))
			profiles[profile] = true
		}
	}
	return file.String(), name, nil
}

// testSwitches lists the project's options that seem to switch its tests, by their defaults.
func (p *project) testSwitches() (off, on []string) {
	isSwitch := regexp.MustCompile(`(?i)^([a-z\d]+_)?((BUILD|ENABLE)_?)?TEST(S|ING)?$`).MatchString
	for _, name := range slices.Compact(slices.Sorted(slices.Values(p.options))) {
		if value, _ := constant(p.variables[name]); isSwitch(name) && value == yes {
			on = append(on, name)
		} else if isSwitch(name) && isKnown(p.variables[name]) {
			off = append(off, name)
		}
	}
	return off, on
}

// profileOf returns a preset's variables as a profile, if they set anything.
func profileOf(profile, recipe string, defines map[string]string) (text string) {
	for _, define := range slices.Sorted(maps.Keys(defines)) {
		if define != "CMAKE_BUILD_TYPE" {
			text += fmt.Sprintf("defines.%s.%s = %s\n", key(recipe), key(define), quote(defines[define]))
		} else if slices.Contains([]string{"release", "debug", "relwithdebinfo", "minsizerel"}, strings.ToLower(defines[define])) {
			text += fmt.Sprintf("build_types.%s = %s\n", key(recipe), quote(defines[define]))
		}
	}
	if text == "" {
		return ""
	}
	return fmt.Sprintf("\n[profiles.%s] # the preset of that name\n%s", key(profile), text)
}

func isName(text string) bool { return namePattern().MatchString(text) }

var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.+-]{0,99}$`) })

// key spells a name as a TOML key.
func key(name string) string {
	if strings.ContainsAny(name, ".+") {
		return quote(name)
	}
	return name
}

// quote spells a string, or a list of names, as TOML does.
func quote(value any) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.NewReplacer(`","`, `", "`, "\x7f", "", "\n", "").Replace(encoded.String())
}

// recipeLike leaves of a text what a name in a recipe file may hold.
func recipeLike(text string) string {
	return cmp.Or(strings.Trim(regexp.MustCompile(`[^\w.+-]+`).ReplaceAllString(text, "_"), "._-"), "project")
}

// recipeName avoids the catalogue's names, which would override its recipes, and the reserved ones.
func recipeName(project, dir string, catalogue *recipes.File) string {
	if project == "" || strings.Contains(project, "${") {
		project = filepath.Base(dir)
	}
	name := recipeLike(strings.ToLower(project))
	if _, err := catalogue.Lookup(name); err == nil || name == "logs" || name == "artifacts" {
		return "my_" + name
	}
	return name
}

// toolchain goes by the languages and packages that the default options may ask for. A project that can use either takes HIP.
func (p *project) toolchain() (kind string) {
	for _, u := range slices.Concat(p.languages, p.packages) {
		if !u.off && kind != "hip" {
			kind = cmp.Or(toolchainFor(u.name), kind)
		}
	}
	return kind
}

func toolchainFor(name string) string {
	return map[string]string{"HIP": "hip", "hip": "hip", "CUDA": "cuda", "CUDAToolkit": "cuda"}[name]
}

type dependencies struct {
	build, runtime, optional []string // recipes
	provides, system         []string // packages
	fetched                  []string // FetchContent's names that the catalogue does not have
	taken                    []string // the project's own packages, of which the catalogue has the provider
}

func (p *project) dependencies(catalogue *recipes.File) (d dependencies) {
	for _, name := range p.provides {
		if catalogue.Provider(name) == "" {
			d.provides = append(d.provides, name)
		}
	}
	packages := slices.Clone(p.packages)
	for _, u := range p.fetched {
		if recipe, err := catalogue.Lookup(u.name); err == nil && len(catalogue.Provided(recipe.Name)) > 0 {
			u.name = catalogue.Provided(recipe.Name)[0]
		}
		if catalogue.Provider(u.name) != "" {
			packages = append(packages, u)
		} else if !u.off && isName(u.name) {
			d.fetched = append(d.fetched, u.name)
		}
	}
	for _, u := range packages {
		own := slices.ContainsFunc(p.provides, func(name string) bool { return strings.EqualFold(name, u.name) })
		switch recipe := catalogue.Provider(u.name); {
		case own && recipe != "":
			d.taken = append(d.taken, u.name)
		case own || !isName(u.name) || toolchainFor(u.name) != "":
		case recipe == "" && u.off:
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
	for _, list := range []*[]string{&d.build, &d.runtime, &d.optional, &d.provides, &d.system, &d.taken, &d.fetched} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return d
}
