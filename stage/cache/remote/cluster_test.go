//go:build cluster

package remote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/testservers"
	"rockbuild/stage/cache"
)

var servers = map[string]func(testing.TB) *testservers.Cache{
	"s3": testservers.S3, "oci": testservers.Registry, "private oci": testservers.PrivateRegistry,
}

func serve(t testing.TB, kind string) *testservers.Cache {
	server := servers[kind](t)
	testservers.Setenv(t, server.Env)
	return server
}

func TestClusterConformance(t *testing.T) {
	for kind := range servers {
		t.Run(kind, func(t *testing.T) {
			server := serve(t, kind)
			conformance(t, server.URL, server.Dir, server.Rescan)
		})
	}
}

// after does something once the machine has moved so many bytes.
func (m *machine) after(bytes int64, do func()) {
	var total atomic.Int64
	m.moved = func(n int) {
		if total.Add(int64(n)) > bytes {
			do()
		}
	}
}

func TestClusterServerLostInMidTransfer(t *testing.T) {
	const size = 48 << 20 // more than the sockets' buffers hold
	for _, kind := range []string{"s3", "oci"} {
		for fate, lose := range map[string]func(*testservers.Process){"killed": (*testservers.Process).Stop, "frozen": (*testservers.Process).Freeze} {
			t.Run(kind+" "+fate+" in a pull", func(t *testing.T) {
				server := serve(t, kind)
				first, second := newMachine(t, server.URL), newMachine(t, server.URL).impatient(2*time.Second)
				result := first.build("a", "", size)
				must(t, first.Push(t.Context(), result))
				second.after(1<<20, func() { lose(server.Process) })
				if err := second.Pull(t.Context(), result.Output); err == nil || isBadEntry(err) {
					t.Fatalf("pulling gave %v", err)
				}
				if start := time.Now(); second.lookup(result) != nil || time.Since(start) > time.Second {
					t.Error("the lost server was asked again")
				}
				second.wantNoStages()
				second.wantWarnings(1)
				t.Log(second.warnings[0])
			})
			t.Run(kind+" "+fate+" in a push", func(t *testing.T) {
				server := serve(t, kind)
				m := newMachine(t, server.URL).impatient(2 * time.Second)
				result := m.build("a", "", size)
				// For a registry, the pack is read once for its digest first.
				m.after(map[string]int64{"s3": size / 2, "oci": size + size/2}[kind], func() { lose(server.Process) })
				err := m.Push(t.Context(), result)
				if err == nil || m.puts.Load() != 1 {
					t.Fatalf("after %d writes, the error is %v", m.puts.Load(), err)
				}
				t.Log(err)
			})
		}
	}
}

func TestClusterCredentials(t *testing.T) {
	file := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	const noKeys = "AWS_ACCESS_KEY_ID="
	profile := fmt.Sprintf("[ci]\naws_access_key_id = %s\naws_secret_access_key = %s\n", testservers.User, testservers.Secret)
	docker := func(entry string) func(string) []string {
		return func(address string) []string {
			return []string{"DOCKER_CONFIG=" + filepath.Dir(file("config.json", fmt.Sprintf(`{"auths": {%q: %s}}`, address, entry)))}
		}
	}
	env := func(variables ...string) func(string) []string { return func(string) []string { return variables } }
	for name, test := range map[string]struct {
		kind string
		env  func(address string) []string
		want string
	}{
		"a profile":        {"s3", env(noKeys, "AWS_SECRET_ACCESS_KEY=", "AWS_PROFILE=ci", "AWS_SHARED_CREDENTIALS_FILE="+file("credentials", profile)), ""},
		"no region":        {"s3", env("AWS_REGION=", "AWS_DEFAULT_REGION="), ""},
		"a wrong key":      {"s3", env("AWS_SECRET_ACCESS_KEY=" + testservers.Secret + "x"), "AWS_SECRET_ACCESS_KEY"},
		"no key":           {"s3", env(noKeys, "AWS_SECRET_ACCESS_KEY="), "the server answers"},
		"no login":         {"private oci", env("DOCKER_CONFIG=" + t.TempDir()), "docker login"},
		"a wrong password": {"private oci", docker(`{"username": "me", "password": "` + testservers.Secret + `"}`), "docker login"},
		"a garbled login":  {"private oci", docker(`{"auth": "cm9ja2J1aWxkLXRlc3Qtc2VjcmV0"}`), "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, test.kind)
			testservers.Setenv(t, test.env(server.Address))
			m := newMachine(t, server.URL)
			result := m.build("a", "", 10)
			err := m.Push(t.Context(), result)
			if test.want == "" {
				must(t, err)
				newMachine(t, server.URL).mustGet(result)
				return
			}
			m.lookup(result)
			m.wantWarnings(1)
			for _, text := range []string{fmt.Sprint(err), m.warnings[0]} {
				if t.Log(text); !strings.Contains(text, test.want) || strings.Contains(text, testservers.Secret) {
					t.Fail()
				}
			}
		})
	}
}

