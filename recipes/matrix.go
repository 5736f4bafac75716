package recipes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"rockbuild/internal/digest"
)

// maxCells bounds a matrix, before its exclusions.
const maxCells = 4096

type matrixSpec struct {
	At      Position
	Recipes []ref         `toml:"recipes"`
	Axes    axes          `toml:"axes"`
	Include []combination `toml:"include"`
	Exclude []combination `toml:"exclude"`
}

// axes maps a dotted key, such as "defines.BUILD_GMOCK", to its values.
type axes map[string][]define

// A combination gives some axes one value each.
type combination map[string]define

func (a *axes) read(value any, from origin, at Position) error {
	*a = axes{}
	return flatten("", value, func(key string, value any) error {
		list, _ := value.([]any)
		if len(list) == 0 {
			return fmt.Errorf("has no values for %s. Give it a list, in [brackets]", key)
		}
		for _, item := range list {
			one := combination{}
			if err := one.set(key, item, from, at); err != nil {
				return err
			}
			(*a)[key] = append((*a)[key], one[key])
		}
		return nil
	})
}

func (c *combination) read(value any, from origin, at Position) error {
	*c = combination{}
	return flatten("", value, func(key string, value any) error { return c.set(key, value, from, at) })
}

// flatten visits the values of nested tables by their dotted keys.
func flatten(key string, value any, visit func(key string, value any) error) error {
	table, ok := value.(map[string]any)
	if !ok && key == "" {
		return expect(false, "a table of axes")
	} else if !ok {
		return visit(key[1:], value)
	}
	for _, name := range sortedKeys(table) {
		if err := flatten(key+"."+name, table[name], visit); err != nil {
			return err
		}
	}
	return nil
}

// An axis says how a key's values are checked and how they show in a cell's name.
type axis struct{ key, check, label string }

// knownAxes is in the order of a cell's name. The last two stand for options.NAME and defines.NAME.
func knownAxes() []axis {
	return []axis{
		{"toolchain", "name", "%s"}, {"compiler", "compiler", "%s"}, {"cmake", "", "cmake%s"},
		{"generator", "generator", "%s"}, {"build_type", "build type", "%s"},
		{"c_standard", "standard", "c%s"}, {"cxx_standard", "standard", "c++%s"}, {"bits", "bits", "%sbit"},
		{"gpu_targets", "", "%s"}, {"options", "switch", "%s"}, {"defines", "", "%s"},
	}
}

func (c combination) set(key string, value any, from origin, at Position) error {
	group, name, dotted := strings.Cut(key, ".")
	known := knownAxes()
	i := slices.IndexFunc(known, func(a axis) bool { return a.key == group })
	if i < 0 || dotted != (group == "options" || group == "defines") {
		var keys []string
		for _, a := range known {
			keys = append(keys, strings.NewReplacer("options", "options.NAME", "defines", "defines.NAME").Replace(a.key))
		}
		hint := suggestion{wrong: key, known: slices.Values(keys)}.String()
		return fmt.Errorf("has the unknown axis %s. %s", key, hint)
	}
	var d define
	err := d.read(value, from, at)
	switch text := d.render(Meson); {
	case err != nil, group == "gpu_targets":
	case group == "defines":
		_, err = from.check("define", name)
	case group == "cmake" && strings.Contains(text, "/"):
		text, err = from.absolute(text)
		d.items = []any{text}
	default:
		text, err = from.check(known[i].check, text)
		d.items = []any{text}
	}
	if err != nil {
		return fmt.Errorf("at %s %w", key, err)
	}
	c[key] = d
	return nil
}

// text spells each value: true and false, and lists with commas.
func (c combination) text() map[string]string {
	values := make(map[string]string, len(c))
	for key, value := range c {
		values[key] = value.render(Meson)
	}
	return values
}

// agrees reports whether c has pattern's value on each of the axes that pattern names.
func (c combination) agrees(pattern combination, on axes) bool {
	for key, value := range pattern {
		if on[key] != nil && c[key].render(Meson) != value.render(Meson) {
			return false
		}
	}
	return true
}

// combinations expands a matrix by the rules of GitHub Actions.
func (m matrixSpec) combinations() []combination {
	var product []combination
	if len(m.Axes) > 0 {
		product = []combination{{}}
	}
	for _, key := range inAxisOrder(sortedKeys(m.Axes)) {
		var longer []combination
		for _, c := range product {
			for _, value := range m.Axes[key] {
				next := maps.Clone(c)
				next[key] = value
				longer = append(longer, next)
			}
		}
		product = longer
	}
	for _, pattern := range m.Exclude {
		product = slices.DeleteFunc(product, func(c combination) bool { return c.agrees(pattern, m.Axes) })
	}
	var added []combination
	for _, extra := range m.Include {
		fits := false
		for _, c := range product {
			if c.agrees(extra, m.Axes) {
				maps.Copy(c, extra)
				fits = true
			}
		}
		if !fits {
			added = append(added, extra)
		}
	}
	return append(product, added...)
}

