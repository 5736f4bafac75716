package source

import (
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

func TestEveryEditChangesTheKey(t *testing.T) {
	s, src := newStore(t), recipes.Source{Path: write(t.TempDir(), files{"a.hip": "1", "d/b": "b", "l": "-> a.hip"})}
	time.Sleep(30 * time.Millisecond) // so that digests are remembered
	seen := map[string]string{}
	for _, edit := range []string{
		"true", "cp -p a.hip ../t; printf 2 >a.hip; touch -r ../t a.hip", "chmod +x a.hip", "mv d/b d/c", "touch new", "rm d/c", "ln -sf new l",
	} {
		shell(t, src.Path, edit)
		key := inputs(t, s, src)["source"]
		if earlier, ok := seen[key]; ok {
			t.Errorf("%q gives the key of %q", edit, earlier)
		}
		seen[key] = edit
	}
}

func TestWhatIsNotSourceKeepsTheKey(t *testing.T) {
	emptyHome(t)
	want := files{".gitignore": "*.o\n", "a.c": "a", "CMakeCache.txt": "", "m4/": ""}
	s, src := newStore(t), recipes.Source{Path: write(t.TempDir(), want)}
	before := inputs(t, s, src)
	write(src.Path, files{"compile_commands.json": "-> build/compile_commands.json"})
	if got := inputs(t, s, src); !maps.Equal(got, before) {
		t.Error("a link into a future build directory changed the key")
	}
	shell(t, src.Path, commitAll+"; touch a.c")
	write(src.Path, files{
		"a.o": "", "x/y/b.o": "", "x-z/b.o": "", "recipes.local.toml": "", "out/deep/b/CMakeCache.txt": "",
		"build/" + fsx.OwnerMark: "", "build/compile_commands.json": "[]", "links/b": "-> " + write(t.TempDir(), files{fsx.OwnerMark: ""}),
	})
	if got := inputs(t, s, src); !maps.Equal(got, before) {
		t.Error("the key changed")
	}
	opened := wantFiles(t, s, src, want)
	if opened.Files.Digest().String() != before["source"] || opened.Origin != src.Path {
		t.Error("Open and Identify disagree")
	}
}

func TestForget(t *testing.T) {
	s, src := newStore(t), recipes.Source{Path: write(t.TempDir(), files{"a": "1"})}
	id := must(s.Identify(t.Context(), src))
	write(src.Path, files{"a": "2"})
	if must(s.Open(t.Context(), src)).Files.Digest() != id.Files.Digest() {
		t.Error("Open scanned again")
	}
	s.Forget(src)
	if got := wantFiles(t, s, src, files{"a": "2"}).Inputs; maps.Equal(got, id.Inputs) || !maps.Equal(got, inputs(t, s, src)) {
		t.Error("the tree's inputs are not those of its files")
	}
}

func TestLinks(t *testing.T) {
	emptyHome(t)
	dir := t.TempDir()
	write(dir, files{
		"p/a": "a", "p/.gitignore": "ignored\n", "p/ignored": "i", "outside/f": "f", "outside/d/g": "g",
		"p/in": "-> a", "p/d/self": "-> ..", "p/later": "-> generated", "p/absolute": "-> " + dir + "/p/a", "p/around": "-> ../p/a",
		"p/file": "-> ../outside/f", "p/chain": "-> file", "p/folder": "-> " + dir + "/outside/d", "p/hidden": "-> ignored",
		"p/broken": "-> ../missing", "p/loop": "-> loop",
		"outside/d/back": "-> ../../p", "outside/d/f": "-> ../f", "outside/d/h": "-> g", "alias": "-> p",
	})
	shell(t, dir+"/p", "git init -q")
	s, src := newStore(t), recipes.Source{Path: dir + "/alias"}
	wantFiles(t, s, src, files{
		"a": "a", ".gitignore": "ignored\n", "in": "-> a", "d/self": "-> ..", "later": "-> generated", "absolute": "-> a", "around": "-> a",
		"file": "f", "chain": "f", "hidden": "i", "folder/g": "g", "folder/h": "-> g", "folder/f": "f", "folder/back": "-> ..",
	})
	before := inputs(t, s, src)
	if write(dir, files{"outside/d/g": "edited"}); maps.Equal(before, inputs(t, s, src)) {
		t.Error("an edit behind a link kept the key")
	}
	write(dir, files{"p/up": "-> .."})
	wantError(t, openError(t, nextRun(s), src), "p/up: this link leads to", "Remove the link")
}

func TestOverriddenFolder(t *testing.T) {
	want := files{"projects/lib/a": "a", "projects/lib/s": "-> ../../shared/s", "shared/s": "s"}
	repo := write(write(t.TempDir(), want), files{"projects/other/b": "b", "projects/fork/a": "fork"})
	s, src := newStore(t), recipes.Source{Owner: "lib", Path: repo, Overridden: true, Subdir: "projects/lib", Folders: []string{"shared", "absent"}}
	wantFiles(t, s, src, want)
	fromRoot := inputs(t, s, src)

	src.Path = repo + "/projects/lib"
	if opened := wantFiles(t, s, src, want); opened.Origin != repo || opened.Subdir != src.Subdir || !maps.Equal(fromRoot, inputs(t, s, src)) {
		t.Error(opened.Origin, opened.Subdir, inputs(t, s, src))
	}
	src.Path = repo + "/projects/fork"
	wantFiles(t, s, src, files{"projects/fork/a": "fork", "shared/s": "s"})
	src.Path = write(t.TempDir()+"/a/b", files{"a": "alone"})
	if opened := wantFiles(t, s, src, files{"a": "alone"}); opened.Origin != src.Path || opened.Subdir != "" {
		t.Error(opened.Origin, opened.Subdir)
	}

	src.Path, src.Overridden = repo, false
	wantError(t, openError(t, s, src), `no folder "absent"`)
	src.Folders = []string{"projects"}
	wantFiles(t, s, src, files{"projects/lib/a": "a", "projects/lib/s": "s", "projects/other/b": "b", "projects/fork/a": "fork"})
	src.Path += "/typo"
	wantError(t, openError(t, s, src), "the source of lib does not exist")
}

func BenchmarkIdentifyUnchanged(b *testing.B) {
	for _, size := range [][3]int{{40, 1, 100}, {1, 10_000, 20}} {
		folders, subfolders, count := size[0], size[1], size[2]
		b.Run(fmt.Sprint(folders*subfolders*count, " files"), func(b *testing.B) {
			s, repo := newStore(b), write(b.TempDir(), files{".gitignore": "*.o\n/build\n*.py[cod]\n", "0/a.o": ""})
			for i := range folders * subfolders {
				dir := fmt.Sprintf("%s/%d/include/%d", repo, i%folders, i)
				check(os.MkdirAll(dir, 0o777))
				for j := range count {
					check(os.WriteFile(fmt.Sprintf("%s/header%d.h", dir, j), nil, 0o644))
				}
			}
			shell(b, repo, "git init -q; git add -A; sleep 0.1")
			identify := func() {
				run := nextRun(s)
				for i := range folders {
					must(run.Identify(b.Context(), recipes.Source{Path: fmt.Sprint(repo, "/", i)}))
				}
			}
			for identify(); b.Loop(); {
				identify()
			}
		})
	}
}
