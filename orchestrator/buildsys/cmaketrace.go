package buildsys

import (
	"bufio"
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"

	"rockbuild/recipes"
	"rockbuild/toolchains"
)

// CMake calls stat on each file that a glob finds or a custom command needs, only to learn whether it is a folder.
// An observer must take that for a use of the size, and so most edits would configure again. CMake's trace tells better.

// TraceFlag starts the argument that only a traced configure has.
const TraceFlag = "--trace-redirect="

// WithTrace returns a configure step that lists the commands which it runs in a file. It reports false if the build system cannot.
func WithTrace(p *Project, configure Step, file string) (Step, bool) {
	hasOwn := slices.ContainsFunc(p.Node.ConfigureArgs, func(arg string) bool { return strings.HasPrefix(arg, "--trace") })
	if p.Node.System != recipes.CMake || !toolchains.TraceFile.In(p.Tools["cmake"]) || hasOwn {
		return configure, false
	}
	command := configure.Commands[0]
	configure.Commands = []Command{{command.Dir, slices.Insert(slices.Clone(command.Args), 1, "--trace-expand", TraceFlag+file)}}
	return configure, true
}

// AskedForSizes reports whether a trace may have a command that gives a file's size, or its time, which follows from the content.
func AskedForSizes(trace string) bool {
	file, err := os.Open(trace)
	if err != nil {
		return true
	}
	defer file.Close()
	// Arguments are expanded, but lists are not taken apart.
	asks := regexp.MustCompile(`(?i: _*file)\(\W*(SIZE|TIMESTAMP)|IS_NEWER_THAN|(?i:cmake_language)\(\W*TRACE`)
	words := [][]byte{[]byte("SIZE"), []byte("TIMESTAMP"), []byte("IS_NEWER_THAN"), []byte("TRACE")}
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, 64<<20); lines.Scan(); {
		if line := lines.Bytes(); slices.ContainsFunc(words, func(word []byte) bool { return bytes.Contains(line, word) }) && asks.Match(line) {
			return true
		}
	}
	return lines.Err() != nil
}
