// Package launcher is the one place where compiles and links are controlled.
// A build system runs it in front of the compiler:
//
//	DIR/rockbuild-launch COMPILER ARG...
//
// where rockbuild-launch is a link to the rockbuild binary, and DIR/launch.json holds a cmdline.Config.
package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
)

// Main runs the command args[1:] and returns its exit code. args[0] is the launcher's own name.
// A command that neither compiles nor links replaces this process.
func Main(args []string) int {
	code, err := launch(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmdline.ProgramName, err)
		return max(code, 1)
	}
	return code
}

func launch(args []string) (int, error) {
	if len(args) < 2 {
		return 2, errors.New("no command to run. Usage: " + cmdline.ProgramName + " COMPILER ARG")
	}
	argv := dropWrappers(args[1:])
	if argv[0] == ":" {
		return 0, nil
	}
	program, err := lookPath(argv[0])
	if err != nil {
		return 127, err
	}
	config, err := readConfig(args[0])
	if err != nil {
		return 1, err
	}
	cwd, err := syscall.Getwd() // unlike os.Getwd, free of symbolic links
	if err != nil {
		return 1, fmt.Errorf("the working directory: %w", err)
	}
	in := cmdline.NewInvocation(config, cwd, program, argv[1:])
	if to := os.Getenv(memory.NoteVariable); to != "" {
		return runForNote(in, to)
	} else if in.Mode == cmdline.Asking {
		return 126, fmt.Errorf("%s: %w", program, syscall.Exec(program, argv, os.Environ()))
	}
	defer in.RemoveScratch()
	return perform(in)
}

// dropWrappers removes the launchers that a project put before the compiler. A
// second cache would answer from keys that the launcher does not control.
func dropWrappers(argv []string) []string {
	for len(argv) > 1 && !strings.HasPrefix(argv[1], "-") &&
		slices.Contains([]string{"ccache", "sccache", cmdline.ProgramName}, filepath.Base(argv[0])) {
		argv = argv[1:]
	}
	return argv
}

// lookPath finds a program as a shell does, which also accepts relative folders on PATH.
func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrDot) {
		return filepath.Abs(path)
	}
	return path, err
}

func readConfig(self string) (*cmdline.Config, error) {
	self, err := lookPath(self)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(filepath.Dir(self), cmdline.ConfigName)
	config, err := fsx.ReadJSON[cmdline.Config](path)
	if err != nil {
		return nil, fmt.Errorf("%s is unusable (%w). `rockbuild run` writes it again", path, err)
	}
	config.Dir = filepath.Dir(self)
	return &config, nil
}
