package worktree

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/observe"
)

// A Spec says what a tree is to be.
type Spec struct {
	Root     Root
	StateDir string
	Key      digest.Digest // of the node's inputs
	// Given are the files that the steps start with, and Origin says where to copy one from.
	Given  tree.Manifest
	Origin func(tree.Entry) string
	// Setup identifies the commands of configure, with their environment.
	Setup digest.Digest
	// UsesMake is set if the build tool cannot say which commands it has.
	UsesMake bool
	Disk     *facts.Disk
	// Portable replaces the build directory in a text.
	Portable func([]byte) []byte
	// Attempt names the runs that try to finish one build. Work that was not observed serves only those.
	Attempt func() string
	// Blind is set if steps cannot be observed. The tree is then only resumed, and only unless it is Spoilt.
	Blind, Spoilt bool
}

// A Tree is a node's source copy and build tree, with their history.
type Tree struct {
	*history
	spec    Spec
	journal journal
	shelf   *shelf
	// files is what the tree holds, less what a running command has begun to write.
	files layering
	// isPlanned is set once Plan has brought the files in line with the Spec.
	isPlanned bool
	// ConfigureChange is a file for which a configured tree must be configured again, if there is one.
	ConfigureChange string
}

// Open reads the history of a tree, and works out what the changes since have made of it.
// Unless that leaves it configured, it then holds only the given files.
func Open(spec Spec) (*Tree, error) {
	t := &Tree{spec: spec, journal: journal{path: spec.StateDir + "/commands"}, shelf: openShelf(spec.StateDir+"/shelf", spec.Root)}
	t.history = readHistory(spec.Root, t.journal.path)
	resumes := t.Unobserved != "" && t.Unobserved == spec.Attempt() && t.Key == spec.Key
	if spec.Blind && resumes && t.Phase > Copied && !spec.Spoilt {
		t.files = layering{}
		return t, t.journal.rewrite(t.history)
	}
	if t.given != nil && !spec.Blind && (t.Unobserved == "" || resumes) && t.update() == nil {
		return t, nil
	}
	if err := t.Drop(); err != nil {
		return nil, err
	}
	if t.Key, t.given = spec.Key, spec.Given; spec.Blind {
		t.Unobserved = spec.Attempt()
	}
	return t, t.become(t.given)
}

// Close releases the journal.
func (t *Tree) Close() { t.journal.close() }

// Drop removes the tree. The journal goes first, so that a kill cannot leave it describing what is gone.
func (t *Tree) Drop() error {
	t.Close()
	doomed := []string{t.journal.path, t.shelf.dir, t.spec.StateDir + "/earlier"} // releases before observation kept a tree in the last
	for _, folder := range Folders {
		doomed = append(doomed, t.spec.Root.Path(folder))
	}
	for _, path := range doomed {
		if err := fsx.RemoveAll(path); err != nil {
			return err
		}
	}
	t.history, t.files, t.shelf = newHistory(t.spec.Root), layering{}, openShelf(t.shelf.dir, t.spec.Root)
	return nil
}

// scan describes what a tree's folders hold now.
func (t *Tree) scan() (tree.Manifest, error) {
	return tree.ScanWithIndex(string(t.Root), t.spec.StateDir+"/tree.memo", func(name string, _ bool) bool {
		return !strings.Contains(name, "/") && !slices.Contains(Folders, name)
	})
}

func (t *Tree) update() error {
	have, err := t.scan()
	if err != nil {
		return err
	}
	t.files = layeringOf(have)
	for i, output := range t.tool.Outputs {
		// Ninja's own files serve in any state, since nothing that it skips is trusted on their word.
		if now, there := t.files[output.Path]; output.Kind == observe.Unfinished || there && !t.reliesOnTool() {
			now.Path = output.Path
			t.tool.Outputs[i] = now
		}
	}
	if t.Key != t.spec.Key {
		t.Key = t.spec.Key
		t.inherit()
	}
	isConfigured := t.Phase > Copied && t.Setup == t.spec.Setup
	if isConfigured {
		t.ConfigureChange = t.configureChange()
	}
	if t.given = t.spec.Given; isConfigured && t.ConfigureChange == "" {
		base := layeringOf(t.given)
		base.apply(t.configure.Outputs)
		t.rebase(base.manifest())
		return nil
	}
	t.Phase = Copied
	return t.become(t.given)
}

func (t *Tree) inherit() {
	for _, c := range append([]*Command{t.configure}, t.commands...) {
		c.Inherited = true
	}
}

// configureChange returns a path that makes configure run again, or nothing if it would write the same.
func (t *Tree) configureChange() string {
	written := namesWritten(t.configure)
	if i := slices.IndexFunc(t.configure.Facts, Rebased(t.Root, t.given, t.spec.Given, written, t.spec.Disk)); i >= 0 {
		return cmp.Or(t.configure.Facts[i].Path, "the processor")
	}
	if i := slices.IndexFunc(t.configure.Outputs, t.isLostFromBase); i >= 0 {
		return t.Root.Path(t.configure.Outputs[i].Path)
	}
	for _, change := range tree.Diff(t.given, t.spec.Given) {
		if written[change.Path()] {
			return t.Root.Path(change.Path())
		}
	}
	return ""
}

