package source

import (
	"fmt"
	"maps"
	"testing"

	"rockbuild/recipes"
)

func change(name, from, to string) recipes.Patch {
	return recipes.Patch{Name: to + ".patch", Text: fmt.Appendf(nil, "--- a/%s\t2020-01-01\n+++ b/%[1]s\t2020-01-01\n@@ -1 +1 @@\n-%s\n+%s\n", name, from, to)}
}

func TestGitPatchOfEveryKind(t *testing.T) {
	emptyHome(t)
	before := files{"edit é": "1\n", "a b": "1\n", "d/gone": "gone\n", "d/stays": "s", "old": "moved\n", "mode x": "m", "same": "same", "link": "-> same"}
	dir := write(t.TempDir(), before)
	diff := shell(t, dir, `git init -q; git add -A; git commit -qm c
		echo 2 >"edit é"; echo 2 >"a b"; rm d/gone; mkdir n; mv old n/new; echo '#!' >n/run; chmod +x n/run; ln -sf "a b" link
		git add -A; git diff --cached -M; rm -rf .git`)
	patches := []recipes.Patch{{Name: "all.patch", Text: []byte(diff + "\n")}}
	archive, folder := archiveSource(t, tarball(before)), recipes.Source{Path: write(t.TempDir(), before), Patches: patches}
	archive.Patches = patches
	wantFiles(t, newStore(t), archive, read(t, dir))
	wantFiles(t, newStore(t), folder, read(t, dir))
	if got := read(t, folder.Path); !maps.Equal(got, before) {
		t.Errorf("the user's folder became %q", got)
	}
}

func TestSeriesIsAllOrNothing(t *testing.T) {
	s, src := newStore(t), archiveSource(t, tarball(files{"f": "one\n"}))
	src.Patches = []recipes.Patch{change("f", "one", "two"), change("f", "one", "two")}
	src.Patches[1].Name = "again.patch"
	wantError(t, openError(t, s, src), "again.patch does not apply to the source of lib", "file f", "Hunk #1 FAILED at 1")
	src.Patches[1] = change("missing", "one", "two")
	wantError(t, openError(t, s, src), "a/missing")
	src.Patches[1] = recipes.Patch{Name: "prose.patch", Text: []byte("no diff here\n")}
	wantError(t, openError(t, s, src), "prose.patch")
	src.Patches[1] = change("f", "two", "three")
	wantFiles(t, s, src, files{"f": "three\n"})
	src.Patches = nil
	wantFiles(t, s, src, files{"f": "one\n"})
}

func TestPatchedFolder(t *testing.T) {
	s, dir := newStore(t), write(t.TempDir(), files{"a/f": "one\n", "b/f": "one\n", "b/g": "g"})
	src := recipes.Source{Path: dir, Subdir: "a", Patches: []recipes.Patch{change("a/f", "one", "two"), change("b/f", "one", "two")}}
	wantFiles(t, s, src, files{"a/f": "two\n", "b/f": "two\n"})
	write(dir, files{"a/f": "one\nmore\n"})
	wantFiles(t, nextRun(s), src, files{"a/f": "two\nmore\n", "b/f": "two\n"})
	src.Overridden = true
	wantFiles(t, nextRun(s), src, files{"a/f": "one\nmore\n"})
	if got := inputs(t, s, src); len(got) != 2 {
		t.Error("an overridden folder's key has", got)
	}
}
