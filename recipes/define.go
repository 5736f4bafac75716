package recipes

import (
	"errors"
	"fmt"
	"maps"
	"strings"
)

// A define is a list of strings, booleans and perTarget items. A single one is a list of one.
type define struct{ items []any }

// A perTarget stands for a text for each GPU target. It is written { each_gpu_target = "-march={}", separator = " " }.
type perTarget struct {
	pattern   string  // {} is the target
	separator *string // joins the texts into one item; nil leaves an item for each
}

// String names the item in a matrix cell.
func (p perTarget) String() string { return p.pattern }

func (d *define) read(value any, _ origin, _ Position) error {
	var list []any
	switch value := value.(type) {
	case []any:
		list = value
	case []map[string]any:
		for _, table := range value {
			list = append(list, table)
		}
	default:
		list = []any{value}
	}
	for _, item := range list {
		item, err := readDefineItem(item)
		if err != nil {
			return err
		}
		d.items = append(d.items, item)
	}
	return nil
}

func readDefineItem(value any) (any, error) {
	switch value := value.(type) {
	case bool:
		return value, nil
	case map[string]any:
		return readPerTarget(value)
	}
	text, err := asText(value)
	return text, expect(err == nil, "a string without NUL, a boolean, a number or a list of those")
}

func readPerTarget(table map[string]any) (item perTarget, err error) {
	keys := 1
	item.pattern, err = asText(table["each_gpu_target"])
	if value, ok := table["separator"]; ok {
		separator, separatorErr := asText(value)
		item.separator, keys, err = &separator, 2, errors.Join(err, separatorErr)
	}
	valid := err == nil && len(table) == keys && strings.Contains(item.pattern, "{}")
	return item, expect(valid, `a string, a boolean, a number, a list of those, or a table such as { each_gpu_target = "{}", separator = "," }`)
}

// forTargets replaces each perTarget item.
func (d define) forTargets(targets []string) (expanded define) {
	for _, item := range d.items {
		each, ok := item.(perTarget)
		if !ok {
			expanded.items = append(expanded.items, item)
			continue
		}
		var texts []string
		for _, target := range targets {
			texts = append(texts, strings.ReplaceAll(each.pattern, "{}", target))
		}
		if each.separator != nil {
			texts = []string{strings.Join(texts, *each.separator)}
		}
		for _, text := range texts {
			expanded.items = append(expanded.items, text)
		}
	}
	return expanded
}

// render spells the value as a build system expects it.
func (d define) render(system System) string {
	on, off, separator := "1", "0", " "
	switch system {
	case CMake:
		on, off, separator = "ON", "OFF", ";"
	case Meson:
		on, off, separator = "true", "false", ","
	}
	words := make([]string, len(d.items))
	for i, item := range d.items {
		switch item {
		case true:
			words[i] = on
		case false:
			words[i] = off
		default:
			words[i] = fmt.Sprint(item)
		}
	}
	return strings.Join(words, separator)
}

// untyped drops the type from a name such as FAST:BOOL.
func untyped(name string) string {
	for _, suffix := range []string{":BOOL", ":STRING", ":PATH", ":FILEPATH", ":INTERNAL"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// overrideDefines lays later over base, and changes neither.
func overrideDefines(base, later map[string]define) map[string]define {
	if len(later) == 0 {
		return base
	}
	all := maps.Clone(later)
	replaced := map[string]bool{}
	for name := range later {
		replaced[untyped(name)] = true
	}
	for name, value := range base {
		if !replaced[untyped(name)] {
			all[name] = value
		}
	}
	return all
}