// isLostFromBase reports whether one of configure's outputs has been changed by hand, or by a command before it could be shelved.
func (t *Tree) isLostFromBase(entry tree.Entry) bool {
	return entry.Kind.HasContent() && t.files[entry.Path] != entry && !t.shelf.isIntact(entry)
}

func namesWritten(commands ...*Command) map[string]bool {
	names := map[string]bool{}
	for _, c := range commands {
		for _, output := range c.Outputs {
			names[output.Path] = true
		}
	}
	return names
}

// reliesOnTool reports whether only what the build tools read shows which commands the tree has.
func (t *Tree) reliesOnTool() bool {
	return t.spec.UsesMake || slices.ContainsFunc(t.commands, func(c *Command) bool { return c.Nested && c.Status != Spare })
}

// rebase marks as due all that differs if configure leaves base.
func (t *Tree) rebase(base tree.Manifest) {
	live := slices.DeleteFunc(slices.Clone(t.commands), func(c *Command) bool { return c.Status == Spare })
	written := namesWritten(append(live, t.tool)...)
	changed := Rebased(t.Root, t.base, base, written, &facts.Snapshot{Of: t.spec.Disk})
	seen := map[*facts.Fact]bool{}
	t.tool.Facts = slices.DeleteFunc(t.tool.Facts, func(fact *facts.Fact) bool {
		if seen[fact] {
			return true
		}
		if seen[fact] = true; !changed(fact) {
			return false
		}
		t.Suspect, t.Phase = t.Suspect || t.reliesOnTool(), Configured
		return true
	})
	for _, change := range tree.Diff(t.base, base) {
		t.Suspect = t.Suspect || written[change.Path()] && change.Old.Kind != tree.Dir && change.New.Kind != tree.Dir
	}
	t.distrustSideChannels(live)
	if t.base = base; t.condemn(changed) {
		t.inherit()
	}
}

// distrustSideChannels has a tree start over if its commands pass data in ways that the shelf cannot
// bring back: through a process that one has left running, or through a file outside the tree.
func (t *Tree) distrustSideChannels(commands []*Command) {
	writers := map[string][]*Command{}
	for _, c := range commands {
		for _, file := range c.Elsewhere {
			writers[file] = append(writers[file], c)
		}
		t.Suspect = t.Suspect || c.LeftRunning
	}
	for _, reader := range commands {
		for i := 0; i < len(reader.Facts) && len(writers) > 0; i++ {
			for _, writer := range writers[reader.Facts[i].Path] {
				if writer != reader {
					writer.Unrepeatable, t.Suspect = true, true
				}
			}
		}
	}
}

// Elsewhere returns the paths outside the tree that some step has changed.
func (t *Tree) Elsewhere() (paths []string) {
	for _, c := range append([]*Command{t.configure}, t.commands...) {
		paths = append(paths, c.Elsewhere...)
	}
	return paths
}

// condemn marks the commands that a change invalidates, and reports whether there were any.
func (t *Tree) condemn(changed func(*facts.Fact) bool) bool {
	due := Invalidate(t.Root, t.commands, changed)
	for _, c := range due {
		c.Status = Due
	}
	return len(due) > 0
}

// become makes the tree hold want. It shelves the outputs that it takes away.
func (t *Tree) become(want tree.Manifest) error {
	if err := t.journal.rewrite(t.history); err != nil {
		return err
	}
	t.removeSpecialFiles()
	have, outputs := t.files.manifest(), map[tree.Entry]bool{}
	for _, c := range append([]*Command{t.tool}, t.commands...) {
		for _, output := range c.Outputs {
			outputs[output] = true
		}
	}
	for _, change := range tree.Diff(have, want) {
		if change.Old.Kind.HasContent() && outputs[change.Old] {
			t.shelf.put(change.Old)
		}
	}
	// A file that is right may be on the shelf too. That one has the time from before a command touched it.
	var shelved tree.Manifest
	copied := slices.DeleteFunc(slices.Clone(want), func(entry tree.Entry) bool {
		if !t.shelf.isIntact(entry) {
			return false
		}
		shelved = append(shelved, entry)
		return true
	})
	err := tree.SyncAt(timeOf, string(t.Root), have, copied, t.spec.Origin)
	for _, entry := range shelved {
		err = errors.Join(err, t.shelf.take(entry))
	}
	if t.files = layeringOf(want); err != nil {
		t.Close() // nobody knows what is there now
	}
	return err
}

// removeSpecialFiles removes the pipes and sockets of commands that are not Live. No scan shows them.
func (t *Tree) removeSpecialFiles() {
	for _, c := range t.commands {
		for _, output := range c.Outputs {
			if output.Kind == facts.Special && c.Status != Live {
				_ = os.Remove(t.Root.Path(output.Path))
			}
		}
	}
}

