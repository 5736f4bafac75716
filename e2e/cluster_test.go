//go:build cluster

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"rockbuild/internal/fsx"
	"rockbuild/internal/testservers"
)

const zstdMagic = "\x28\xb5\x2f\xfd"

// A site is a folder with a small graph, and the environment that leads to some servers.
type site struct {
	*testing.T
	root string
	env  []string
}

func newSite(t *testing.T, env []string) *site {
	s := &site{t, t.TempDir(), env}
	s.write("recipes.toml", `
[recipes.tool]
source.path = "tool"
[recipes.lib]
source.path = "lib"
build_deps = ["tool"]
[recipes.app]
source.path = "app"
runtime_deps = ["lib"]
`)
	const head = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
	s.write("tool/CMakeLists.txt", head+"install(FILES CMakeLists.txt DESTINATION share)\n")
	s.write("lib/CMakeLists.txt", head+"add_library(lib SHARED lib.c)\ninstall(TARGETS lib)\n"+
		"execute_process(COMMAND env)\nexecute_process(COMMAND sh -c \"flock --shared 0 <"+s.root+"/hold\")\n")
	s.write("hold", "") // a lock on it keeps configure waiting, and changes no input
	s.write("lib/lib.c", "int lib(void) { return 0; }\n")
	s.write("app/CMakeLists.txt", head+"add_executable(app app.c)\ntarget_link_libraries(app -llib)\ninstall(TARGETS app)\nenable_testing()\nadd_test(app app)\n")
	s.write("app/app.c", "int lib(void);\nint main(void) { return lib(); }\n")
	return s
}

func (s *site) write(name, text string) {
	must(s, fsx.WriteFile(filepath.Join(s.root, name), []byte(text)))
}

// start runs rockbuild as one machine, which has a build directory and a cache of its own.
func (s *site) start(machine string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	command := exec.Command("rockbuild", append([]string{"-B", machine + "/build", "--cache-dir", machine + "/cache"}, args...)...)
	output := &bytes.Buffer{}
	command.Dir, command.Env, command.Stdout, command.Stderr = s.root, append(os.Environ(), s.env...), output, output
	must(s, command.Start())
	s.Cleanup(func() { _ = command.Process.Kill() })
	return command, output
}

// finish waits for an exit code, and for output that holds some texts.
func (s *site) finish(command *exec.Cmd, output *bytes.Buffer, code int, texts ...string) string {
	s.Helper()
	_ = command.Wait()
	for _, text := range append(texts, "") {
		if command.ProcessState.ExitCode() != code || !strings.Contains(output.String(), text) || strings.Contains(output.String(), testservers.Secret) {
			s.Errorf("%s gave %v, want %d and %q:\n%s", command, command.ProcessState, code, text, output)
			break
		}
	}
	return output.String()
}

func (s *site) run(machine, args string, code int, texts ...string) string {
	s.Helper()
	command, output := s.start(machine, strings.Fields(args)...)
	return s.finish(command, output, code, texts...)
}

func (s *site) same(node, one, other string) {
	s.Helper()
	if differences, err := differingFiles(s.root+"/"+one+"/build/"+node+"/dist", s.root+"/"+other+"/build/"+node+"/dist"); err != nil || len(differences) > 0 {
		s.Errorf("%s and %s differ in %v (%v)", one, other, differences, err)
	}
}

// eachFile visits the regular files below a folder.
func eachFile(t *testing.T, dir string, visit func(path string, data []byte)) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			visit(path, data)
		}
		return err
	}))
}

