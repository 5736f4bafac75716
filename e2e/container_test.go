package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"rockbuild/internal/fsx"
)

// A scriptedProject has recipes whose whole build is one shell script. Anybody may write to its folder.
type scriptedProject struct {
	*testing.T
	dir string
}

func newScriptedProject(t *testing.T, script string, names ...string) scriptedProject {
	t.Parallel()
	p := scriptedProject{t, t.TempDir()}
	var recipes string
	for _, name := range names {
		recipes += fmt.Sprintf("recipes.%s.source.path = 'src'\n", name)
	}
	for path, text := range map[string]string{
		"recipes.toml": recipes,
		"src/build.sh": script,
		"src/CMakeLists.txt": `cmake_minimum_required(VERSION 3.16)
project(scripted NONE)
add_custom_target(script ALL sh ${CMAKE_SOURCE_DIR}/build.sh USES_TERMINAL)
install(FILES build.sh DESTINATION share)`,
	} {
		p.check(os.MkdirAll(p.dir+"/src", 0o755))
		p.check(os.WriteFile(filepath.Join(p.dir, path), []byte(text+"\n"), 0o644))
	}
	p.check(os.Chmod(filepath.Dir(p.dir), 0o755))
	p.check(os.Chmod(p.dir, 0o777))
	return p
}

func (p scriptedProject) check(err error) {
	if p.Helper(); err != nil {
		p.Fatal(err)
	}
}

func (p scriptedProject) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(p.Context(), args[0], args[1:]...)
	command.Dir, command.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir + "/home", "ROCKBUILD_JOBS=2"}
	return command
}

// await polls until look says that all is well. It fails with what look saw last.
func (p scriptedProject) await(look func() (seen string, ok bool)) {
	p.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if seen, ok := look(); ok {
			return
		} else if time.Since(start) > time.Minute {
			p.Fatalf("gave up waiting at:\n%s", seen)
		}
	}
}

func (p scriptedProject) awaitFile(path string) {
	p.Helper()
	p.await(func() (string, bool) { return "no " + path, fsx.Exists(filepath.Join(p.dir, path)) })
}

func TestAsProcessOne(t *testing.T) {
	// kill -0 reaches a zombie too, so the script goes on only once its orphan is reaped.
	p := newScriptedProject(t, `orphan=$(true & echo $!); while kill -0 $orphan; do sleep 0.1; done; touch reaped; sleep 600`, "app")
	inNamespace := func(args ...string) *exec.Cmd {
		return p.command(append([]string{"unshare", "--pid", "--kill-child", "--mount-proc"}, args...)...)
	}
	if output, err := inNamespace("true").CombinedOutput(); err != nil {
		t.Skipf("no PID namespace here: %s", output)
	}
	usage := inNamespace("rockbuild", "run", "unknown")
	if _ = usage.Run(); usage.ProcessState.ExitCode() != 2 {
		t.Errorf("bad usage: %v, want exit code 2", usage.ProcessState)
	}

	var output bytes.Buffer
	run := inNamespace("rockbuild", "run")
	run.Stdout, run.Stderr = &output, &output
	p.check(run.Start())
	p.awaitFile("build/app/build/reaped")
	child, err := exec.Command("pgrep", "-P", strconv.Itoa(run.Process.Pid)).Output()
	p.check(err)
	first, err := strconv.Atoi(strings.TrimSpace(string(child)))
	p.check(err)
	p.check(syscall.Kill(first, syscall.SIGTERM))
	if _ = run.Wait(); run.ProcessState.ExitCode() != 130 || !strings.Contains(output.String(), "app: stopped") {
		t.Errorf("%v, want exit code 130 and a stopped node:\n%s", run.ProcessState, &output)
	}
}

func TestAsUserWithoutHome(t *testing.T) {
	p := newScriptedProject(t, "true", "app")
	run := p.command("rockbuild", "run")
	if run.Env = append(run.Env, "HOME=/"); os.Getuid() == 0 {
		run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
	}
	if output, err := run.CombinedOutput(); err != nil || bytes.Contains(output, []byte("warning")) {
		t.Fatalf("%v:\n%s", err, output)
	}
	p.awaitFile("build/app/dist/share/build.sh")
}

func TestReaderDoesNotHoldUpBuild(t *testing.T) {
	for _, reader := range []string{"closed", "blocked"} {
		t.Run(reader, func(t *testing.T) {
			p := newScriptedProject(t, "seq 30000", "app")
			in, out, err := os.Pipe()
			p.check(err)
			defer in.Close()
			defer out.Close()
			run := p.command("rockbuild", "run", "-v")
			if run.Stdout = out; reader == "closed" {
				p.check(in.Close())
			}
			p.check(run.Start())
			if p.awaitFile("build/app/dist/share/build.sh"); reader == "blocked" {
				p.check(run.Process.Signal(syscall.SIGTERM))
			}
			if err := run.Wait(); err != nil && (reader == "closed" || run.ProcessState.ExitCode() != 130) {
				t.Error(err)
			}
		})
	}
}

func TestLiveDisplay(t *testing.T) {
	p := newScriptedProject(t, "echo '[3/7] waiting'; until [ -e ../../../go ]; do sleep 0.1; done", "first", "second_with_a_long_name")
	socket, err := os.MkdirTemp("", "tmux") // the test's own folder may be too long a path for a socket
	p.check(err)
	tmux := func(args ...string) string {
		output, err := p.command(append([]string{"tmux", "-f", os.DevNull, "-S", socket + "/s"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("tmux %v: %v: %s", args, err, output)
		}
		return string(output)
	}
	shows := func(pattern string) (screen string) {
		t.Helper()
		p.await(func() (string, bool) {
			screen = tmux("capture-pane", "-p", "-e", "-J", "-S", "-")
			screen = regexp.MustCompile(` +\n`).ReplaceAllString(screen, "\n")
			return screen, regexp.MustCompile(pattern).MatchString(screen)
		})
		return screen
	}
	tmux("new-session", "-d", "-x", "80", "-y", "24", "NO_COLOR=1 rockbuild run; sleep 600")
	defer os.RemoveAll(socket)
	defer tmux("kill-server")
	shows(`0/2 done  \d:\d\d\n(  (first {18}|second_with_a_long_name)  \d:\d\d build \[3/7\]\n){2}`)
	tmux("resize-window", "-x", "30", "-y", "12")
	shows(`  seco\.\.ame  \d:\d\d build \[3/7\]\n`)
	p.check(os.WriteFile(p.dir+"/go", nil, 0o644))
	if screen := shows(`2 built in `); regexp.MustCompile(`done|3/7|\x1b`).MatchString(screen) {
		t.Errorf("the panel or a colour is left over:\n%s", screen)
	}
}
