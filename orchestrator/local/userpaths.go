package local

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"unicode"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/toolchains/launcher/cmdline"
)

// userPaths names the user's own files where text names the private copy, or what a dependency has installed from its checkout.
func userPaths(b *builder, text []byte) []byte {
	if debugRoot := []byte(cmdline.DebugRoot + "/" + b.Node.Name + "/"); bytes.Contains(text, debugRoot) { // a sanitizer's report
		text = bytes.ReplaceAll(text, debugRoot, []byte(b.Dir+"/"))
	}
	before, rest, found := bytes.Cut(text, []byte(b.runner.Dir+"/"))
	if !found {
		return text
	}
	end := bytes.IndexAny(rest, ":(),;'\"\x1b =")
	if end < 0 {
		end = len(rest)
	}
	hasLine := end+1 < len(rest) && (rest[end] == ':' || rest[end] == '(') && unicode.IsDigit(rune(rest[end+1]))
	return slices.Concat(before, []byte(userPath(b, string(rest[:end]), hasLine)), userPaths(b, rest[end:]))
}

// userPath takes a path within the build directory. A stage's file stays as it is, unless a message points to a line of it.
func userPath(b *builder, name string, hasLine bool) string {
	id, inNode, _ := strings.Cut(name, "/")
	if id == b.Node.ID && b.source.Origin != "" && fsx.Within(inNode, "src") {
		return b.source.Origin + inNode[len("src"):]
	}
	if installed, inStage := strings.CutPrefix(inNode, "stage/"); inStage && hasLine {
		i := slices.IndexFunc(b.visible, func(dep *action.Action) bool { return dep.Node.ID == id })
		if i >= 0 && b.visible[i].InstalledFrom()[path.Clean(installed)] != "" {
			return b.visible[i].InstalledFrom()[path.Clean(installed)]
		}
	}
	return string(b.runner.Dir) + "/" + name
}
