package layout

import (
	"cmp"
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

func removeCompileCommands(d Dir) error {
	last, _ := fsx.ReadJSON[mergedCommands](d.State(compileCommandsRecord))
	path := string(d) + compileCommandsName
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		if content, err := digest.OfFile(path); err == nil && last.wrote(content) {
			return os.Remove(path)
		}
	}
	return nil
}

// HasCompileCommands reports whether the merged file exists.
func HasCompileCommands(d Dir) bool {
	_, err := os.Lstat(string(d) + compileCommandsName)
	return err == nil
}

// MergeCompileCommands gives clangd one file for all build trees. Where nodes share a source, the first in ids
// to name a file wins. originOf gives the user's folder for each of those, or nothing if it is not known.
func MergeCompileCommands(d Dir, ids []string, originOf func(id string) string) error {
	var parts, stamps []string
	for _, id := range append(slices.Clip(ids), slices.DeleteFunc(d.Nodes(), func(id string) bool { return slices.Contains(ids, id) })...) {
		part := d.Tree(id) + compileCommandsName
		if info, err := os.Stat(part); err == nil {
			parts, stamps = append(parts, id), append(stamps, fmt.Sprint(part, info.Size(), info.ModTime().UnixNano()))
		}
	}
	path, recordPath := string(d)+compileCommandsName, d.State(compileCommandsRecord)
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
		next.Origins[id] = cmp.Or(originOf(id), last.Origins[id])
	}
	data, err := json.MarshalIndent(mergeEntries(d, parts, next.Origins), "", " ")
	if next.Digest = digest.Of(data); err == nil {
		err = fsx.WriteJSON(recordPath, next)
	}
	if err != nil {
		return err
	}
	return fsx.Update(path, data)
}

func mergeEntries(d Dir, ids []string, origins map[string]string) []buildsys.CompileCommand {
	merged, owners := []buildsys.CompileCommand{}, map[string]string{}
	for _, id := range ids {
		entries, _ := fsx.ReadJSON[[]buildsys.CompileCommand](d.Tree(id) + compileCommandsName) // a killed configure may have left half of one
		for _, entry := range entries {
			entry.NameUserFiles(d.Node(id).Source(), origins[id])
			if owner, taken := owners[entry.File]; !taken || owner == id {
				merged, owners[entry.File] = append(merged, entry), id
			}
		}
	}
	return merged
}
