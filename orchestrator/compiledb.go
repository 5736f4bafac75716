package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
)

const (
	compileCommandsName   = "/compile_commands.json"
	compileCommandsRecord = "compile-commands"
)

// mergedCommands is the record of the build directory's compile_commands.json.
type mergedCommands struct {
	Inputs digest.Digest // of the names, sizes and times of the nodes' own files
	// Digest is that of what was written last. The file is still the Previous one if a kill came in between.
	Digest, Previous digest.Digest
	Origins          map[string]string // the user's source folders by node, for runs that do not hold that node
}

func (m mergedCommands) wrote(content digest.Digest) bool {
	return content == m.Digest || content == m.Previous
}

func (d BuildDir) removeCompileCommands() error {
	last, _ := fsx.ReadJSON[mergedCommands](d.state(compileCommandsRecord))
	path := string(d) + compileCommandsName
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		if content, err := digest.OfFile(path); err == nil && last.wrote(content) {
			return os.Remove(path)
		}
	}
	return nil
}

// mergeCompileCommands gives clangd one file for all build trees. After a run
// that has configured nothing, that costs one stat. It never fails a run.
func (r *run) mergeCompileCommands(ctx context.Context) {
	_, err := os.Lstat(string(r.dir) + compileCommandsName)
	if err != nil || slices.ContainsFunc(r.tasks, func(t *task) bool { return t.state != Current && t.state != Cached && t.state != Skipped }) {
		r.refreshCompileCommands(ctx)
	}
}

func (r *run) refreshCompileCommands(ctx context.Context) {
	if err := r.writeCompileCommands(ctx); err != nil {
		r.emit(Event{Kind: Warning, Text: "compile_commands.json is not merged: " + err.Error()})
	}
}

func (r *run) writeCompileCommands(ctx context.Context) error {
	// Where nodes share a source, the first to name a file wins: this run's, dependencies first.
	var ids, parts, stamps []string
	for _, t := range r.tasks {
		ids = append(ids, t.node.ID)
	}
	for _, id := range append(ids, slices.DeleteFunc(r.dir.Nodes(), func(id string) bool { return r.byID[id] != nil })...) {
		part := r.dir.Tree(id) + compileCommandsName
		if info, err := os.Stat(part); err == nil {
			parts, stamps = append(parts, id), append(stamps, fmt.Sprint(part, info.Size(), info.ModTime().UnixNano()))
		}
	}
	path, recordPath := string(r.dir)+compileCommandsName, r.dir.state(compileCommandsRecord)
	last, _ := fsx.ReadJSON[mergedCommands](recordPath)
	next := mergedCommands{Inputs: digest.OfStrings(stamps...), Origins: map[string]string{}}
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if len(parts) == 0 {
			return nil
		}
	} else if err != nil || !info.Mode().IsRegular() {
		return err
	} else if next.Previous, err = digest.OfFile(path); err != nil {
		return err
	} else if !last.wrote(next.Previous) || next.Previous == last.Digest && next.Inputs == last.Inputs {
		return nil
	}
	for _, id := range parts {
		if t := r.byID[id]; t == nil {
			next.Origins[id] = last.Origins[id]
		} else if t.sourceFiles != nil && !t.isPrebuilt() {
			opened, _ := r.sources.Open(ctx, t.node.Source)
			next.Origins[id] = cmp.Or(opened.Origin, last.Origins[id])
		}
	}
	data, err := json.MarshalIndent(r.mergeEntries(parts, next.Origins), "", " ")
	if next.Digest = digest.Of(data); err == nil {
		err = fsx.WriteJSON(recordPath, next)
	}
	if err != nil {
		return err
	}
	return fsx.Update(path, data)
}

func (r *run) mergeEntries(ids []string, origins map[string]string) []buildsys.CompileCommand {
	merged, owners := []buildsys.CompileCommand{}, map[string]string{}
	for _, id := range ids {
		entries, _ := fsx.ReadJSON[[]buildsys.CompileCommand](r.dir.Tree(id) + compileCommandsName) // a killed configure may have left half of one
		for _, entry := range entries {
			entry.NameUserFiles(r.dir.node(id).source(), origins[id])
			if owner, taken := owners[entry.File]; !taken || owner == id {
				merged, owners[entry.File] = append(merged, entry), id
			}
		}
	}
	return merged
}
