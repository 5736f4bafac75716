package orchestrator

// Errors and debuggers send people into a node's folder, and they edit what they find.
// Before rockbuild overwrites or removes anything there, it keeps a copy of what it did not write.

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
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher"
)

// The marks in a node's state. See aside.Mark.
const (
	idleMark = "idle" // when rockbuild last worked in the node's folder
	// sourceMark is when the source copy was last made or configured. A build takes hours, and seldom changes a
	// file of its source. So such a change is taken for a person's even if it came while the build ran.
	sourceMark = "source-written"
)

// stepEntries lists the paths in a node's folder that its steps may overwrite, but for the source copy.
func (d nodeDir) stepEntries() []string {
	paths := []string{d.build(), d.temp(), d.testOutput()}
	for _, step := range Steps() {
		paths = append(paths, d.script(step))
	}
	for _, name := range toolchains.GeneratedNames() {
		paths = append(paths, string(d)+"/"+name)
	}
	return paths
}

// ownEntries lists all that rockbuild makes in a node's folder, but for its state.
func (d nodeDir) ownEntries() []string {
	return append(d.stepEntries(), d.source(), d.stage(), d.dist())
}

// save keeps a copy of some paths, if there are any, and gives tell the sentence that says where.
func (d BuildDir) save(paths []string, tell func(message string)) error {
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
	tell(fmt.Sprintf("found changes to %s that rockbuild did not make. A copy is kept in %s", summarize(names), to))
	return nil
}

func (r *run) save(t *task, paths []string) error {
	return r.dir.save(paths, func(message string) { r.warn(t, "%s", message) })
}

// occupy makes a task's folder ready for steps. Whatever changes there until release is called counts as theirs.
func (r *run) occupy(t *task) (release func(), _ error) {
	if err := t.dir.claim(); err != nil {
		return nil, err
	}
	if err := r.dir.claimLogs(); err != nil {
		return nil, err
	}
	if err := r.save(t, r.dir.editsByHand(t.node.ID)); err != nil {
		return nil, err
	}
	release = aside.HoldMark(t.dir.state(idleMark))
	_ = aside.SetMark(t.dir.state(sourceMark))
	for _, step := range Steps() {
		_ = os.Remove(t.dir.script(step)) // it belongs to an earlier failure
	}
	return release, nil
}

// editsByHand lists what has changed in a node's source copy, build tree and logs since its last step.
func (d BuildDir) editsByHand(id string) []string {
	node := d.node(id)
	// A folder from before there were marks has the record of its tree, which was saved after each step.
	idle := aside.ReadMark(node.state(idleMark), node.state("tree"))
	var paths []string
	for _, entry := range node.stepEntries() {
		paths = append(paths, aside.Find(entry, idle.Precedes)...)
	}
	paths = append(node.withoutToolOutput(paths), node.sourceEdits(idle)...)
	for _, step := range Steps() {
		if log := d.Log(id, step); fsx.Exists(node.state(idleMark)) && idle.Precedes(log) {
			paths = append(paths, log)
		}
	}
	return paths
}

// withoutToolOutput drops what comes of repeating a step by hand: the launcher's outputs, and the tools' own records.
func (d nodeDir) withoutToolOutput(paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	outputs := set{}
	_ = launcher.ReadJournal(d.state("journal"), func(record launcher.Record) { outputs.add(record.Outputs...) })
	return slices.DeleteFunc(paths, func(path string) bool {
		return outputs[strings.TrimSuffix(path, ".d")] || strings.HasPrefix(filepath.Base(path), ".ninja_") ||
			strings.HasPrefix(path, d.build()+"/.cache/clangd/")
	})
}

func (d nodeDir) sourceEdits(idle aside.Mark) []string {
	written := idle
	if mark := aside.ReadMark(d.state(sourceMark)); !mark.IsZero() {
		written = mark
	}
	candidates := aside.Find(d.source(), written.Precedes)
	if len(candidates) == 0 {
		return nil
	}
	copied := readManifest(d.state("copy.manifest"))
	return slices.DeleteFunc(candidates, func(path string) bool {
		original, isOriginal := copied.Find(strings.TrimPrefix(path, d.source()+"/"))
		if !isOriginal {
			return !idle.Precedes(path) && !idle.Precedes(path+"/index")
		}
		// A project that rewrites a file whenever it is built would leave the same copy again and again.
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

func readManifest(path string) tree.Manifest {
	data, _ := os.ReadFile(path)
	manifest, _ := tree.Decode(data)
	return manifest
}

// An outputFolder is a node's stage or dist, of which rockbuild knows every file.
type outputFolder struct {
	node nodeDir
	name string
}

func (f outputFolder) path() string     { return string(f.node) + "/" + f.name }
func (f outputFolder) manifest() string { return f.node.state(f.name + ".manifest") }

// next holds the manifest of a write that has begun, so that a kill leaves no file unaccounted for.
func (f outputFolder) next() string { return f.node.state(f.name + ".next") }

// scan returns what the folder holds, or nil if there is none.
func (f outputFolder) scan() (tree.Manifest, error) { return scanOwn(f.node, f.path(), f.name+".memo") }

// editsByHand lists what rockbuild did not put in the folder, which holds have, and what want would not bring back.
func (f outputFolder) editsByHand(have, want tree.Manifest) []string {
	if info, err := os.Lstat(f.path()); err == nil && !info.IsDir() {
		return []string{f.path()}
	}
	if _, merged := f.node.distRecord(); have == nil || f.name == "dist" && have.Digest().String() == merged {
		return nil
	}
	return aside.Unknown(f.path(), have, want, readManifest(f.manifest()), readManifest(f.next()))
}

// rewrite calls write, which makes the folder hold want.
func (f outputFolder) rewrite(want tree.Manifest, write func() error) error {
	if err := fsx.WriteFile(f.next(), want.Encode()); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return os.Rename(f.next(), f.manifest())
}

// checkSourcePlace refuses a source that the run itself would overwrite.
func (r *run) checkSourcePlace(t *task) error {
	if t.node.Source.Path == "" {
		return nil
	}
	path := realPath(t.node.Source.Path)
	inside, ok := strings.CutPrefix(path, string(r.dir)+"/")
	id, _, _ := strings.Cut(inside, "/")
	owner := r.byID[id]
	if !ok || owner == nil {
		return nil
	}
	for _, entry := range append(owner.dir.ownEntries(), filepath.Clean(owner.dir.state(""))) {
		isOthersOutput := owner != t && (entry == owner.dir.stage() || entry == owner.dir.dist())
		if fsx.Within(path, entry) && !isOthersOutput {
			return fmt.Errorf("the source of %s is in %s, which rockbuild overwrites as it builds. Copy it out of there, and name the copy",
				t.node.Source.Owner, entry)
		}
	}
	return nil
}
