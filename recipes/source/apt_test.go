package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/internal/testbin"
	"rockbuild/recipes"
)

func needApt(t *testing.T) {
	if !fsx.Exists(aptHelper) {
		testbin.Lacks(t, "apt")
	}
}

func TestAptFromTheSystemsRepositories(t *testing.T) {
	if needApt(t); testing.Short() {
		testbin.Lacks(t, "the system's package mirror")
	}
	opened, err := newStore(t).Open(t.Context(), recipes.Source{
		Owner: "bzip2", URLs: secret.Addresses("apt:bzip2"),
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
		return recipes.Source{Owner: name, URLs: secret.Addresses("apt:" + name), SHA256: digest.Of(tarball(files{"v": name + version}))}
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

// signedSuite publishes one package in a suite of the repository at dir, signed by a new key. It returns the key's file.
func signedSuite(t *testing.T, dir, suite, name string) (keyring string) {
	data, file := tarball(files{"v": suite}), name+"_"+suite+".orig.tar"
	list := fmt.Sprintf("Package: %s\nChecksums-Sha256:\n %s %d %s\nDirectory: pool\n\n", name, digest.Of(data), len(data), file)
	dists := dir + "/dists/" + suite
	write(dir, files{"pool/" + file: string(data)})
	write(dists, files{
		"main/source/Sources": list,
		"Release": fmt.Sprintf("Codename: %s\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nComponents: main\nSHA256:\n %s %d main/source/Sources\n",
			suite, digest.Of([]byte(list)), len(list)),
	})
	// apt reads the key as another user, who cannot enter a test's own folder.
	public := must(os.MkdirTemp("", "key"))
	t.Cleanup(func() { _ = os.RemoveAll(public) })
	script := `chmod 755 "$1" && mkdir -m 700 "$GNUPGHOME" && trap 'gpgconf --kill all' EXIT &&
		gpg --batch --passphrase '' --quick-generate-key archive ed25519 sign &&
		gpg --export >"$1/key.gpg" && gpg --clearsign -o "$2/InRelease" "$2/Release"`
	if _, err := run(t.Context(), append(os.Environ(), "GNUPGHOME="+public+"/home"), nil, "sh", "-c", script, "sh", public, dists); err != nil {
		t.Fatal(err)
	}
	return public + "/key.gpg"
}

func TestAptSuite(t *testing.T) {
	needApt(t)
	repository := t.TempDir()
	keyring := signedSuite(t, repository+"/debian", "next", "one")
	signedSuite(t, repository+"/debian", "forged", "one")
	var mu sync.Mutex
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		asked = append(asked, r.URL.Path)
		mu.Unlock()
		http.FileServer(http.Dir(repository)).ServeHTTP(w, r)
	}))
	defer server.Close()
	requests := func() string {
		mu.Lock()
		defer mu.Unlock()
		defer func() { asked = nil }()
		return strings.Join(asked, " ")
	}
	etc := t.TempDir()
	write(etc, files{
		"apt.conf":     fmt.Sprintf("Dir::Etc %q;\n", etc+"/"),
		"apt.conf.d/":  "",
		"sources.list": fmt.Sprintf("deb %[1]s/vendor nodistro main\ndeb %[1]s/debian stable main contrib\n", server.URL),
	})
	t.Setenv("APT_CONFIG", etc+"/apt.conf")
	source := func(content string, urls ...string) recipes.Source {
		return recipes.Source{Owner: "one", URLs: secret.Addresses(urls...), SHA256: digest.Of(tarball(files{"v": content}))}
	}
	s := newStore(t)
	s.keyring = keyring

	wantFiles(t, s, source("next", "apt:one/next", "apt:one/unneeded"), files{"v": "next"})
	if got := requests(); strings.Contains(got, "unneeded") || strings.Contains(got, "stable") || strings.Contains(got, "vendor") {
		t.Error("asked for", got)
	}
	wantError(t, s.Fetch(t.Context(), source("forged", "apt:one/forged")), "NO_PUBKEY")
	wantError(t, s.Fetch(t.Context(), source("other", "apt:one/next")), "none of its archives has this sha256")
	wantError(t, s.Fetch(t.Context(), source("other", "apt:one/gone")), "the suite gone cannot be read")

	// The next address follows a missing suite, which is asked for once a run.
	requests()
	wantFiles(t, s, source("forged", "apt:one/gone", server.URL+"/debian/pool/one_forged.orig.tar"), files{"v": "forged"})
	if got := requests(); got != "/debian/pool/one_forged.orig.tar" {
		t.Error("asked for", got)
	}

	s = newStore(t)
	s.keyring = etc + "/absent.gpg"
	wantError(t, s.Fetch(t.Context(), source("next", "apt:one/next")), "does not have Debian's keyring")
	if got := requests(); got != "" {
		t.Error("asked for", got)
	}
}
