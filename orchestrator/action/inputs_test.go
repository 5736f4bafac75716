package action

import (
	"reflect"
	"testing"

	"rockbuild/recipes"
	"rockbuild/toolchains"
)

// exempt says, for each field of a node that Declared leaves out, why that is right.
var exempt = map[string]string{
	"ID":          "outputs hold the name in its place",
	"Version":     "it only chooses the source and settings",
	"Options":     "they only choose the source and settings",
	"Description": "for people", "Homepage": "for people", "License": "for people", "At": "for people",
	"Source":    "keyed by its identity, in Identify",
	"Prebuilt":  "keyed by its files, in identifyPrebuilt",
	"BuildDeps": "keyed by CompleteInputs", "RuntimeDeps": "keyed by CompleteInputs",
	"Provides":        "keyed in the dependents, by CompleteInputs",
	"Tools":           "keyed by the programs that are found",
	"Toolchain.CMake": "keyed by the program that is found",
	"Toolchain.From":  "it is among BuildDeps",
	"Toolchain.Name":  "for people",
	"Resources":       "only for scheduling",
	"Test":            "tests are never cached",
	"Components":      "only for packaging, which is never cached",
}

func TestEveryFieldOfANodeIsKeyedOrExempt(t *testing.T) {
	t.Setenv("word", "value") // for PassEnv
	node := &recipes.Node{}
	empty, unused := Declared(node, nil, nil).With().Key(), map[string]bool{}
	for name := range exempt {
		unused[name] = true
	}
	var check func(prefix string, value reflect.Value)
	check = func(prefix string, value reflect.Value) {
		for field, part := range value.Fields() {
			name := prefix + field.Name
			if delete(unused, name); exempt[name] != "" {
				continue
			} else if part.Kind() == reflect.Struct {
				check(name+".", part)
				continue
			}
			part.Set(sampleOf(part.Type()))
			if Declared(node, nil, map[string]*toolchains.Program{}).With().Key() == empty {
				t.Errorf("Node.%s changes no key. Add it to Declared, or say in exempt why it cannot change the output", name)
			}
			part.SetZero()
		}
	}
	if check("", reflect.ValueOf(node).Elem()); len(unused) > 0 {
		t.Errorf("there are no such fields: %v", unused)
	}
}

func sampleOf(kind reflect.Type) reflect.Value {
	return reflect.ValueOf(map[reflect.Kind]any{
		reflect.String: "word", reflect.Bool: true, reflect.Int: 32, reflect.Slice: []string{"word"}, reflect.Map: map[string]string{"word": ""},
	}[kind.Kind()]).Convert(kind)
}