func TestClusterRemoteCache(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *testservers.Cache{
		"s3": testservers.S3, "oci": testservers.PrivateRegistry,
		"folder": func(t testing.TB) *testservers.Cache {
			dir := t.TempDir()
			return &testservers.Cache{URL: "file://" + dir, Dir: dir}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			s := newSite(t, append(server.Env, "ROCKBUILD_REMOTE_CACHE="+server.URL))

			// Reading is the default. Eight writers race on each key.
			s.run("reader", "run", 0, "3 built")
			s.run("first", "plan", 0, "build")
			var writers sync.WaitGroup
			for i := range 8 {
				writers.Go(func() { s.run(fmt.Sprint("writer", i), "run --push --cache-dir reader/cache", 0) })
			}
			writers.Wait()

			// Another machine compiles nothing, and downloads only what the dist needs.
			s.run("second", "run", 0, "2 cached, 1 up to date")
			s.same("app", "reader", "second")
			if packs, _ := os.ReadDir(s.root + "/second/cache/stages"); len(packs) != 2 {
				t.Errorf("downloaded %d stages, want 2", len(packs))
			}
			s.run("second", "run", 0, "3 up to date")

			// An edit brings the build dependency. A result from a kept tree is not pushed.
			s.write("lib/lib.c", "int lib(void) { return 1; }\n")
			s.run("second", "run", 0, "tool: restored", "lib: built")
			s.run("reader", "run --push", 0, "lib: it is not pushed")
			s.write("lib/lib.c", "int lib(void) { return 0; }\n")
			eachFile(t, s.root+"/reader", func(path string, data []byte) {
				if bytes.Contains(data, []byte(testservers.Secret)) {
					t.Errorf("%s holds the secret", path)
				}
			})

			// A flipped byte costs one warning and a build, which repairs the entry.
			eachFile(t, server.Dir, func(path string, data []byte) {
				if bytes.HasPrefix(data, []byte(zstdMagic)) {
					data[len(data)/2] ^= 1
					must(t, os.WriteFile(path, data, 0))
				}
			})
			if output := s.run("third", "run --push", 0, "3 built"); strings.Count(output, "warning:") != 1 {
				t.Errorf("want one warning:\n%s", output)
			}
			s.same("app", "writer0", "third")
			s.run("fourth", "run", 0, "2 cached")

			// So does a dead server, but a push that fails is a failure.
			if server.Process != nil {
				server.Stop()
				s.run("fourth", "run", 0, "3 up to date")
				s.run("fifth", "run", 0, "warning: remote cache", "3 built")
				s.run("fifth", "run --push", 1, "is built, but not shared")
			}
		})
	}
}

// The server dies half-way through sending a stage.
func TestClusterBrokenTransfer(t *testing.T) {
	t.Parallel()
	server := testservers.Registry(t)
	s := newSite(t, server.Env)
	s.run("first", "run --push --remote-cache "+server.URL, 0)
	stop := sync.OnceFunc(server.Stop)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Address})
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		body, err := io.ReadAll(response.Body)
		if bytes.HasPrefix(body, []byte(zstdMagic)) {
			body = body[:len(body)/2]
			stop()
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		return err
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	output := s.run("second", "run --remote-cache "+strings.Replace(server.URL, server.Address, front.Listener.Addr().String(), 1), 0, "3 built")
	if strings.Count(output, "warning:") != 1 {
		t.Errorf("want one warning:\n%s", output)
	}
	s.same("app", "first", "second")
	s.run("second", "cache verify", 0)
}

