package launcher

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
)

// With noteVariable set, the launcher only runs its command, and then writes a note of what that relied on.
// The value is the note's path, or "-" for a last line of standard error that starts with noteMark.
const (
	noteVariable               = "ROCKBUILD_NOTE"
	noteMark                   = "\x1erockbuild note "
	noteFormat   record.Format = "rockbuild note 1"
)

// ReadNote returns the facts about the host that a command run under ROCKBUILD_NOTE relied on.
func ReadNote(path string) (facts.List, bool) {
	data, _ := os.ReadFile(path)
	return openNote(data)
}

func openNote(data []byte) (facts.List, bool) {
	payload, ok := noteFormat.Open(data)
	return facts.List(payload), ok
}

func runForNote(in *invocation, to string) (int, error) {
	_ = os.Unsetenv(noteVariable)
	command := exec.Command(in.program, in.given...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		return 126, err
	}
	code := exitCode(command.ProcessState)
	if to == "-" {
		in.scratch = append(in.scratch, in.depfile.path)
		if seen, ok := in.seenOf([]int{command.Process.Pid}, in.output); ok && code == 0 {
			fmt.Fprintln(os.Stderr, noteMark+base64.StdEncoding.EncodeToString(noteFormat.Seal([]byte(seen))))
		}
		return code, nil
	}
	seen, ok := facts.SeenOf(command.Process.Pid)
	if !ok {
		return code, nil
	}
	onHost := seen.Rewrite(func(path string) (string, bool) { return path, !fsx.Within(path, in.config.BuildDir) })
	return code, os.WriteFile(to, noteFormat.Seal([]byte(onHost.WithoutWayTo(in.config.BuildDir))), 0o666)
}
