package orchestrator

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/steplog"
	"rockbuild/stage"
)

// A Failure says why a node failed and what to do next.
type Failure struct {
	Message string   `json:"message"`
	Excerpt []string `json:"excerpt,omitempty"` // the first real error, with its context
	Hint    string   `json:"hint,omitempty"`
	Log     string   `json:"log,omitempty"`
	Repeat  string   `json:"repeat,omitempty"` // a shell command that runs the step again as it was
}

func (f *Failure) Error() string { return f.Message }

const diskFullHint = "The disk is full. Free some space (`rockbuild cache prune` may help) and run again: the build resumes."

// explainFullDisk gives the remedy for one of rockbuild's own writes that found no room. It leaves other errors alone.
func explainFullDisk(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		first, _, _ := strings.Cut(err.Error(), "\n")
		return &Failure{Message: first, Hint: diskFullHint}
	}
	return err
}

// hasRoom reports whether the disk of a folder has some bytes to spare, or does not say.
func hasRoom(dir string, bytes uint64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 || stat.Bavail*uint64(stat.Bsize) >= bytes
}

// explainFailure builds the report for a step that has just failed.
func (b *builder) explainFailure(name Step, step buildsys.Step, env stepEnvironment, message string) *Failure {
	failure := &Failure{Message: message, Log: b.run.dir.Log(b.task.node.ID, name)}
	if log, err := os.Open(failure.Log); err == nil {
		defer log.Close()
		failure.Excerpt = steplog.Excerpt(log)
		_, _ = log.Seek(0, 0)
		for line := range steplog.Output(log) {
			if failure.Hint = b.hintFor(name, line); failure.Hint != "" {
				break
			}
		}
	}
	if failure.Hint == "" && !hasRoom(string(b.task.dir), 1<<20) { // not every tool says so, and the log may be cut short
		failure.Hint = diskFullHint
	}
	script := b.task.dir.script(name)
	if fsx.WriteFile(script, repeatScript(step, env)) == nil {
		failure.Repeat = shellquote.Join("sh", script)
	}
	return failure
}

// hintFor recognises the faults that come from how rockbuild runs a step.
func (b *builder) hintFor(step Step, line string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
	}
	confined := b.confinement(step) != nil
	optOut := fmt.Sprintf("or set unconfined = true for %s (%s).", b.task.node.Name, b.task.node.At)
	switch {
	case has("No space", "Disk quota exceeded"): // CMake wraps the rest of the sentence
		return diskFullHint
	case step == Install && has(stage.Prefix) && !has("-- ", stage.RPathReserve(), b.task.dir.install()):
		return fmt.Sprintf("The project's install rules seem to ignore DESTDIR. Set install.destdir = false for %s (%s).", b.task.node.Name, b.task.node.At)
	case confined && has("Couldn't connect to server", "Could not connect to server", "Failed to connect to", "Could not resolve host", "Couldn't resolve host",
		"Each download failed", "DOWNLOAD cannot compute hash", "Failed to clone repository", "urlopen error"):
		return "The project tried to download something, and steps have no network. Give it what it wants as a dependency, " + optOut
	case confined && has("Permission denied", "Invalid cross-device link"):
		return "Steps may write only inside " + string(b.task.dir) + " and may open no TCP connection. Mend the project, " + optOut
	}
	return ""
}

// repeatScript returns a shell script that runs a step in its exact environment. What came from the user's shell it takes from its own caller.
func repeatScript(step buildsys.Step, env stepEnvironment) []byte {
	var script strings.Builder
	script.WriteString("#!/bin/sh\n# Repeats the step. With arguments, runs those in the step's folder and environment.\nset -e\numask 022\n")
	var words []string
	for _, variable := range env.base.List() {
		words = append(words, shellquote.Join(variable))
	}
	isShellName := regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString
	for _, name := range slices.Sorted(maps.Keys(env.fromShell)) {
		if isShellName(name) {
			fmt.Fprintf(&script, "[ \"${%[1]s+set}\" ] || echo 'The step had %[1]s from your shell, and it is not set now.' >&2\n", name)
			words = append(words, fmt.Sprintf(`${%[1]s+"%[1]s=$%[1]s"}`, name))
		}
	}
	for _, variable := range env.own {
		words = append(words, shellquote.Join(variable))
	}
	script.WriteString("step() {\n  env -i \\\n    " + strings.Join(words, " \\\n    ") + " \\\n    \"$@\"\n}\n")
	for i, command := range step.Commands {
		script.WriteString(shellquote.Join("cd", command.Dir) + "\n")
		if i == 0 {
			script.WriteString("if [ $# -gt 0 ]; then step \"$@\"; exit; fi\n")
		}
		script.WriteString("step " + shellquote.Join(command.Args...) + "\n")
	}
	return []byte(script.String())
}