// BenchmarkTransfer moves four stages of 50 MB that do not compress. Run it with -benchtime 1x.
func BenchmarkTransfer(b *testing.B) {
	const stages, size = 4, 50_000_000
	for _, kind := range []string{"file", "s3", "oci"} {
		url, peer := "file://"+b.TempDir(), b.TempDir()
		if kind != "file" {
			server := serve(b, kind)
			url, peer = server.URL, fmt.Sprintf(":s3,provider=Rclone,env_auth=false,access_key_id=%s,secret_access_key=%s,endpoint='http://%s':bucket/peer", testservers.User, testservers.Secret, server.Address)
		}
		first, second := newMachine(b, url), newMachine(b, url)
		var results []*cache.Result
		for i := range stages {
			results = append(results, first.build(fmt.Sprint(i), "", size))
		}
		each := func(do func(*cache.Result) error) func() error {
			return func() error {
				var group errgroup.Group
				for _, result := range results {
					group.Go(func() error { return do(result) })
				}
				return group.Wait()
			}
		}
		measure := func(name string, do func() error) {
			b.Run(kind+"/"+name, func(b *testing.B) {
				if b.N > 1 {
					b.Skip("a second transfer would be skipped: use -benchtime 1x")
				}
				b.SetBytes(stages * size)
				must(b, do())
			})
		}
		measure("push", each(func(r *cache.Result) error { return first.Push(b.Context(), r) }))
		measure("pull", each(func(r *cache.Result) error { return second.Pull(b.Context(), r.Output) }))
		if kind != "oci" { // rclone cannot use a registry
			measure("rclone up", rcloneCopy(first.local.Path(cache.Stages), peer))
			measure("rclone down", rcloneCopy(peer, b.TempDir()))
		}
	}
}

func rcloneCopy(from, to string) func() error {
	return func() error {
		cmd := exec.Command("rclone", "copy", "--config", os.DevNull, from, to)
		cmd.Env, cmd.Stderr = []string{}, os.Stderr
		return cmd.Run()
	}
}

func TestClusterOneManifestForEachNode(t *testing.T) {
	server := serve(t, "oci")
	address, err := url.Parse(server.URL)
	must(t, err)
	var manifests atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address.Host})
	counting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/") {
			manifests.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer counting.Close()
	writer := newMachine(t, server.URL)
	result := writer.build("a", "", 1000)
	must(t, writer.Push(t.Context(), result))

	reader := newMachine(t, strings.Replace(counting.URL, "http", "oci", 1)+address.Path)
	reader.mustGet(result)
	must(t, reader.Push(t.Context(), result)) // as --push does for all that it finds
	if manifests.Load() != 1 {
		t.Errorf("%d requests for manifests", manifests.Load())
	}
}
