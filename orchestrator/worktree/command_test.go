package worktree

import (
	"slices"
	"strings"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
)

const root Root = "/node"

func file(name, content string) tree.Entry {
	return tree.Entry{Path: name, Kind: tree.File, Size: int64(len(content)), Digest: digest.Of([]byte(content))}
}

// commandOf reads "NAME: INPUT... > OUTPUT...". An input that starts with ! was looked for in vain.
func commandOf(text string, table facts.Table) *Command {
	name, rest, _ := strings.Cut(text, ":")
	inputs, outputs, _ := strings.Cut(rest, ">")
	c := &Command{}
	c.Program = name
	for input := range strings.FieldsSeq(inputs) {
		fact := facts.Fact{Aspect: facts.Content, Path: root.Path(input), State: "any"}
		if missed, ok := strings.CutPrefix(input, "!"); ok {
			fact = facts.Fact{Aspect: facts.Presence, Path: root.Path(missed), State: facts.Absent}
		}
		c.Facts = append(c.Facts, table.Intern(fact))
	}
	for output := range strings.FieldsSeq(outputs) {
		entry := file(output, "")
		if dir, ok := strings.CutSuffix(output, "/"); ok {
			entry = tree.Entry{Path: dir, Kind: tree.Dir}
		}
		c.Outputs = append(c.Outputs, entry)
	}
	return c
}

func TestInvalidate(t *testing.T) {
	graph := []string{
		"gen: table > gen.h gen/", "a: a.c gen.h > a.o", "b: b.c !gen.h !opt.h gen > b.o", "ar: a.o b.o > lib.a", "strip: > lib.a", "doc: man > man.gz",
	}
	for _, test := range []struct{ name, changed, want string }{
		{"nothing", "", ""},
		{"a file that nothing read", "README", ""},
		{"a leaf", "man", "doc"},
		{"readers follow, and so do other writers of their outputs", "a.c", "a ar strip"},
		{"but not one that missed the output, or only saw its folder", "table", "a ar gen strip"},
		{"a file that was looked for in vain", "opt.h", "ar b strip"},
	} {
		var commands []*Command
		table := facts.Table{}
		for _, text := range graph {
			commands = append(commands, commandOf(text, table))
		}
		var got []string
		for _, c := range Invalidate(root, commands, func(fact *facts.Fact) bool { return fact.Path == root.Path(test.changed) }) {
			got = append(got, c.Program)
		}
		if slices.Sort(got); strings.Join(got, " ") != test.want {
			t.Errorf("%s: %v must run again, want %s", test.name, got, test.want)
		}
	}
}

type fixedWorld string

func (w fixedWorld) State(facts.Aspect, string) string { return string(w) }

func TestRebased(t *testing.T) {
	src := tree.Entry{Path: "src", Kind: tree.Dir}
	before := tree.Manifest{src, file("src/edited", "a"), file("src/gone", ""), file("src/grown", "a"), file("src/same", "a")}
	after := tree.Manifest{src, file("src/added", ""), file("src/edited", "b"), file("src/grown", "ab"), file("src/same", "a")}
	changed := Rebased(root, before, after, map[string]bool{"build/made": true}, fixedWorld("now"))
	for _, test := range []struct {
		aspect      facts.Aspect
		name, state string // the state is that in before, unless it is given
		want        bool
	}{
		{facts.Content, "src/same", "", false}, {facts.Content, "src/edited", "", true}, {facts.Content, "src/gone", "", true},
		{facts.Content, "src/same", "edited by hand", true}, {facts.Content, "build/made", "any", false},
		{facts.Size, "src/edited", "", false}, {facts.Size, "src/grown", "", true},
		{facts.Presence, "src/grown", "", false}, {facts.Presence, "src/added", "", true}, {facts.Presence, "src/other", "", false},
		{facts.Names, "src", "", true},
		{facts.Content, "../host", "now", false}, {facts.Content, "../host", "earlier", true}, {facts.Content, "../host", facts.Unsettled, true},
	} {
		fact := &facts.Fact{Aspect: test.aspect, Path: root.Path(test.name), State: test.state}
		if fact.State == "" {
			fact.State = facts.Manifest{Files: before}.State(test.aspect, test.name)
		}
		if changed(fact) != test.want {
			t.Errorf("%c of %s, which was %s: changed is not %v", test.aspect, test.name, fact.State, test.want)
		}
	}
}