func TestClusterSlurm(t *testing.T) {
	t.Parallel()
	cluster := testservers.Slurm(t)
	s := newSite(t, append(cluster.Env, "ROCKBUILD_EXECUTOR=slurm"))
	queue := func() string { return cluster.Run("squeue", "-h", "-o", "%i %N") }
	submitted := func() int { return len(strings.Fields(cluster.Run("squeue", "-h", "-t", "all", "-o", "%i"))) }
	hold := flock.New(s.root + "/hold")
	// held starts a run on a new machine, and returns once lib's job is waiting in its configure step.
	held := func(machine string, args ...string) (*exec.Cmd, *bytes.Buffer) {
		must(t, hold.Lock())
		command, output := s.start(machine, append([]string{"run"}, args...)...)
		testservers.Await(t, "the log to arrive", func() bool {
			text, _ := os.ReadFile(s.root + "/" + machine + "/build/logs/lib_configure.log")
			return bytes.Contains(text, []byte("SOURCE_DATE_EPOCH"))
		})
		return command, output
	}
	release := func() { must(t, hold.Unlock()) }

	s.run("local", "run --executor local", 0)
	s.run("first", "run", 0, "lib: build took", "3 built")
	s.same("app", "local", "first")
	if s.run("first", "run -B first/other", 0, "3 cached"); submitted() != 3 {
		t.Errorf("%d jobs were submitted, want 3", submitted())
	}
	s.run("first", "test --slurm-gres gpu:1", 0, "1 passed")
	s.run("never", "run --slurm-gres gpu:9", 1, "gpu:9")
	s.run("never", "run -j 500", 1, "tool")

	// A failure is reported as a local one is.
	s.write("app/app.c", "not C\n")
	s.run("first", "run", 1, s.root+"/app/app.c:1:", "Log: "+s.root+"/first/build/logs/app_build.log", "--executor local")
	s.write("app/app.c", "int lib(void);\nint main(void) { return lib(); }\n")

	// Ctrl-C cancels the job.
	command, output := held("interrupted")
	must(t, command.Process.Signal(syscall.SIGINT))
	s.finish(command, output, 130)
	testservers.Await(t, "an empty queue", func() bool { return queue() == "" })

	// The job of a killed submitter is taken up, not submitted again.
	command, _ = held("killed")
	_, _ = command.Process.Kill(), command.Wait()
	before := submitted()
	release()
	if s.run("killed", "run", 0); submitted() != before+1 {
		t.Errorf("%d more jobs, want only app's", submitted()-before)
	}
	s.same("app", "local", "killed")

	// A pending job that somebody cancels is a failure, and not the success that Slurm calls it.
	blocker := cluster.Run("sbatch", "--parsable", "--exclusive", "-N2", "-o", "/dev/null", "--wrap", "sleep 100")
	command, output = s.start("cancelled", "run")
	testservers.Await(t, "a pending job", func() bool { return cluster.Run("squeue", "-h", "-n", "rockbuild-tool") != "" })
	cluster.Run("scancel", "-n", "rockbuild-tool")
	s.finish(command, output, 1, "cancelled")
	cluster.Run("scancel", blocker)

	// A worker with another tool than the key's refuses: the tool changes while app waits for lib.
	s.write("bin/helper", "#!/bin/sh\necho 1.0\n")
	must(t, os.Chmod(s.root+"/bin/helper", 0o755))
	s.write("tools.toml", "include = ['recipes.toml']\n[recipes.app]\ntools = ['helper']\n[settings]\ndefault = ['app']\n")
	s.env = append(s.env, "PATH="+s.root+"/bin:"+os.Getenv("PATH"))
	command, output = held("mismatch", "-f", "tools.toml")
	must(t, os.WriteFile(s.root+"/bin/helper", []byte("#!/bin/sh\necho 2.0\n"), 0))
	release()
	s.finish(command, output, 1, `tool helper changed from "1.0" to "2.0"`)

	// A lost node means a retry on the other.
	command, output = held("lost")
	cluster.Nodes[strings.Fields(queue())[1]].Stop()
	orphans, _ := filepath.Glob(s.root + "/lost/cache/jobs/*/*/events.jsonl")
	testservers.Await(t, "a second attempt", func() bool {
		now, _ := filepath.Glob(s.root + "/lost/cache/jobs/*/*/events.jsonl")
		return len(now) > len(orphans)
	})
	release()
	s.finish(command, output, 0, "trying again", "3 built")
	s.same("app", "local", "lost")
}

// The real chain, built on Slurm, is a local build's byte for byte, and a second machine compiles nothing.
func TestClusterHipRAND(t *testing.T) {
	t.Parallel()
	cluster, server := testservers.Slurm(t), testservers.S3(t)
	s := &site{t, t.TempDir(), append(cluster.Env, server.Env...)}
	s.write("recipes.toml", "include = ['catalogue']\n[settings]\ndefault = ['hiprand_tests']\n")
	s.run("local", "run", 0, "5 built")
	s.run("slurm", "run --executor slurm --push --remote-cache "+server.URL, 0, "5 built")
	s.same("hiprand_tests", "local", "slurm")
	s.run("second", "run --remote-cache "+server.URL, 0, "3 cached, 2 up to date")
	s.same("hiprand_tests", "local", "second")
}