// afterSources is later than any time that tree.TimeOf gives.
var afterSources = tree.Epoch.AddDate(1, 0, 0)

// timeOf gives one time to all files of a source that is built in place, so that chance does not decide which shipped ones make regenerates.
func timeOf(entry tree.Entry) time.Time {
	if strings.HasPrefix(entry.Path, "build/") {
		return afterSources
	}
	return tree.TimeOf(entry)
}

// Observation returns the parts of a trace's options that concern the tree.
func (t *Tree) Observation() observe.Options {
	return observe.Options{Disk: t.spec.Disk, Table: t.table, BeforeWrite: func(file string, unlinks bool) {
		name, _ := t.Root.Name(file)
		entry := t.files[name]
		if _, isTools := tree.Manifest(t.tool.Outputs).Index(name); entry.Kind.HasContent() && !isTools {
			t.shelf.keep(entry, unlinks)
		}
		delete(t.files, name)
	}}
}

// recordOf makes the paths of outputs relative.
func (t *Tree) recordOf(accesses *observe.Accesses) *Command {
	c := &Command{Accesses: *accesses}
	c.Outputs = slices.Clone(c.Outputs)
	for i := range c.Outputs {
		c.Outputs[i].Path, _ = t.Root.Name(c.Outputs[i].Path)
	}
	return c
}

// NoteUnseen records that a step did work that was not observed.
func (t *Tree) NoteUnseen() {
	t.Unobserved = t.spec.Attempt()
	t.journal.addHeader(t.header)
}

// AdoptConfigure records a configure step that has succeeded. cached are the facts behind what it took from a cache.
func (t *Tree) AdoptConfigure(seen *observe.Accesses, cached facts.List, systemPackages []string) error {
	t.Phase, t.Setup, t.SystemPackages, t.Reconfigured = Configured, t.spec.Setup, systemPackages, true
	t.configure = t.recordOf(seen)
	t.SawSourceSizes = t.SawSourceSizes || slices.ContainsFunc(seen.Facts, func(fact *facts.Fact) bool {
		return fact.Aspect == facts.Size && strings.HasPrefix(fact.Path, t.Root.Path("src/"))
	})
	for fact := range cached.All() {
		t.configure.Facts = append(t.configure.Facts, t.table.Intern(fact))
	}
	// One time for all keeps the clock out of what is made of them, and lets the outputs of earlier commands stay newer.
	// Build files keep theirs, or they would be generated again for a newer file of the host's.
	configuredAt := afterSources.Add(2 * time.Second)
	generated := layering{}
	for i, output := range t.configure.Outputs {
		file := t.Root.Path(output.Path)
		portable := output
		switch portable.Target = string(t.spec.Portable([]byte(output.Target))); {
		case output.Kind == 0:
			portable.Kind, portable.Target = tree.Symlink, "removed"
		case output.Kind.HasContent():
			data, err := os.ReadFile(file) // rockbuild may have rewritten it since
			if err != nil {
				return err
			}
			t.configure.Outputs[i].Digest, t.configure.Outputs[i].Size = digest.Of(data), int64(len(data))
			data = t.spec.Portable(data)
			if portable.Digest, portable.Size = digest.Of(data), int64(len(data)); !isBuildFile(file) {
				_ = os.Chtimes(file, configuredAt, configuredAt)
			}
		}
		generated[output.Path] = portable
	}
	t.generated = generated.manifest()
	t.files = layeringOf(t.given)
	t.files.apply(t.configure.Outputs)
	t.rebase(t.files.manifest())
	return t.journal.rewrite(t.history)
}

// isBuildFile reports whether a build tool compares a file's time with those of configure's inputs.
func isBuildFile(file string) bool {
	return path.Ext(file) == ".ninja" || path.Base(file) == "Makefile" || path.Base(file) == "cmake.check_cache"
}

// Generated returns what configure wrote, as it would be in any build directory.
func (t *Tree) Generated() tree.Manifest { return t.generated }

// MadeInSource returns the files that commands have left in the source copy, by their names there.
func (t *Tree) MadeInSource() tree.Manifest {
	made := layering{}
	_, _, live := t.Commands()
	for _, c := range live {
		for _, output := range c.Outputs {
			if name, inSource := strings.CutPrefix(output.Path, "src/"); inSource && output.Kind.HasContent() {
				output.Path = name
				made[name] = output
			}
		}
	}
	return made.manifest()
}

// Commands returns the records of configure, of the build tools, and of the commands whose outputs are in the tree.
func (t *Tree) Commands() (configure, tool *Command, live []*Command) {
	for _, c := range t.commands {
		if c.Status == Live {
			live = append(live, c)
		}
	}
	slices.SortStableFunc(live, func(a, b *Command) int { return a.Order - b.Order })
	return t.configure, t.tool, live
}

// Written returns the names that some step has written.
func (t *Tree) Written() map[string]bool {
	return namesWritten(append([]*Command{t.configure, t.tool}, t.commands...)...)
}
