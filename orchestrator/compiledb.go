package orchestrator

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

const compileCommandsName = "/compile_commands.json"

// mergedCommands is the record of the build directory's compile_commands.json.
type mergedCommands struct {
	Inputs digest.Digest // of the names, sizes and times of the nodes' own files
	// Digest is that of what was written last. The file is still the Previous one if a kill came in between.
	Digest, Previous digest.Digest
}

// mergeCompileCommands gives clangd one file for all build trees. After a run
// that has configured nothing, that costs one stat. It never fails a run.
func (r *run) mergeCompileCommands() {
	_, err := os.Lstat(string(r.dir) + compileCommandsName)
	if err != nil || slices.ContainsFunc(r.tasks, func(t *task) bool { return t.state != Current && t.state != Cached && t.state != Skipped }) {
		r.refreshCompileCommands()
	}
}

func (r *run) refreshCompileCommands() {
	if err := r.writeCompileCommands(); err != nil {
		r.emit(Event{Kind: Warning, Text: "compile_commands.json is not merged: " + err.Error()})
	}
}

func (r *run) writeCompileCommands() error {
	// Where nodes share a source, the first to name a file wins: this run's, dependencies first.
	var ids, parts, stamps []string
	for _, t := range r.tasks {
		ids = append(ids, t.node.ID)
	}
	for _, id := range append(ids, slices.DeleteFunc(r.dir.Nodes(), func(id string) bool { return r.byID[id] != nil })...) {
		part := r.dir.Tree(id) + compileCommandsName
		if info, err := os.Stat(part); err == nil {
			parts, stamps = append(parts, part), append(stamps, fmt.Sprint(part, info.Size(), info.ModTime().UnixNano()))
		}
	}
	path, recordPath := string(r.dir)+compileCommandsName, r.dir.state("compile-commands")
	last, _ := fsx.ReadJSON[mergedCommands](recordPath)
	next := mergedCommands{Inputs: digest.OfStrings(stamps...)}
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if len(parts) == 0 {
			return nil
		}
	} else if err != nil || !info.Mode().IsRegular() {
		return err
	} else if next.Previous, err = digest.OfFile(path); err != nil {
		return err
	} else if theirs := next.Previous != last.Digest && next.Previous != last.Previous; theirs || next.Previous == last.Digest && next.Inputs == last.Inputs {
		return nil
	}
	data, err := json.MarshalIndent(mergeEntries(parts), "", " ")
	if next.Digest = digest.Of(data); err == nil {
		err = fsx.WriteJSON(recordPath, next)
	}
	if err != nil {
		return err
	}
	return fsx.Update(path, data)
}

func mergeEntries(parts []string) []json.RawMessage {
	merged, owners := []json.RawMessage{}, map[string]string{}
	for _, part := range parts {
		entries, _ := fsx.ReadJSON[[]json.RawMessage](part) // a killed configure may have left half of one
		for _, raw := range entries {
			var entry struct{ Directory, File string }
			if json.Unmarshal(raw, &entry) != nil {
				continue
			}
			if !filepath.IsAbs(entry.File) {
				entry.File = filepath.Join(entry.Directory, entry.File)
			}
			if owner, taken := owners[entry.File]; !taken || owner == part {
				merged, owners[entry.File] = append(merged, raw), part
			}
		}
	}
	return merged
}
