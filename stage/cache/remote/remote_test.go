package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/stage/cache"
)

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	conformance(t, "file://"+dir+"/shared", dir, func() {})
}

func TestFolderKeepsTheModeOfItsRoot(t *testing.T) {
	for _, mode := range []fs.FileMode{0o770 | fs.ModeSetgid, 0o700} {
		dir := t.TempDir()
		must(t, os.Chmod(dir, mode))
		m := newMachine(t, "file://"+dir)
		must(t, m.Push(t.Context(), m.build("a", "", 10)))
		must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if got := info.Mode(); got != mode|fs.ModeDir && got != mode&0o666 {
				t.Errorf("under a root of %v, %s has %v", mode, path, got)
			}
			return err
		}))
	}
}

func TestUnmountedFolder(t *testing.T) {
	m := newMachine(t, "file://"+t.TempDir()+"/mount/shared")
	result := m.build("a", "", 10)
	if m.lookup(result) != nil || m.Push(t.Context(), result) == nil {
		t.Error("a folder whose parent is missing was used")
	}
	m.wantWarnings(1)
}

func TestBadURLs(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://me:hunter2@127.0.0.1:1")
	for url, want := range map[string]string{
		"/srv/cache":                      "no known kind",
		"file://cache/here":               "three slashes",
		"file:cache":                      "three slashes",
		"s3://":                           "no valid bucket",
		"s3://localhost:9000/bucket":      "AWS_ENDPOINT_URL",
		"s3://bucket":                     "no user or path",
		"s3://me:hunter2@bucket":          "password",
		"s3://me:hunter2/x@bucket":        "malformed",
		"s3://bucket/hunter2@x":           "password",
		"s3://bucket?secret=hunter2":      "query",
		"oci://me:hunter2@localhost/repo": "docker login",
		"oci://localhost":                 "no valid repository",
		"oci://localhost/repo:tag":        "no tag",
	} {
		_, err := Open(url, cache.Cache{}, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestPlainHTTPOnlyOnLoopback(t *testing.T) {
	for host, want := range map[string]bool{"localhost:5000": true, "127.0.0.1": true, "[::1]:5000": true, "localhost.example.com": false, "192.0.2.1:5000": false} {
		opened, err := openStore("oci://" + host + "/cache")
		must(t, err)
		if got := opened.(registry).repo.PlainHTTP; got != want {
			t.Errorf("%s: plain HTTP is %v", host, got)
		}
	}
}

// impatient shortens the waits, so that tests of them are quick.
func (m *machine) impatient(window time.Duration) *machine {
	m.queries.window, m.downloads.window, m.uploads.window = window, window, window
	return m
}

// Real servers cannot be made to misbehave in these ways.
func TestSlowServers(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"nothing for": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"under 250 kB/s": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Last-Modified", time.Unix(0, 0).UTC().Format(http.TimeFormat))
			_, _ = io.WriteString(w, "\x50\x2a\x4d\x18\xff\xff\xff\x00") // a long frame for zstd to skip
			for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
				_, _ = io.WriteString(w, "x")
				w.(http.Flusher).Flush()
			}
		},
	} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		t.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
		for _, name := range []string{"AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
			t.Setenv(name, "test")
		}
		m := newMachine(t, "s3://bucket").impatient(500 * time.Millisecond)
		result, start := m.build("a", "", 10), time.Now()
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				if err := m.Pull(t.Context(), digest.Of([]byte{byte(i)})); !errors.Is(err, errSlow) {
					t.Errorf("pulling gave %v", err)
				}
			})
		}
		callers.Wait()
		for range 100 {
			callers.Go(func() {
				if m.lookup(result) != nil || m.Push(t.Context(), result) == nil {
					t.Error("the server was of use")
				}
			})
		}
		callers.Wait()
		m.wantWarnings(1)
		if !strings.Contains(m.warnings[0], want) || time.Since(start) > 5*time.Second {
			t.Errorf("after %v: %s", time.Since(start), m.warnings[0])
		}
	}
}

func TestInterruptIsNoFaultOfTheCache(t *testing.T) {
	url := "file://" + t.TempDir()
	first, second := newMachine(t, url), newMachine(t, url)
	result := first.build("a", "", 4<<20)
	must(t, first.Push(t.Context(), result))
	ctx, cancel := context.WithCancel(t.Context())
	second.moved = func(int) { cancel() }
	if err := second.Pull(ctx, result.Output); !errors.Is(err, context.Canceled) {
		t.Fatalf("pulling gave %v", err)
	}
	second.wantNoStages()
	second.mustGet(result)
	second.wantWarnings(0)
}
