package source

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/secret"
	"rockbuild/recipes"
)

// serve answers each request with the next handler, and from then on with the archive.
func serve(t *testing.T, faults ...http.HandlerFunc) (recipes.Source, *atomic.Int64) {
	data, requests := tarball(files{"f": "f"}), new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := int(requests.Add(1)); n <= len(faults) {
			faults[n-1](w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip") // as misconfigured servers do
		_, _ = w.Write(data)
	}))
	t.Cleanup(server.Close)
	return recipes.Source{Owner: "lib", URLs: secret.Addresses(server.URL + "/lib-1.tar"), SHA256: digest.Of(data)}, requests
}

func busy(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

func truncated(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "100")
	_, _ = w.Write([]byte("short"))
}

func TestTransientFaultsAreRetried(t *testing.T) {
	src, requests := serve(t, busy, truncated, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	s := newStore(t)
	s.stallTime = 500 * time.Millisecond
	var last Progress
	s.Progress = func(p Progress) { last = p }
	wantFiles(t, s, src, files{"f": "f"})
	if requests.Load() != 4 || last != (Progress{"lib lib-1.tar", 2048, 2048, true}) {
		t.Error(requests.Load(), last)
	}
}

func TestUnobtainableArchive(t *testing.T) {
	src, requests := serve(t, http.NotFound, func(http.ResponseWriter, *http.Request) {}, truncated, truncated, truncated, truncated)
	url, s := src.URLs[0].Reveal(), newStore(t)
	src.URLs = secret.Addresses(strings.Replace(url, "://", "://secret:secret@", 1)+"?token=secret", url, url, "file:///no/such", "ftp://example.invalid/x", "https://secret:se/cret@example.invalid/y")
	err := s.Fetch(t.Context(), src)
	wantError(t, err, "lib needs the archive lib-1.tar", src.SHA256.String(), url+": 404 Not Found\n", "holds another file", "cut short (4 attempts)",
		"file:///no/such: no such file", "not an apt:", "not a valid URL", "--source lib=PATH", "rockbuild fetch lib", s.Dir)
	if strings.Contains(err.Error(), "cret") || requests.Load() != 6 {
		t.Error(requests.Load(), err)
	}
	if left := must(os.ReadDir(s.Dir + "/archives")); len(left) > 0 {
		t.Error("left behind:", left)
	}
	src.URLs = secret.Addresses("file:///no/such", url)
	wantFiles(t, s, src, files{"f": "f"})
}

func TestOffline(t *testing.T) {
	src, requests := serve(t)
	connected, offline := newStore(t), newStore(t)
	offline.Offline = true
	must(connected.Identify(t.Context(), src))
	wantError(t, offline.Fetch(t.Context(), src), "--offline")
	if requests.Load() != 0 {
		t.Fatal("downloaded")
	}
	check(connected.Fetch(t.Context(), src))
	check(os.CopyFS(offline.Dir+"/archives", os.DirFS(connected.Dir+"/archives")))
	wantFiles(t, &Store{Dir: offline.Dir, Offline: true}, src, files{"f": "f"})
}

func TestEightRunsDownloadOnce(t *testing.T) {
	src, requests := serve(t)
	s := newStore(t)
	var runs sync.WaitGroup
	for range 8 {
		run := nextRun(s)
		for range 2 {
			runs.Go(func() { wantFiles(t, run, src, files{"f": "f"}) })
		}
	}
	runs.Wait()
	if requests.Load() != 1 {
		t.Error(requests.Load(), "downloads")
	}
	long := time.Now().Add(-time.Hour)
	check(os.Chtimes(s.entryDir(src), long, long))
	must(nextRun(s).Open(t.Context(), src))
	if time.Since(must(os.Stat(s.entryDir(src))).ModTime()) > time.Minute {
		t.Error("a use did not postpone eviction")
	}
}

// inChild runs the calling test again in a process of its own.
func inChild(t *testing.T, prepare func(*exec.Cmd)) {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	prepare(cmd)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// net/http reads the proxy variables once a process.
func TestProxy(t *testing.T) {
	src, requests := serve(t)
	if os.Getenv("SOURCE_TEST_CHILD") != "" {
		src.URLs = secret.Addresses("http://example.invalid/lib-1.tar")
		wantFiles(t, newStore(t), src, files{"f": "f"})
		return
	}
	inChild(t, func(cmd *exec.Cmd) {
		cmd.Env = []string{"SOURCE_TEST_CHILD=1", "http_proxy=" + strings.TrimSuffix(src.URLs[0].Reveal(), "/lib-1.tar")}
	})
	if requests.Load() != 1 {
		t.Error("the proxy saw", requests.Load(), "requests")
	}
}

func TestUnresolvedNameIsNotRetried(t *testing.T) {
	calls := 0
	err := newStore(t).retry(t.Context(), func() error {
		calls++
		return classify(t.Context(), fmt.Errorf("dial: %w", &net.DNSError{Name: "example.invalid", IsTemporary: true}))
	})
	if wantError(t, err, "example.invalid does not resolve"); calls != 1 {
		t.Error(calls, "attempts")
	}
}

func TestReadOnlyCache(t *testing.T) {
	src, _ := serve(t)
	if dir := os.Getenv("SOURCE_TEST_CACHE"); dir != "" {
		s := &Store{Dir: dir}
		check(s.Fetch(t.Context(), src))
		wantFiles(t, s, src, files{"f": "f"})
		src.SHA256[0]++
		wantError(t, openError(t, s, src), "cannot be written", "--cache-dir")
		return
	}
	s := newStore(t)
	must(s.Open(t.Context(), src))
	shell(t, filepath.Dir(s.Dir), "chmod -R a=rX .")
	defer shell(t, filepath.Dir(s.Dir), "chmod -R u+w .")
	inChild(t, func(cmd *exec.Cmd) {
		cmd.Env = []string{"SOURCE_TEST_CACHE=" + s.Dir}
		if os.Getuid() == 0 { // root ignores permissions
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
	})
}
