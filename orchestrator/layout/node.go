package layout

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
	"rockbuild/toolchains"
)

// A Node is one node's folder in the build directory.
type Node string

// Source is the private copy of the node's source.
func (d Node) Source() string { return string(d) + "/src" }

// Build is its build tree.
func (d Node) Build() string { return string(d) + "/build" }

// Stage is what it installed.
func (d Node) Stage() string { return string(d) + "/stage" }

// Dist is its stage with those of its runtime dependencies.
func (d Node) Dist() string { return string(d) + "/dist" }

// Temp is its steps' HOME and TMPDIR.
func (d Node) Temp() string { return string(d) + "/tmp" }

// TestOutput gets what tests leave behind.
func (d Node) TestOutput() string { return string(d) + "/test-output" }

// Install is the DESTDIR of its install step.
func (d Node) Install() string { return d.State("install") }

// State is the path of one of rockbuild's own records.
func (d Node) State(name string) string { return string(d) + "/" + fsx.OwnerMark + "/" + name }

// Script repeats a step that has failed.
func (d Node) Script(step event.Step) string { return string(d) + "/" + string(step) + ".sh" }

// StageFolder is Stage with its records.
func (d Node) StageFolder() Output { return Output{d, "stage"} }

// DistFolder is Dist with its records.
func (d Node) DistFolder() Output { return Output{d, "dist"} }

// nodeMark tells a node's folder from another build directory inside this one.
const nodeMark = "node"

// Claim makes the folder, unless it holds somebody else's files.
func (d Node) Claim() error {
	if fsx.Exists(d.State(nodeMark)) {
		return nil
	}
	if fsx.Exists(d.State("lock")) {
		return fmt.Errorf("%s is another build directory. Move it, or choose another with -B", d)
	}
	if err := Claim(string(d)); err != nil {
		return err
	}
	return os.WriteFile(d.State(nodeMark), nil, 0o644)
}

// stepEntries lists the paths in a node's folder that its steps may overwrite, but for the source copy.
func (d Node) stepEntries() []string {
	paths := []string{d.Build(), d.Temp(), d.TestOutput()}
	for _, step := range event.Steps() {
		paths = append(paths, d.Script(step))
	}
	for _, name := range toolchains.GeneratedNames() {
		paths = append(paths, string(d)+"/"+name)
	}
	return paths
}

// ownEntries lists all that rockbuild makes in a node's folder, but for its state.
func (d Node) ownEntries() []string {
	return append(d.stepEntries(), d.Source(), d.Stage(), d.Dist())
}

// strangers lists what lies in a node's folder beside rockbuild's own entries.
func (d Node) strangers() (paths []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if path := string(d) + "/" + entry.Name(); entry.Name() != fsx.OwnerMark && !slices.Contains(d.ownEntries(), path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// DistRecord returns the closure that a dist was merged from, and the digest of the result.
func (d Node) DistRecord() (closure, merged string) {
	record, _ := os.ReadFile(d.State("dist"))
	closure, merged, _ = strings.Cut(string(record), " ")
	return closure, merged
}

// CheckSource refuses a source that lies where this node's steps write. That of another node may be in its stage or dist.
func (d Node) CheckSource(path, owner string, isOwn bool) error {
	for _, entry := range append(d.ownEntries(), filepath.Clean(d.State(""))) {
		if fsx.Within(path, entry) && (isOwn || entry != d.Stage() && entry != d.Dist()) {
			return fmt.Errorf("the source of %s is in %s, which rockbuild overwrites as it builds. Copy it out of there, and name the copy", owner, entry)
		}
	}
	return nil
}