func inAxisOrder(keys []string) []string {
	known := knownAxes()
	rank := func(key string) int {
		return slices.IndexFunc(known, func(a axis) bool { return strings.HasPrefix(key+".", a.key+".") })
	}
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	return keys
}

// name is a word that is safe in a shell and as a file's name.
func (c combination) name() string {
	var words []string
	keys := sortedKeys(c)
	for _, a := range knownAxes() {
		for _, key := range keys {
			group, name, _ := strings.Cut(key, ".")
			if group != a.key {
				continue
			}
			word := strings.NewReplacer(string(NinjaMultiConfig), "NinjaMulti", string(UnixMakefiles), "Makefiles").Replace(c[key].render(CMake))
			if name != "" {
				word = name + "=" + word
			}
			words = append(words, fmt.Sprintf(a.label, word))
		}
	}
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(alphanumeric+"+-.=", r) {
			return r
		}
		return '_'
	}, cmp.Or(strings.Join(words, "-"), "default"))
}

// A Cell is one combination of a matrix.
type Cell struct {
	Name    string            `json:"name"` // unique in its matrix
	Recipes []string          `json:"recipes"`
	Values  map[string]string `json:"values"` // by axis, as in "compiler" or "defines.BUILD_GMOCK"

	typed combination
}

// Matrices lists the names of the matrices.
func (f *File) Matrices() []string { return sortedKeys(f.matrices) }

// Cells lists a matrix's cells, always in the same order. An empty name means
// the only matrix of the user's files, or else the only one there is.
func (f *File) Cells(name string) ([]Cell, error) {
	names := f.Matrices()
	if own := slices.DeleteFunc(f.Matrices(), func(n string) bool { return strings.HasPrefix(f.matrices[n].At.File, builtinPrefix) }); len(own) > 0 {
		names = own
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	m, ok := f.matrices[strings.ToLower(name)]
	if !ok && name == "" {
		return nil, Problems{{Message: fmt.Sprintf("name a matrix. %v", suggest(name, f.matrices))}}
	} else if !ok {
		return nil, Problems{{Message: fmt.Sprintf("there is no matrix %q. %v", name, suggest(name, f.matrices))}}
	}
	var recipes []string
	for _, r := range m.Recipes {
		recipes = append(recipes, f.find(r.Name).Name)
	}
	var cells []Cell
	taken := map[string]string{} // name -> values
	for _, c := range m.combinations() {
		cell := Cell{c.name(), recipes, c.text(), c}
		values := fmt.Sprintf("%q", cell.Values)
		if other, ok := taken[cell.Name]; ok && other != values {
			cell.Name += "-" + digest.OfStrings(values).String()[:8]
		}
		if _, ok := taken[cell.Name]; !ok {
			taken[cell.Name], cells = values, append(cells, cell)
		}
	}
	if cells == nil {
		return nil, Problems{{m.At, fmt.Sprintf("matrix %s has no cells. Give it axes, or exclude less.", name)}}
	}
	return cells, nil
}

func (l *loader) checkMatrix(name string, m matrixSpec) {
	for _, r := range m.Recipes {
		l.require(r, "matrix "+name+" builds", &l.problems)
	}
	size, all := 1, slices.Concat(m.Include, m.Exclude)
	for key, values := range m.Axes {
		size = min(size*len(values), maxCells+1)
		for _, value := range values {
			all = append(all, combination{key: value})
		}
	}
	if size+len(m.Include) > maxCells || len(m.Exclude) > maxCells {
		l.problems.add(m.At, "matrix %s has more than %d combinations. Split it.", name, maxCells)
		return
	}
	for _, pattern := range m.Exclude {
		for key := range pattern {
			if m.Axes[key] == nil {
				l.problems.add(m.At, "matrix %s excludes by %s, which is none of its axes. %v", name, key, suggest(key, m.Axes))
			}
		}
	}
	for _, c := range all {
		for key, value := range c.text() {
			switch option, isOption := strings.CutPrefix(strings.ToLower(key), "options."); {
			case key == "toolchain":
				l.requireToolchain(ref{value, m.At}, &l.problems)
			case key == "gpu_targets":
				l.gpus.check(strings.Split(value, ","), m.At, &l.problems)
			case isOption && l.optionKeys(option, refNames(m.Recipes)) == nil:
				l.problems.add(m.At, "matrix %s sets the option %q, which none of its recipes has. Write options.RECIPE.NAME for a dependency's.", name, option)
			case isOption:
				l.checkOption(option, m.At, &l.problems)
			}
		}
	}
}
