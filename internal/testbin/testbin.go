// Package testbin builds the real rockbuild binary for tests.
package testbin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Main is a TestMain that builds rockbuild and puts it first on PATH.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "rockbuild-bin")
	if err == nil {
		build := exec.Command("go", "build", "-trimpath", "-o", filepath.Join(dir, "rockbuild"), "rockbuild/cmd/rockbuild")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = build.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building rockbuild:", err)
		os.Exit(1)
	}
	_ = os.Chmod(dir, 0o755) // some tests run it as another user
	_ = os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// Lacks ends a test that needs a program which is not installed. In CI that is a failure, since the project installs what it needs.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}
