package local

import (
	"cmp"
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
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/steplog"
	"rockbuild/recipes"
	"rockbuild/stage"
)

// hasRoom reports whether the disk of a folder has some bytes to spare, or does not say.
func hasRoom(dir string, bytes uint64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 || stat.Bavail*uint64(stat.Bsize) >= bytes
}

// explainFailure builds the report for a step that has just failed.
func explainFailure(s *step, message string) *event.Failure {
	b, name := s.builder, s.event.Step
	failure := &event.Failure{Message: message, Log: s.event.Path}
	if log, err := os.Open(failure.Log); err == nil {
		defer log.Close()
		failure.Excerpt = steplog.Excerpt(log)
		_, _ = log.Seek(0, 0)
		for line := range steplog.Output(log) {
			if failure.Hint = hintFor(b, name, line); failure.Hint != "" {
				break
			}
		}
	}
	// Many projects ask git and do without its answer. Those that cannot fail as they take the text apart.
	if failure.Hint == "" && s.askedGit && regexp.MustCompile(`(?i)\bgit\b|version|\((string|list|math)\)`).MatchString(strings.Join(failure.Excerpt, "\n")) {
		failure.Hint = "The step ran git, but steps work on a copy of the source that has no .git, so `git describe` finds nothing. " +
			fmt.Sprintf("If the project wants its version from there, give it by a define or a patch (%s).", b.Node.At)
	}
	if failure.Hint == "" && !hasRoom(string(b.Dir), 1<<20) { // not every tool says so, and the log may be cut short
		failure.Hint = event.DiskFullHint
	}
	script := b.Dir.Script(name)
	if fsx.WriteFile(script, repeatScript(s.last, b.variables(name, s.last.Env))) == nil {
		failure.Repeat = shellquote.Join("sh", script)
	}
	return failure
}

// hintFor recognises the faults that come from how rockbuild runs a step.
func hintFor(b *builder, step event.Step, line string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
	}
	confined := confinementOf(b, step) != nil
	optOut := fmt.Sprintf("or set unconfined = true for %s (%s).", b.Node.Name, b.Node.At)
	switch {
	case has("No space", "Disk quota exceeded"): // CMake wraps the rest of the sentence
		return event.DiskFullHint
	case step == event.Install && has(stage.Prefix) && !has("-- ", stage.RPathReserve(), b.Dir.Install()):
		return destdirHint(b.Node)
	case confined && has("Couldn't connect to server", "Could not connect to server", "Failed to connect to", "Could not resolve host", "Couldn't resolve host",
		"Each download failed", "DOWNLOAD cannot compute hash", "Failed to clone repository", "urlopen error"):
		return "The project tried to download something, and steps have no network. Give it what it wants as a dependency, " + optOut
	case confined && has("Permission denied", "Invalid cross-device link"):
		return "Steps may write only inside " + string(b.Dir) + " and may open no TCP connection. Mend the project, " + optOut
	}
	return ""
}

func destdirHint(node *recipes.Node) string {
	return fmt.Sprintf("The project's install rules seem to ignore DESTDIR. Set install.destdir = false for %s (%s).", node.Name, node.At)
}

// refusedInstall is the error for an install step that tried to write to the prefix itself. It may have gone on as if that had worked.
func refusedInstall(s *step, path string) error {
	failure := explainFailure(s, fmt.Sprintf("install tried to write %s, where it would be lost", path))
	s.event.ExitCode, failure.Hint = cmp.Or(s.event.ExitCode, 1), destdirHint(s.builder.Node)
	return failure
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
