// Package compiledb gives clangd one compile_commands.json for a build directory. A node's
// commands are kept in a portable form with its result, so they follow a stage that is restored.
package compiledb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/layout"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher/cmdline"
)

// The portable form has these in place of the build directory and of the source's folder.
const buildMark, sourceMark = "\x01", "\x02"

// treeCommands is the file in a node's state with the portable commands of its build tree.
const treeCommands = "compile-commands"

// Keep notes the commands of a tree that has just been configured. portable replaces the build directory by "\x01".
func Keep(dir layout.Node, p *buildsys.Project, portable func([]byte) []byte) error {
	entries, _ := fsx.ReadJSON[[]buildsys.CompileCommand](p.Build + "/compile_commands.json") // not every project has one
	if len(entries) == 0 {
		return os.RemoveAll(dir.State(treeCommands))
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
	return fsx.WriteJSON(dir.State(treeCommands), entries)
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
	if sum, err := digest.OfFile(dir.State(treeCommands)); err == nil {
		return sum
	}
	return digest.Digest{}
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
	described, err := json.Marshal(parts)
	if exists := file.Exists(); err != nil || exists && bytes.Equal(described, file.Parts) || !exists && len(parts) == 0 {
		return err
	}
	merged, owners := []buildsys.CompileCommand{}, map[string]string{}
	for _, part := range parts {
		for _, entry := range part.entries(d, from) {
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

func (p Part) entries(d layout.Dir, from cache.Cache) (entries []buildsys.CompileCommand) {
	node := d.Node(p.ID)
	for _, path := range []string{node.State(treeCommands), cachePath(from, p.Commands)} {
		if data, _ := os.ReadFile(path); digest.Of(data) == p.Commands && json.Unmarshal(data, &entries) == nil {
			break
		}
	}
	var pairs []string
	for name, id := range p.Variants {
		pairs = append(pairs, buildMark+"/"+name+"/", string(d.Node(id))+"/")
	}
	replacer := strings.NewReplacer(append(pairs, buildMark, string(d), sourceMark, cmp.Or(p.Origin, node.Source()))...)
	for i := range entries {
		rewrite(&entries[i], replacer.Replace)
	}
	return entries
}
