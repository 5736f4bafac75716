// Package compiledb gives clangd one compile_commands.json for a build directory. A node's
// commands are kept in a portable form with its result, so they follow a stage that is restored.
package compiledb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/layout"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher/cmdline"
)

// The portable form has these in place of the build directory and of the source's folder.
const buildMark, sourceMark = "\x01", "\x02"

// treeCommands is the file in a node's state with the portable commands of its build tree.
// treeDigest is a link that spells its digest, which an idle run reads with one call.
const treeCommands, treeDigest = "compile-commands", "compile-commands.digest"

// A portableTree is what clangd needs of a configured build tree.
type portableTree struct {
	Entries []buildsys.CompileCommand
	Headers map[string][]byte // that configure wrote, by path in the build tree
}

// Keep notes the commands of a tree in which configure has just written some files. portable replaces the build directory by "\x01".
func Keep(dir layout.Node, p *buildsys.Project, written []tree.Entry, portable func([]byte) []byte) error {
	entries, _ := fsx.ReadJSON[[]buildsys.CompileCommand](p.Build + "/compile_commands.json") // not every project has one
	if len(entries) == 0 {
		return os.RemoveAll(dir.State(treeDigest))
	}
	source := cmp.Or(p.Origin, dir.Source()) + "/"
	buildDir := filepath.Dir(string(dir)) + "/"
	for i := range entries {
		entries[i].NameUserFiles(dir.Source(), p.Origin)
		addHIPFlags(&entries[i], p.Toolchain)
		rewrite(&entries[i], func(word string) string {
			if p.Origin == "" || !strings.Contains(word+"/", buildDir) || strings.HasPrefix(source, buildDir) { // either may lie in the other
				word = strings.TrimSuffix(strings.ReplaceAll(word+"/", source, sourceMark+"/"), "/")
			}
			return string(portable([]byte(word)))
		})
	}
	headers := map[string][]byte{}
	for _, file := range written {
		if name, inTree := strings.CutPrefix(file.Path, p.Build+"/"); inTree && isHeader(file) && !strings.Contains(name, "CMakeFiles/") {
			data, _ := os.ReadFile(file.Path)
			headers[name] = portable(data)
		}
	}
	data, err := json.Marshal(portableTree{entries, headers})
	return errors.Join(err, fsx.WriteFile(dir.State(treeCommands), data), fsx.Symlink(digest.Of(data).String(), dir.State(treeDigest)))
}

func isHeader(file tree.Entry) bool {
	return file.Kind.HasContent() && slices.Contains([]string{".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def"}, filepath.Ext(file.Path))
}

// addHIPFlags adds what hipcc or the launcher would tell clang, and clangd cannot know.
func addHIPFlags(c *buildsys.CompileCommand, t *toolchains.Toolchain) {
	if t.Kind != toolchains.HIP || len(c.Arguments) == 0 || c.Arguments[0] != t.Cxx.Path && c.Arguments[0] != t.GPU.Path {
		return
	}
	flags := slices.DeleteFunc(slices.Clone(t.GPU.HIPFlags), func(flag string) bool { return slices.Contains(c.Arguments, flag) })
	isCxx := slices.Contains([]string{".cpp", ".cxx", ".cc", ".cu"}, filepath.Ext(c.File))
	if t.Cxx.Family == cmdline.HIPCC && isCxx && !slices.ContainsFunc(c.Arguments, func(arg string) bool { return strings.HasPrefix(arg, "-x") }) {
		flags = append(flags, "-x", "hip")
	}
	c.Arguments = slices.Insert(c.Arguments, 1, flags...)
}

func rewrite(c *buildsys.CompileCommand, change func(string) string) {
	c.Directory, c.File, c.Output, c.Arguments = change(c.Directory), change(c.File), change(c.Output), cmdline.Mapped(c.Arguments, change)
}

// OfTree identifies the commands of a node's build tree. It is zero for none.
func OfTree(dir layout.Node) digest.Digest {
	name, _ := os.Readlink(dir.State(treeDigest))
	sum, _ := digest.Parse(name)
	return sum
}

