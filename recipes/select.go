package recipes

import (
	"path"
	"slices"
	"strings"
)

// A CellFilter chooses cells. The zero value chooses all.
type CellFilter struct {
	Names  []string // globs, of which one must match
	Values []string // AXIS=VALUE; each axis that is named must have one of its values
}

// Apply returns the chosen cells. A term that matches no cell is an error, so that a typing mistake cannot shrink a CI run.
func (f CellFilter) Apply(cells []Cell) ([]Cell, error) {
	var problems Problems
	values := map[string]map[string]bool{} // by axis
	for _, cell := range cells {
		for key, value := range cell.Values {
			if values[key] == nil {
				values[key] = map[string]bool{}
			}
			values[key][value] = true
		}
	}
	alternatives := map[string][]func(Cell) bool{} // by axis, and "" for the name
	for _, glob := range f.Names {
		matches := func(c Cell) bool {
			ok, _ := path.Match(glob, c.Name)
			return ok
		}
		if alternatives[""] = append(alternatives[""], matches); !slices.ContainsFunc(cells, matches) {
			problems.add(Position{}, "no cell is named %q. See the names with --list.", glob)
		}
	}
	for _, term := range f.Values {
		key, value, _ := strings.Cut(term, "=")
		// A cell's name spells a value as CMake does.
		matches := func(c Cell) bool {
			own, ok := c.typed[key]
			return ok && (c.Values[key] == value || own.render(CMake) == value)
		}
		if alternatives[key] = append(alternatives[key], matches); values[key] == nil {
			problems.add(Position{}, "the matrix has no axis %q. %v", key, suggest(key, values))
		} else if !slices.ContainsFunc(cells, matches) {
			problems.add(Position{}, "no cell has the %s %q. Use one of: %s.", key, value, strings.Join(sortedKeys(values[key]), ", "))
		}
	}
	for _, tests := range alternatives {
		cells = slices.DeleteFunc(slices.Clone(cells), func(c Cell) bool {
			return !slices.ContainsFunc(tests, func(matches func(Cell) bool) bool { return matches(c) })
		})
	}
	if len(cells) == 0 && len(problems) == 0 {
		problems.add(Position{}, "no cell passes all of the filters. See the cells with --list.")
	}
	return cells, problems.err()
}

// Shard returns part index, from 0, of count parts whose sizes differ by one at
// most. It lines up the cells that share dependencies, so each cut parts one such group at most.
func Shard(cells []Cell, index, count int) []Cell {
	type keyed struct {
		name string
		key  []string
	}
	line := make([]keyed, len(cells))
	for i, cell := range cells {
		line[i] = keyed{cell.Name, cell.sharedValues()}
	}
	slices.SortStableFunc(line, func(a, b keyed) int { return slices.Compare(a.key, b.key) })
	chosen := map[string]bool{}
	for i, cell := range line {
		chosen[cell.name] = i*count/len(line) == index
	}
	return slices.DeleteFunc(slices.Clone(cells), func(c Cell) bool { return !chosen[c.Name] })
}

// sharedValues lists the values that reach a cell's dependencies, those that reach the most first.
func (c Cell) sharedValues() (values []string) {
	for _, key := range []string{"cmake", "generator", "build_type", "toolchain", "compiler", "bits", "gpu_targets"} {
		values = append(values, c.Values[key])
	}
	for _, key := range sortedKeys(c.Values) {
		if option, ok := strings.CutPrefix(key, "options."); ok && strings.Contains(option, ".") {
			values = append(values, key, c.Values[key])
		}
	}
	return values
}
