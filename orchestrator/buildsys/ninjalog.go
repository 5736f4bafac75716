package buildsys

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"rockbuild/internal/fsx"
)

const ninjaLog = "/.ninja_log"

// loggedOutput reads a line of Ninja's log. It gives "" for the header. A rule that leaves no file always runs.
func loggedOutput(line string) (output string, leftFile bool) {
	if fields := strings.Split(line, "\t"); len(fields) == 5 {
		return fields[3], fields[2] != "0"
	}
	return "", false
}

// RanCustomCommands reports whether a Ninja tree holds a custom command's output.
// Projects seldom declare all that such a command reads, not even the generator that it runs.
func RanCustomCommands(build string) bool { return ranCustom(build, false) }

// ranCustom is RanCustomCommands, and with orTargets also counts the commands that run in every build.
func ranCustom(build string, orTargets bool) bool {
	log, _ := os.ReadFile(build + ninjaLog)
	made := map[string]bool{}
	for line := range strings.Lines(string(log)) {
		if output, leftFile := loggedOutput(line); leftFile || orTargets {
			made[output] = true
		}
	}
	names, _ := fs.Glob(os.DirFS(build), "CMakeFiles/*.ninja")
	for _, name := range append(names, "build.ninja") {
		rules, _ := os.ReadFile(build + "/" + name)
		for line := range strings.Lines(string(rules)) {
			if outputs, _, custom := strings.Cut(line, ": CUSTOM_COMMAND"); custom {
				for _, output := range ninjaWords(strings.TrimPrefix(outputs, "build ")) {
					if made[output] {
						return true
					}
				}
			}
		}
	}
	return false
}

// ForgetMissing takes the files that are gone out of Ninja's log. Otherwise
// an old line would vouch for what a failed or killed command leaves in their place.
func ForgetMissing(build string) error {
	log, err := os.ReadFile(build + ninjaLog)
	if err != nil {
		return nil //nolint:nilerr // not a Ninja tree, or nothing is built
	}
	var kept []byte
	for line := range strings.Lines(string(log)) {
		output, leftFile := loggedOutput(line)
		if !filepath.IsAbs(output) {
			output = build + "/" + output
		}
		if !leftFile || fsx.Exists(output) {
			kept = append(kept, line...)
		}
	}
	return fsx.Update(build+ninjaLog, kept)
}

// ninjaWords splits a line of a Ninja file into its words, unescaped.
func ninjaWords(line string) []string {
	words := strings.Fields(strings.ReplaceAll(line, "$ ", "\x00"))
	for i, word := range words {
		words[i] = unescapeNinja(strings.ReplaceAll(word, "\x00", " "))
	}
	return words
}

func unescapeNinja(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	return strings.NewReplacer("$ ", " ", "$:", ":", "$$", "$").Replace(text)
}
