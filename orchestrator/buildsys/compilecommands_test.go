package buildsys

import (
	"errors"
	"slices"
	"testing"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
)

func TestCompileCommandsNameUserFiles(t *testing.T) {
	p := &Project{Dir: "/b/n", Build: t.TempDir(), Origin: `/home/it's "mine"`}
	file := p.Build + "/compile_commands.json"
	err := errors.Join(fsx.WriteJSON(file, []CompileCommand{
		{Directory: "/b/n/build", File: "../src/a.c", Command: `rockbuild-launch cc -I../src -I../src/include -I/b/n/srcs -I../../other/src '-DA="b c"' -c ../src/a.c`},
		{Directory: "/b/n/build", File: "/b/n/src/a.c", Command: `cc -I/b/n/src -I/b/n/src/include -I/b/n/srcs -I../../other/src -DA="\"b c\"" -c /b/n/src/a.c`},
	}), rewriteCompileCommands(p))
	entries, readErr := fsx.ReadJSON[[]CompileCommand](file)
	if err = errors.Join(err, readErr); err != nil || len(entries) != 2 {
		t.Fatal(entries, err)
	}
	want := []string{"cc", "-I" + p.Origin, "-I" + p.Origin + "/include", "-I/b/n/srcs", "-I../../other/src", `-DA="b c"`, "-c", p.Origin + "/a.c"}
	for _, c := range entries {
		own, _ := shellquote.Split(c.Command)
		if c.NameUserFiles("/b/n/src", p.Origin); !slices.Equal(own, want) || !slices.Equal(c.Arguments, want) || c.File != p.Origin+"/a.c" {
			t.Errorf("%s has %q in the tree, and %q when merged", c.File, own, c.Arguments)
		}
	}
}
