// Package testservers starts real servers on loopback for the length of a test.
// `make test-cluster` installs them and puts them on PATH.
package testservers

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running server.
type Process struct {
	process *os.Process
	log     string
	ended   chan struct{}
	killed  sync.Once
}

// start runs a server that dies with the test, even if the test is killed.
func start(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "server.log"))
	check(t, err)
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(log.Name())}, env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v. Run these tests with `make test-cluster`", err)
	}
	p := &Process{process: cmd.Process, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.Stop()
		if output := p.Log(); t.Failed() {
			t.Logf("the end of %s's log:\n%s", program, output[max(0, len(output)-1500):])
		}
	})
	return p
}

// Stop kills the server without warning, as a crash would.
func (p *Process) Stop() {
	p.killed.Do(func() { _ = p.process.Kill() })
	<-p.ended
}

// Freeze leaves the server's connections open and unanswered.
func (p *Process) Freeze() { _ = p.process.Signal(syscall.SIGSTOP) }

// Log returns what the server has printed.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

func (p *Process) awaitSocket(t testing.TB, network, address string) {
	t.Helper()
	Await(t, "a server on "+address, func() bool {
		select {
		case <-p.ended:
			t.Fatalf("the server for %s has ended", address)
		default:
		}
		connection, err := net.Dial(network, address)
		return err == nil && connection.Close() == nil
	})
}

// Await polls until something holds, and fails the test after a minute.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

// Setenv gives the test's own process a server's Env.
func Setenv(t testing.TB, env []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// freePorts returns ports that differ from each other.
func freePorts(t testing.TB, count int) (ports []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func writeFile(t testing.TB, dir, name, content string) string {
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
