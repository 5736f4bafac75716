package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

func needApt(t *testing.T) {
	if !fsx.Exists(aptHelper) {
		t.Skip("this system has no apt")
	}
}

func TestAptFromTheSystemsRepositories(t *testing.T) {
	if needApt(t); testing.Short() {
		t.Skip("needs the system's package mirror")
	}
	opened, err := newStore(t).Open(t.Context(), recipes.Source{
		Owner: "bzip2", URLs: []string{"apt:bzip2"},
		SHA256: must(digest.Parse("ab5a03176ee106d3f0fa90e381da478ddae405918153cca248e682cd0c4a2269")),
	})
	if _, ok := opened.Files.Find("bzlib.c"); !ok {
		t.Error(err)
	}
}

// The repositories exist only behind a proxy that apt's configuration names.
func TestAptConfiguration(t *testing.T) {
	needApt(t)
	repository := t.TempDir()
	publish := func(folder, name string, versions ...string) {
		var list string
		for _, version := range versions {
			data, file := tarball(files{"v": name + version}), name+"_"+version+".orig.tar"
			list += fmt.Sprintf("Package: %s\nVersion: %s\nChecksums-Sha256:\n %s %d %s\nDirectory: pool\n\n", name, version, digest.Of(data), len(data), file)
			write(repository, files{folder + "/pool/" + file: string(data)})
		}
		write(repository, files{folder + "/Sources": list})
	}
	source := func(name, version string) recipes.Source {
		return recipes.Source{Owner: name, URLs: []string{"apt:" + name}, SHA256: digest.Of(tarball(files{"v": name + version}))}
	}
	publish("line", "one", "2", "1")
	publish("stanza", "two", "1")
	var updates atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/line/./InRelease") {
			updates.Add(1)
		}
		r.Header.Del("If-Modified-Since")
		if data, err := os.ReadFile(repository + r.URL.Path); err == nil {
			_, _ = w.Write(data)
		} else {
			http.NotFound(w, r)
		}
	}))
	defer proxy.Close()
	etc := t.TempDir()
	write(etc, files{
		"apt.conf":                 fmt.Sprintf("Dir::Etc %q;\nAcquire::http::Proxy %q;\nAPT::Update::Post-Invoke {\"touch %[1]s/hook\";};\n", etc+"/", proxy.URL),
		"sources.list":             "# comment\ndeb [trusted=yes] http://example.invalid/line ./\ndeb http://example.invalid/nothing stable main\n",
		"sources.list.d/a.sources": "Types: deb\nURIs: http://example.invalid/stanza\nSuites: ./\nTrusted: yes\n",
		"apt.conf.d/":              "",
	})
	t.Setenv("APT_CONFIG", etc+"/apt.conf")

	s := newStore(t)
	wantFiles(t, s, source("one", "1"), files{"v": "one1"})
	wantFiles(t, s, source("two", "1"), files{"v": "two1"})
	wantError(t, s.Fetch(t.Context(), source("one", "3")), "apt:one: none of its archives has this sha256: one_1.orig.tar has "+source("one", "1").SHA256.String()+", one_2.orig.tar has ")
	wantError(t, s.Fetch(t.Context(), source("three", "1")), "no such source package")
	wantFiles(t, nextRun(s), source("one", "2"), files{"v": "one2"})
	if updates.Load() != 1 || fsx.Exists(etc+"/hook") {
		t.Error(updates.Load(), "updates; hook ran:", fsx.Exists(etc+"/hook"))
	}
	publish("line", "one", "3")
	wantFiles(t, nextRun(s), source("one", "3"), files{"v": "one3"})
}

func TestComplaintLeavesOutTheSandboxWarning(t *testing.T) {
	if got := complaint("W: Download is performed unsandboxed as root as file 'x' couldn't be accessed\nE: 404  Not Found\n"); got != "E: 404 Not Found" {
		t.Errorf("got %q", got)
	}
}
