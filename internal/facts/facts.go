// Package facts holds the one rule for reuse: work is reused only while all
// that it was seen to touch is as it was. A Fact is one such observation.
package facts

import (
	"encoding/hex"
	"iter"
	"strconv"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// An Aspect is what a command learnt about a path.
type Aspect byte

// The aspects. Each of the first four includes the kind of file, and a symbolic link's target.
const (
	Presence  Aspect = 'p' // access, or a search in vain
	Size      Aspect = 's' // stat
	Content   Aspect = 'c' // open or exec
	Interface Aspect = 'i' // a linker's view of a shared library
	Names     Aspect = 'n' // a folder's listing
	SDKNames  Aspect = 'k' // the same, but only the names that could be a GPU SDK's
	Processor Aspect = 'm' // -march=native; it has no path
	Written   Aspect = 'w' // only from SeenOf: a file that was left behind
)

// IsListing reports whether the aspect is of the names in a folder.
func (a Aspect) IsListing() bool { return a == Names || a == SDKNames }

// The states that say nothing of a file.
const (
	Absent = "-"
	// Unsettled matches nothing. It marks a file that changed while in use, so that nobody knows what was read.
	Unsettled = "?"
)

// A Fact says in what state one aspect of a path was found. Only the last name of the path can be a symbolic link.
type Fact struct {
	Aspect      Aspect
	Path, State string
}

// A World gives the present state of paths.
type World interface {
	State(aspect Aspect, path string) string
}

// HoldsIn reports whether the fact is still true.
func (f Fact) HoldsIn(world World) bool {
	return f.State != Unsettled && world.State(f.Aspect, f.Path) == f.State
}

// A Change is a fact that no longer holds.
type Change struct {
	Fact
	Now    string
	Reader string // the command that relied on it
}

// Verb says what happened to the path.
func (c Change) Verb() string {
	switch {
	case c.State == Unsettled:
		return "changed during the last build"
	case c.State == Absent:
		return "appeared"
	case c.Now == Absent:
		return "is gone"
	}
	return "changed"
}

// StateOf gives any aspect of a manifest's entry but a folder's names and a library's interface. Kind 0 is absent.
func StateOf(aspect Aspect, entry tree.Entry) string {
	kind := string(rune(entry.Kind))
	switch {
	case entry.Kind == 0:
		return Absent
	case aspect == Size && entry.Kind.HasContent():
		return kind + strconv.FormatInt(entry.Size, 10)
	case (aspect == Content || aspect == Interface) && entry.Kind.HasContent():
		return kind + short(entry.Digest)
	}
	return kind + entry.Target
}

func short(sum digest.Digest) string { return hex.EncodeToString(sum[:16]) }

// stateOfNames takes a sorted listing.
func stateOfNames(names []string) string {
	return string(rune(tree.Dir)) + short(digest.OfStrings(names...))
}

// A List is facts in their stored form, which is read without copying: for each
// its aspect, state, NUL, path and NUL. An entry with the aspect readBy names the reader of those that follow.
type List string

const readBy Aspect = 'r'

// A Builder makes a List.
type Builder struct {
	text   strings.Builder
	reader string
}

// Add appends a fact that reader relied on.
func (b *Builder) Add(fact Fact, reader string) {
	if reader != b.reader {
		b.reader = reader
		b.Add(Fact{Aspect: readBy, State: reader}, reader)
	}
	for _, part := range [...]string{string(rune(fact.Aspect)), fact.State, "\x00", fact.Path, "\x00"} {
		b.text.WriteString(part)
	}
}

// List returns what was added.
func (b *Builder) List() List { return List(b.text.String()) }

// All yields each fact with its reader.
func (l List) All() iter.Seq2[Fact, string] {
	return func(yield func(Fact, string) bool) {
		for rest, reader := string(l), ""; rest != ""; {
			fact := Fact{Aspect: Aspect(rest[0])}
			fact.State, rest, _ = strings.Cut(rest[1:], "\x00")
			fact.Path, rest, _ = strings.Cut(rest, "\x00")
			if fact.Aspect == readBy {
				reader = fact.State
			} else if !yield(fact, reader) {
				return
			}
		}
	}
}

// Changes lists the facts that no longer hold.
func (l List) Changes(world World) (changes []Change) {
	for fact, reader := range l.All() {
		if !fact.HoldsIn(world) {
			changes = append(changes, Change{fact, world.State(fact.Aspect, fact.Path), reader})
		}
	}
	return changes
}

// Rewrite returns the list with each path replaced. It drops a fact for which rename gives false.
func (l List) Rewrite(rename func(path string) (string, bool)) List {
	var rewritten Builder
	for fact, reader := range l.All() {
		var keep bool
		if fact.Path, keep = rename(fact.Path); keep {
			rewritten.Add(fact, reader)
		}
	}
	return rewritten.List()
}

// A Table gives equal facts one address. Thousands of compiles read the same headers.
type Table map[Fact]*Fact

// Intern returns the address of a fact.
func (t Table) Intern(fact Fact) *Fact {
	known := t[fact]
	if known == nil {
		known = new(fact)
		t[fact] = known
	}
	return known
}

// IsWayTo reports whether a fact says only that a folder on the way to dir exists. That tells nothing of another machine.
func (f Fact) IsWayTo(dir string) bool {
	return f.Aspect == Presence && f.State == string(rune(tree.Dir)) && fsx.Within(dir, f.Path)
}

// WithoutWayTo drops the facts for which IsWayTo holds.
func (l List) WithoutWayTo(dir string) List {
	var kept Builder
	for fact, reader := range l.All() {
		if !fact.IsWayTo(dir) {
			kept.Add(fact, reader)
		}
	}
	return kept.List()
}
