// Package debugger tells gdb where the files are that debug information names.
package debugger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/layout"
	"rockbuild/recipes/source"
	"rockbuild/toolchains/launcher/cmdline"
)

// Prepare fills the folder dir with gdbinit, and with a script that reads it for each debugger on PATH.
func Prepare(ctx context.Context, dir string, buildDir layout.Dir, actions []*action.Action, sources action.Sources) error {
	var rules script
	for _, a := range actions {
		var opened source.Tree
		if !a.IsPrebuilt() {
			opened, _ = sources.Open(ctx, a.Node.Source) // with a stage from a remote cache, it may never have been downloaded
		}
		rules.addNode(a, opened)
	}
	rules.substitute(cmdline.DebugRoot, string(buildDir))
	err := fsx.Update(dir+"/gdbinit", rules.Bytes())
	for _, name := range []string{"gdb", "rocgdb", "cuda-gdb"} {
		if program := lookPast(name); program == "" {
			err = errors.Join(err, os.RemoveAll(dir+"/"+name))
		} else {
			err = errors.Join(err, fsx.WriteScript(dir+"/"+name, "exec "+shellquote.Join(program, "-ix", dir+"/gdbinit")+` "$@"`))
		}
	}
	return err
}

// lookPast finds a program on PATH, past the scripts of an earlier `rockbuild env`.
func lookPast(name string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if program, err := exec.LookPath(dir + "/" + name); err == nil && filepath.IsAbs(dir) && filepath.Base(filepath.Dir(dir)) != fsx.OwnerMark {
			return program
		}
	}
	return ""
}

// A script is gdb commands. Of its substitutions, the first that fits a path counts.
type script struct{ bytes.Buffer }

func (s *script) substitute(from, to string) {
	if escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace; !strings.ContainsAny(from+to, "\n\r") {
		fmt.Fprintf(s, "set substitute-path \"%s\" \"%s\"\n", escape(from), escape(to))
	}
}

func (s *script) addNode(a *action.Action, opened source.Tree) {
	folder := cmdline.DebugRoot + "/" + a.Node.Name
	originals := a.InstalledFrom()
	for _, name := range slices.Sorted(maps.Keys(originals)) {
		s.substitute(folder+"/stage/"+name, originals[name])
	}
	// Files in the build tree are named relative to the folder that the compiler ran in.
	tree := "./" + a.Node.Name + "/build"
	if opened.Root == "" {
		s.substitute(folder+"/src", folder+"/src") // the private copy may be of another release
		return
	}
	for _, entry := range opened.Files {
		if file := opened.Path(entry); entry.Kind.HasContent() && file != opened.Root+"/"+entry.Path { // it is patched
			s.substitute(folder+"/src/"+entry.Path, file)
		}
	}
	s.substitute(folder+"/src", opened.Root)
	if copied, inPlace := buildsys.BuiltInPlace(a.Node, opened.Subdir); inPlace && len(a.Node.Source.Patches) == 0 {
		s.substitute(tree, filepath.Join(opened.Root, copied))
		s.substitute(folder+"/build", filepath.Join(opened.Root, copied))
	} else {
		s.substitute(tree, a.Dir.Build())
	}
}
