package layout

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/aside"
	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/event"
	"rockbuild/toolchains/launcher"
)

// Errors and debuggers send people into a node's folder, and they edit what they find.
// Before rockbuild overwrites or removes anything there, it keeps a copy of what it did not write.

// The marks in a node's state. See aside.Mark.
const (
	idleMark = "idle" // when rockbuild last worked in the node's folder
	// sourceMark is when the source copy was last made or configured. A build takes hours, and seldom changes a
	// file of its source. So such a change is taken for a person's even if it came while the build ran.
	sourceMark = "source-written"
)

// Save keeps a copy of some paths, if there are any, and gives tell the sentence that says where.
func (d Dir) Save(paths []string, tell func(message string)) error {
	if len(paths) == 0 {
		return nil
	}
	to, err := aside.Copy(string(d), paths)
	if err != nil {
		return err
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = strings.TrimPrefix(path, string(d)+"/")
	}
	tell(fmt.Sprintf("found changes to %s that rockbuild did not make. A copy is kept in %s", event.Summarize(names), to))
	return nil
}

// Occupy makes a node's folder ready for steps, and reports whether somebody had changed anything there.
// Whatever changes until release is called counts as the steps' doing.
func (d Dir) Occupy(id string, tell func(message string)) (release func(), edited bool, _ error) {
	node := d.Node(id)
	if err := node.Claim(); err != nil {
		return nil, false, err
	}
	if err := d.claimLogs(); err != nil {
		return nil, false, err
	}
	edits := d.EditsByHand(id)
	if err := d.Save(edits, tell); err != nil {
		return nil, false, err
	}
	release = aside.HoldMark(node.State(idleMark))
	node.MarkSource()
	for _, step := range event.Steps() {
		_ = os.Remove(node.Script(step)) // it belongs to an earlier failure
	}
	return release, len(edits) > 0, nil
}

// MarkSource says that rockbuild or configure has just written the source copy.
func (d Node) MarkSource() { _ = aside.SetMark(d.State(sourceMark)) }

// WriteSource calls write, which makes the source copy hold files.
func (d Node) WriteSource(files tree.Manifest, write func() error) error {
	_ = os.Remove(d.State(sourceMark)) // after a kill meanwhile, the idle mark stands in
	if err := write(); err != nil {
		return err
	}
	d.MarkSource()
	return fsx.Update(d.State("copy.manifest"), files.Encode())
}

// CopiedSource returns the files that the source copy was last made to hold.
func (d Node) CopiedSource() tree.Manifest { return ReadManifest(d.State("copy.manifest")) }

// NoteGenerated records the files of the source copy that the build's commands have written. They are nobody's edits.
func (d Node) NoteGenerated(files tree.Manifest) {
	if len(files) > 0 {
		_ = fsx.Update(d.State("generated.manifest"), files.Encode())
	}
}

// EditsByHand lists what has changed in a node's source copy, build tree and logs since its last step.
func (d Dir) EditsByHand(id string) []string {
	node := d.Node(id)
	idle := node.idleSince()
	var paths []string
	for _, entry := range node.stepEntries() {
		paths = append(paths, aside.Find(entry, idle.Precedes)...)
	}
	paths = append(node.withoutToolOutput(paths), node.SourceEdits()...)
	for _, step := range event.Steps() {
		if log := d.Log(id, step); fsx.Exists(node.State(idleMark)) && idle.Precedes(log) {
			paths = append(paths, log)
		}
	}
	return paths
}

// withoutToolOutput drops what comes of repeating a step by hand: the launcher's outputs, and the tools' own records.
func (d Node) withoutToolOutput(paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	outputs := map[string]bool{}
	for _, record := range launcher.ReadJournal(d.State("journal")) {
		for _, path := range record.Outputs {
			outputs[path] = true
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		return outputs[strings.TrimSuffix(path, ".d")] || strings.HasPrefix(filepath.Base(path), ".ninja_") ||
			strings.HasPrefix(path, d.Build()+"/.cache/clangd/")
	})
}

// SourceEdits lists what a person has changed in the source copy.
func (d Node) SourceEdits() []string {
	idle := d.idleSince()
	written := idle
	if mark := aside.ReadMark(d.State(sourceMark)); !mark.IsZero() {
		written = mark
	}
	candidates := aside.Find(d.Source(), written.Precedes)
	if len(candidates) == 0 {
		return nil
	}
	copied, generated := d.CopiedSource(), ReadManifest(d.State("generated.manifest"))
	return slices.DeleteFunc(candidates, func(path string) bool {
		name := strings.TrimPrefix(path, d.Source()+"/")
		if output, ok := generated.Find(name); ok && holds(path, output) {
			return true
		}
		original, isOriginal := copied.Find(name)
		if !isOriginal {
			return !idle.Precedes(path) && !idle.Precedes(path+"/index")
		}
		// Unobserved, a project that rewrites a file whenever it is built would leave the same copy again and again.
		return holds(path, original) || aside.HasCopy(filepath.Dir(string(d)), path)
	})
}

// holds reports whether a file or link has an entry's content.
func holds(path string, entry tree.Entry) bool {
	if target, err := os.Readlink(path); err == nil {
		return target == entry.Target
	}
	sum, err := digest.OfFile(path)
	return err == nil && sum == entry.Digest
}

// ReadManifest gives nil for a file that is missing or damaged.
func ReadManifest(path string) tree.Manifest {
	data, _ := os.ReadFile(path)
	manifest, _ := tree.Decode(data)
	return manifest
}

// idleSince falls back on the record of the tree, for a folder from before there were marks.
func (d Node) idleSince() aside.Mark { return aside.ReadMark(d.State(idleMark), d.State("tree")) }
