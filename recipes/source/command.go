package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"rockbuild/internal/secret"
)

// command prepares a helper program. It has a session of its own, so that it
// cannot prompt on the terminal and its children end with it.
func command(ctx context.Context, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(slices.Clip(env), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// run returns a program's output. The error for a failed program is what it said.
func run(ctx context.Context, env []string, stdin io.Reader, name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, env, name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	switch {
	case errors.Is(err, exec.ErrWaitDelay): // a credential cache or an ssh master stays behind
		err = nil
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("%w. Install %s", err, name)
	case err != nil && stderr.Len() > 0:
		err = errors.New(complaint(stderr.String()))
	}
	return stdout.String(), err
}

// complaint puts what a program said on one line. It leaves out the warning that apt gives root, whatever else happens.
func complaint(said string) string {
	var words []string
	for line := range strings.Lines(said) {
		if !strings.HasPrefix(line, "W: Download is performed unsandboxed") {
			words = append(words, strings.Fields(line)...)
		}
	}
	return secret.Redact(strings.Join(words, " "))
}
