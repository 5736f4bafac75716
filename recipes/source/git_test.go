package source

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/recipes"
)

func TestCommitWithSubmodules(t *testing.T) {
	home, dir := emptyHome(t), t.TempDir()
	modules := "[submodule \"a.b\"]\npath = third party\nurl = ../sub\n"
	attributes := "*.txt filter=mine\n*.txt export-ignore\n"
	subRev := shell(t, write(dir+"/sub", files{"s.txt": "s\n"}), commitAll)
	rev := shell(t, write(dir+"/main", files{"a.txt": "a\n", "run": "#!", "l": "-> a.txt", ".gitmodules": modules, ".gitattributes": attributes}),
		"git init -q; git add -A; git update-index --add --cacheinfo 160000,"+subRev+",'third party'; git commit -qm c; git rev-parse HEAD")
	shell(t, write(dir+"/main", files{"a.txt": "later"}), commitAll)
	shell(t, write(dir+"/sub", files{"s.txt": "later"}), commitAll)
	write(home, files{
		".gitconfig": "[core]\nautocrlf = true\nsymlinks = false\nhooksPath = " + home + "/hooks\n[filter \"mine\"]\nsmudge = echo filtered\n" +
			"[protocol]\nversion = 0\n", // in which a server refuses to send a single commit
		".config/git/attributes":      "* text eol=crlf\n",
		"hooks/reference-transaction": "#!/bin/sh\ntouch " + home + "/hooked\n",
	})
	t.Setenv("GIT_DIR", dir+"/sub/.git")

	s, src := newStore(t), recipes.Source{Owner: "lib", Git: secret.NewAddress("file://" + dir + "/main"), Rev: rev}
	check(s.Fetch(t.Context(), src))
	wantError(t, s.Fetch(t.Context(), recipes.Source{Owner: "lib", Git: src.Git, Rev: strings.Repeat("1", 40)}), "has no commit 111", "--source lib=PATH")
	check(os.RemoveAll(dir))
	wantFiles(t, nextRun(s), src, files{"a.txt": "a\n", "run": "#!", "l": "-> a.txt", ".gitmodules": modules, ".gitattributes": attributes, "third party/s.txt": "s\n"})
	if fsx.Exists(home+"/hooked") || inputs(t, s, src)["source"] != rev {
		t.Error("a hook ran, or the key is not the commit:", inputs(t, s, src))
	}
}

func TestCommitOverHTTP(t *testing.T) {
	emptyHome(t)
	dir, private := t.TempDir(), t.TempDir()
	secretRev := shell(t, write(private, files{"s": "s"}), commitAll)
	rev := shell(t, write(dir, files{"a": "a"}), commitAll)
	prying := shell(t, write(dir, files{".gitmodules": "[submodule \"s\"]\npath = s\nurl = " + private + "\n"}),
		"git add -A; git update-index --add --cacheinfo 160000,"+secretRev+",s; git commit -qm c; git update-server-info; git rev-parse HEAD")
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	s, src := newStore(t), recipes.Source{Git: secret.NewAddress(strings.Replace(server.URL, "://", "://user:hunter2@", 1) + "/.git"), Rev: rev}
	wantError(t, (&Store{Dir: s.Dir, Offline: true}).Fetch(t.Context(), src), "--offline")
	wantFiles(t, s, src, files{"a": "a"})
	src.Rev = prying
	wantError(t, s.Fetch(t.Context(), src), "transport 'file' not allowed")
	src.Git = secret.NewAddress(src.Git.Reveal() + "/missing")
	if err := s.Fetch(t.Context(), src); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}

func TestSubmoduleURL(t *testing.T) {
	for _, c := range [][3]string{
		{"https://example.com/o/a.git/", "../b.git", "https://example.com/o/b.git"},
		{"https://example.com/o/a", "./b", "https://example.com/o/a/b"},
		{"git@example.com:o/a", "../../p/b", "git@example.com:p/b"},
		{"/a", "https://example.com/b", "https://example.com/b"},
	} {
		if got := submoduleURL(c[0], c[1]); got != c[2] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}
