package buildsys

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
)

// A CompileCommand is an entry of compile_commands.json.
type CompileCommand struct {
	Directory string   `json:"directory"`
	Command   string   `json:"command,omitempty"`
	Arguments []string `json:"arguments,omitempty"`
	File      string   `json:"file"`
	Output    string   `json:"output,omitempty"`
}

// NameUserFiles puts origin, if there is one, in the place of the private copy, which
// Meson names by relative paths. It drops the launcher, which clangd would take for the compiler.
func (c *CompileCommand) NameUserFiles(private, origin string) {
	relative, _ := filepath.Rel(c.Directory, private)
	rename := func(word string) string {
		for _, copied := range []string{private, relative} {
			flag, rest, found := strings.Cut(word+"/", copied+"/")
			if found && !strings.Contains(flag, "/") {
				return flag + filepath.Join(cmp.Or(origin, private), rest)
			}
		}
		return word
	}
	if words, err := shellquote.Split(c.Command); err == nil && len(words) > 0 {
		c.Command, c.Arguments = "", words
	}
	if len(c.Arguments) > 0 && filepath.Base(c.Arguments[0]) == cmdline.ProgramName {
		c.Arguments = c.Arguments[1:]
	}
	for i, word := range c.Arguments {
		c.Arguments[i] = rename(word)
	}
	if c.File = rename(c.File); !filepath.IsAbs(c.File) {
		c.File = filepath.Join(c.Directory, c.File)
	}
}

// rewriteCompileCommands points a tree's own compile_commands.json at the files that the user edits.
// It keeps the form "command", which CMake and Meson write and so a project's scripts expect.
func rewriteCompileCommands(p *Project) error {
	file := p.Build + "/compile_commands.json"
	entries, err := fsx.ReadJSON[[]CompileCommand](file)
	if errors.Is(err, os.ErrNotExist) || errors.As(err, new(*json.SyntaxError)) {
		return nil // a project with nothing to compile has none, and no build should fail for an editor's sake
	} else if err != nil {
		return err
	}
	for i := range entries {
		c := &entries[i]
		c.NameUserFiles(p.Dir+"/src", p.Origin)
		for j, word := range c.Arguments {
			if word == "" || strings.ContainsAny(word, " \t\n\"'\\$`&|;<>()*?#") {
				c.Arguments[j] = shellquote.Join(word)
			}
		}
		c.Command, c.Arguments = cmp.Or(strings.Join(c.Arguments, " "), c.Command), nil
	}
	data, _ := json.MarshalIndent(entries, "", "  ")
	return os.WriteFile(file, data, 0o644)
}