// Share puts the commands of a node's build tree into a cache. Without them, a restored node only has no entries.
func Share(dir layout.Node, to cache.Cache) {
	if data, err := os.ReadFile(dir.State(treeCommands)); err == nil {
		_ = fsx.Update(cachePath(to, digest.Of(data)), data)
	}
}

func cachePath(c cache.Cache, commands digest.Digest) string {
	return c.Path(cache.Compiles, "commands", commands.String())
}

// A Part is one node's share of the merged file.
type Part struct {
	ID       string
	Commands digest.Digest
	Origin   string            `json:",omitempty"` // the user's folder; empty for the private copy
	Variants map[string]string `json:",omitempty"` // IDs by recipe, in a matrix
	InTree   bool              // the build tree has these very commands
}

// Merge makes the merged file hold some parts, and those of the other nodes that it had. Of nodes that share a source, the first to name a file wins.
func Merge(d layout.Dir, parts []Part, from cache.Cache) error {
	file, ids := d.CompileCommands(), map[string]bool{}
	for _, part := range parts {
		ids[part.ID] = true
	}
	var earlier []Part
	_ = json.Unmarshal(file.Parts, &earlier)
	for _, part := range earlier {
		if !ids[part.ID] && fsx.Exists(d.Node(part.ID).State("")) {
			parts = append(parts, part)
		}
	}
	parts = slices.DeleteFunc(parts, func(part Part) bool { return part.Commands.IsZero() })
	for i, part := range parts {
		parts[i].InTree = OfTree(d.Node(part.ID)) == part.Commands
	}
	described, err := json.Marshal(parts)
	if exists := file.Exists(); err != nil || exists && bytes.Equal(described, file.Parts) || !exists && len(parts) == 0 {
		return err
	}
	merged, owners := []buildsys.CompileCommand{}, map[string]string{}
	for _, part := range parts {
		entries, err := part.entries(d, from)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if owner, taken := owners[entry.File]; !taken || owner == part.ID {
				merged, owners[entry.File] = append(merged, entry), part.ID
			}
		}
	}
	data, err := json.MarshalIndent(merged, "", " ")
	if err != nil {
		return err
	}
	return file.Replace(data, described)
}

// entries returns a part's commands. If its build tree is missing or configured otherwise, they name a folder that stands in for that.
func (p Part) entries(d layout.Dir, from cache.Cache) ([]buildsys.CompileCommand, error) {
	node := d.Node(p.ID)
	file, folder := node.State(treeCommands), node.Build()
	if !p.InTree {
		file, folder = cachePath(from, p.Commands), node.State("for-clangd")
	}
	var stored portableTree
	if data, _ := os.ReadFile(file); digest.Of(data) != p.Commands || json.Unmarshal(data, &stored) != nil {
		return nil, nil //nolint:nilerr // the stage is from a remote cache, or they were pruned
	}
	var pairs []string
	for name, id := range p.Variants {
		pairs = append(pairs, buildMark+"/"+name+"/", string(d.Node(id))+"/")
	}
	replacer := strings.NewReplacer(append(pairs, buildMark, string(d), sourceMark, cmp.Or(p.Origin, node.Source()))...)
	locate := func(text string) string { return strings.ReplaceAll(replacer.Replace(text), node.Build(), folder) }
	for i := range stored.Entries {
		rewrite(&stored.Entries[i], locate)
	}
	if p.InTree {
		return stored.Entries, nil
	}
	err := fsx.EmptyDir(folder)
	for _, entry := range stored.Entries {
		if fsx.Within(filepath.Clean(entry.Directory), folder) {
			err = errors.Join(err, os.MkdirAll(entry.Directory, 0o777))
		}
	}
	for name, text := range stored.Headers {
		if filepath.IsLocal(name) {
			err = errors.Join(err, fsx.WriteFile(folder+"/"+name, []byte(locate(string(text)))))
		}
	}
	return stored.Entries, err
}
