package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
)

const repository = "../../"

// read returns the files that some globs match, by path.
func read(t *testing.T, globs ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[path] = string(data)
		}
	}
	if len(texts) == 0 {
		t.Fatalf("nothing matches %v", globs)
	}
	return texts
}

func pages(t *testing.T) map[string]string { return read(t, repository+"*.md", repository+"docs/*.md") }

// captures lists the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func prose(page string) string { return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "") }

func shellBlocks(page string) string {
	return strings.Join(captures("(?s)```(?:sh|console)\n(.*?)```", page), "")
}

func TestLinksInTheManual(t *testing.T) {
	for path, page := range pages(t) {
		for _, link := range captures(`\]\(([^):\s]+)\)`, prose(page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, link)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)[target]), anchor) {
				t.Errorf("%s links to %s, which has no such heading", path, link)
			}
		}
	}
}

// anchors are made from headings as GitHub does it.
func anchors(page string) (names []string) {
	for _, heading := range captures(`(?m)^#+ (.*)`, prose(page)) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return names
}

func TestMakeTargetsInTheManual(t *testing.T) {
	// These two are what rockbuild runs in other projects.
	targets := []string{"check", "install"}
	for _, makefile := range read(t, repository+"Makefile", repository+"make/*.mk") {
		targets = append(targets, captures(`(?m)^([\w-]+):`, makefile)...)
	}
	for path, page := range pages(t) {
		for _, target := range append(captures("`make ([a-z][\\w-]*)", page), captures(`(?m)(?:^|[$&] )make ([a-z][\w-]*)`, shellBlocks(page))...) {
			if !slices.Contains(targets, target) {
				t.Errorf("%s names `make %s`, which is no target", path, target)
			}
		}
	}
}

func TestCommandsInTheManual(t *testing.T) {
	var checked int
	for path, page := range pages(t) {
		checked += checkCommandLines(t, path, shellBlocks(page)+strings.Join(captures("`(rockbuild [^`]*--[^`]+)`", prose(page)), "\n"))
	}
	if checked < 20 {
		t.Errorf("only %d command lines were found", checked)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for queue := []*cobra.Command{newRoot()}; len(queue) > 0; queue = queue[1:] {
		command := queue[0]
		if command.Hidden {
			continue
		}
		queue = append(queue, command.Commands()...)
		if path := command.CommandPath(); !strings.Contains(command.Example, path) || checkCommandLines(t, path, command.Example) == 0 {
			t.Errorf("the help of %s has no example of it", path)
		}
	}
}

func newRoot() *cobra.Command { return (&app{}).rootCommand() }

// checkCommandLines parses each call of rockbuild in a script as the binary would, and counts them.
func checkCommandLines(t *testing.T, place, script string) int {
	t.Helper()
	const call = `(?m)(?:^[ \t]*|\$ |\(|&& |/)rockbuild ((?:'[^'\n]*'|"[^"\n]*"|[^'"|#;&<>)\n])+)`
	lines := captures(call, strings.ReplaceAll(script, "\\\n", " "))
	for _, line := range lines {
		root := newRoot()
		root.InitDefaultHelpCmd()
		root.InitDefaultCompletionCmd()
		words, err := shellquote.Split(line)
		var command *cobra.Command
		if err == nil {
			command, words, err = root.Find(words)
		}
		if err == nil {
			command.InitDefaultHelpFlag()
			command.InitDefaultVersionFlag()
			err = command.ParseFlags(words)
		}
		if err == nil && command.HasSubCommands() {
			err = cobra.NoArgs(command, command.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: rockbuild %s: %v", place, line, err)
		}
	}
	return len(lines)
}
