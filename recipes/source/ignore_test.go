package source

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

func names(t testing.TB, s *Store, dir string) (names []string) {
	for _, entry := range must(nextRun(s).Identify(t.Context(), recipes.Source{Path: dir})).Files {
		if entry.Kind != tree.Dir && !strings.HasSuffix(entry.Path, ".gitignore") {
			names = append(names, entry.Path)
		}
	}
	return names
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	emptyHome(t)
	s, dir := newStore(t), t.TempDir()
	for _, folder := range []string{"", "a/", "a/b/", "a/b/a/", "b/", "b/x.o/"} {
		for _, name := range []string{"f", "1.o", "ab", "{a,b}", "#f", "f ", ".h"} {
			write(dir, files{folder + name: ""})
		}
	}
	shell(t, dir, "git init -q; git add a/b/1.o b/f")
	step := rapid.SampledFrom([]string{"a", "b", "f", "*", "**", "*.o", "?", "a*", "[ab]", "[!a]", "[[:digit:]].o", "{a,b}", `\#f`, "#f", `f\ `, "f ", "x.o", "[a", "*b", "**.o", ".*"})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") + strings.Join(rapid.SliceOfN(step, 1, 3).Draw(t, "steps"), "/") +
			rapid.SampledFrom([]string{"\n", "/\n", "\r\n"}).Draw(t, "end")
	})
	rapid.Check(t, func(rt *rapid.T) {
		for _, file := range []string{".gitignore", "a/.gitignore", ".git/info/exclude"} {
			write(dir, files{file: strings.Join(rapid.SliceOfN(line, 0, 4).Draw(rt, file), "")})
		}
		want := slices.DeleteFunc(strings.Split(shell(t, dir, "git ls-files -zco --exclude-standard"), "\x00"), func(name string) bool {
			return name == "" || strings.HasSuffix(name, ".gitignore")
		})
		if slices.Sort(want); !slices.Equal(names(t, s, dir), want) {
			rt.Fatalf("got  %q\nwant %q", names(t, s, dir), want)
		}
	})
}

func TestRepositories(t *testing.T) {
	home, s := emptyHome(t), newStore(t)
	dir := write(t.TempDir(), files{
		".gitignore": "*.o\n/ignored\nvendor/*\n", "a.o": "", "a.swp": "", "ignored/p/a.o": "", "vendor/a.c": "",
		"nested/.gitignore": "*.x\n", "nested/a.o": "", "nested/a.x": "", "nested/tracked.x": "", "orphan/.git": "gitdir: ../missing", "orphan/a.c": "",
	})
	want := func(folder string, want ...string) {
		t.Helper()
		if got := names(t, s, dir+folder); !slices.Equal(got, want) {
			t.Errorf("%q has %q, want %q", folder, got, want)
		}
	}
	want("/nested", "a.o", "a.x", "tracked.x")
	shell(t, dir, "git init -q; cd nested; git init -q --separate-git-dir ../.git/inner; git add -f tracked.x; sleep 0.03")
	want("", "a.swp", "nested/a.o", "nested/tracked.x", "orphan/a.c")
	want("/ignored/p", "a.o")
	want("/vendor", "a.c")
	write(home, files{".gitconfig": "[core]\nexcludesFile = ~/mine\n", "mine": "*.swp\n"})
	shell(t, dir, "git add -f a.o; cd nested; git rm -q --cached tracked.x")
	want("", "a.o", "a.swp", "nested/a.o", "orphan/a.c") // the user's own ignore file has no say
}

func TestGitRunsOncePerRepositoryAndThenNever(t *testing.T) {
	emptyHome(t)
	s, repo, bin := newStore(t), write(t.TempDir(), files{".gitignore": "*.o\n"}), t.TempDir()
	for i := range 5 {
		write(repo, files{fmt.Sprint(i, "/a.c"): "", fmt.Sprint(i, "/a.o"): ""})
	}
	shell(t, repo, commitAll)
	time.Sleep(30 * time.Millisecond)
	write(bin, files{"git": fmt.Sprintf("#!/bin/sh\necho >>%s/log\nexec %s \"$@\"\n", bin, must(exec.LookPath("git")))})
	t.Setenv("PATH", bin)
	for range 2 {
		run := nextRun(s)
		for i := range 5 {
			wantFiles(t, run, recipes.Source{Path: fmt.Sprint(repo, "/", i)}, files{"a.c": ""})
		}
		if calls := len(must(os.ReadFile(bin + "/log"))); calls != 1 {
			t.Errorf("git has run %d times", calls)
		}
	}
	check(fsx.RemoveAll(bin + "/git"))
	wantError(t, openError(t, newStore(t), recipes.Source{Path: repo}), "Install git")
}
