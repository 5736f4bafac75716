package draft

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// A preset is a configure preset of CMakePresets.json.
type preset struct {
	Name           string
	Hidden         bool
	Inherits       json.RawMessage // a name, or a list of names
	CacheVariables map[string]any
}

type presets []preset

// readPresets passes over a file that it cannot read: CMake will report that.
func readPresets(file string, seen map[string]bool) (all presets) {
	data, _ := os.ReadFile(file)
	var document struct {
		Include          []string
		ConfigurePresets presets
	}
	if seen[file] || json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &document) != nil {
		return nil
	}
	seen[file], all = true, document.ConfigurePresets
	for _, name := range document.Include {
		all = append(all, readPresets(below(filepath.Dir(file), name), seen)...)
	}
	return all
}

func (all presets) visibleNames() (names []string) {
	for _, p := range all {
		if !p.Hidden {
			names = append(names, p.Name)
		}
	}
	return names
}

// variables returns the cache variables of a preset and of those that it inherits from. A null value stays nil.
func (all presets) variables(name string) map[string]any {
	variables := map[string]any{}
	i := slices.IndexFunc(all, func(p preset) bool { return p.Name == name })
	if i < 0 {
		return variables
	}
	parents := []string{""}
	if json.Unmarshal(all[i].Inherits, &parents[0]) != nil {
		_ = json.Unmarshal(all[i].Inherits, &parents)
	}
	for _, parent := range slices.Backward(parents) {
		maps.Copy(variables, slices.Delete(slices.Clone(all), i, i+1).variables(parent))
	}
	maps.Copy(variables, all[i].CacheVariables)
	return variables
}

// defines returns a preset's variables as a recipe can have them, and the names of those that it cannot.
func (all presets) defines(name string) (defines map[string]string, left []string) {
	defines = map[string]string{}
	isRockbuilds := regexp.MustCompile(`^CMAKE_(INSTALL_PREFIX|TOOLCHAIN_FILE|PREFIX_PATH|PROJECT_TOP_LEVEL_INCLUDES|\w+_(COMPILER|LAUNCHER|ARCHITECTURES))$|GPU_TARGETS$`)
	for key, value := range all.variables(name) {
		if typed, isTable := value.(map[string]any); isTable {
			value = typed["value"]
		}
		text := fmt.Sprint(value)
		if on, isBool := value.(bool); isBool {
			text = map[bool]string{true: "ON", false: "OFF"}[on]
		}
		if !isName(key) || isRockbuilds.MatchString(key) || regexp.MustCompile(`\$\w*\{`).MatchString(text) {
			left = append(left, strconv.Quote(key))
		} else if value != nil {
			defines[key] = text
		}
	}
	slices.Sort(left)
	return defines, left
}
