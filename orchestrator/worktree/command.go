// Package worktree keeps a node's source copy and build tree from one run to the
// next. It knows which command made each file and what that command read, so it can
// take away exactly what a clean build would now make otherwise.
//
// What it takes away goes on a shelf. When the build tool starts a command whose
// facts all hold, the command is skipped and its outputs come back from there.
package worktree

import (
	"path"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/observe"
)

// A Command is the record of one command that ran. The paths of its outputs are relative to the node's folder.
type Command struct {
	observe.Accesses
	ID   digest.Digest // of its folder, arguments and environment
	Line digest.Digest // of its last argument, which is the whole command under Ninja
	// Order is its place in a build from an empty tree.
	Order  int
	Status Status
	// Inherited is set if it ran for other inputs than the node has now.
	Inherited bool

	number int // in the journal
}

// A Status says what a command is to the tree.
type Status byte

// The statuses.
const (
	Live  Status = iota // its outputs are in the tree
	Due                 // the tree is not right until the build tool has started it again
	Spare               // it is kept in case the build tool starts it
)

// Name describes a command to people. It leaves out the command line, which may hold a secret.
func (c *Command) Name() string {
	name := c.Program
	if name == "" {
		name = "a shell command"
	}
	for _, output := range c.Outputs {
		if file, inBuild := strings.CutPrefix(output.Path, "build/"); inBuild && output.Kind.HasContent() && path.Ext(file) != ".d" {
			return name + " for " + file
		}
	}
	return name
}

// A Root is the absolute path of a node's folder.
type Root string

// Folders are the parts of a node's folder that belong to its tree.
var Folders = []string{"build", "src", "tmp"}

// Name returns the relative path of something in the tree.
func (r Root) Name(absolute string) (name string, inTree bool) {
	if len(absolute) <= len(r) || absolute[len(r)] != '/' || absolute[:len(r)] != string(r) {
		return "", false
	}
	name = absolute[len(r)+1:]
	top, _, _ := strings.Cut(name, "/")
	return name, slices.Contains(Folders, top)
}

// Path undoes Name.
func (r Root) Path(name string) string { return string(r) + "/" + name }

// Invalidate returns the Live commands that must run again: those with a fact that has changed,
// and in turn all that read or wrote what these write.
func Invalidate(root Root, commands []*Command, changed func(*facts.Fact) bool) (due []*Command) {
	users := map[string][]*Command{} // of each output
	for _, c := range commands {
		for _, output := range c.Outputs {
			if path := root.Path(output.Path); output.Kind != tree.Dir && c.Status == Live {
				users[path] = append(users[path], c)
			}
		}
	}
	type verdict struct{ changed, isOutput bool }
	verdicts, isDue := map[*facts.Fact]verdict{}, map[*Command]bool{}
	condemn := func(c *Command) {
		if !isDue[c] {
			isDue[c], due = true, append(due, c)
		}
	}
	for _, c := range commands {
		if c.Status != Live {
			continue
		}
		for _, fact := range c.Facts {
			v, known := verdicts[fact]
			if !known {
				v = verdict{changed(fact), fact.State != facts.Absent && users[fact.Path] != nil}
				verdicts[fact] = v
			}
			if v.changed {
				condemn(c)
				break
			} else if v.isOutput {
				users[fact.Path] = append(users[fact.Path], c)
			}
		}
	}
	for i := 0; i < len(due); i++ {
		for _, output := range due[i].Outputs {
			for _, user := range users[root.Path(output.Path)] {
				condemn(user)
			}
		}
	}
	return due
}

// Rebased returns the test for facts about a tree whose files, before any command has run, were before and are now after.
// written holds the names that commands write. Facts outside the tree are checked in world.
func Rebased(root Root, before, after tree.Manifest, written map[string]bool, world facts.World) func(*facts.Fact) bool {
	old, now := facts.Manifest{Files: before}, facts.Manifest{Files: after}
	return func(fact *facts.Fact) bool {
		name, inTree := root.Name(fact.Path)
		switch {
		case !inTree:
			return !fact.HoldsIn(world)
		case fact.Aspect == facts.Content && !written[name]: // it may have read an edit that was made by hand
			return fact.StateInManifest() != now.State(fact.Aspect, name)
		}
		return old.State(fact.Aspect, name) != now.State(fact.Aspect, name)
	}
}

// An upheaval is the files that have come, gone or changed, by absolute path, with the folders whose listings they change.
type upheaval struct{ files, folders map[string]bool }

// upheavalOf compares two sets of outputs. It leaves out folders, since chance decides which command makes one.
func upheavalOf(root Root, before, after tree.Manifest) upheaval {
	u := upheaval{map[string]bool{}, map[string]bool{}}
	for _, change := range tree.Diff(before, after) {
		if change.Old.Kind != tree.Dir && change.New.Kind != tree.Dir {
			file := root.Path(change.Path())
			if u.files[file] = true; change.Old.Kind == 0 || change.New.Kind == 0 {
				u.folders[path.Dir(file)] = true
			}
		}
	}
	return u
}

func (u upheaval) touches(fact *facts.Fact) bool {
	return u.files[fact.Path] || fact.Aspect == facts.Names && u.folders[fact.Path]
}

// A layering is a tree's files by name, as commands leave them one after the other.
type layering map[string]tree.Entry

func layeringOf(base tree.Manifest) layering {
	l := make(layering, len(base))
	l.apply(base)
	return l
}

func (l layering) apply(outputs []tree.Entry) {
	for _, output := range outputs {
		if output.Kind == 0 {
			delete(l, output.Path)
		} else {
			l[output.Path] = output
		}
	}
}

// manifest adds the folders that the files need. It leaves out pipes and sockets, as a scan does.
func (l layering) manifest() tree.Manifest {
	for name := range l {
		for dir := path.Dir(name); dir != "." && l[dir].Kind != tree.Dir; dir = path.Dir(dir) {
			l[dir] = tree.Entry{Path: dir, Kind: tree.Dir}
		}
	}
	files := make(tree.Manifest, 0, len(l))
	for _, entry := range l {
		if entry.Kind != facts.Special {
			files = append(files, entry)
		}
	}
	files.Sort()
	return files
}
