package steplog

import (
	"bufio"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Output yields the lines that a log's commands printed, without their times. Very long ones are cut.
func Output(log io.Reader) iter.Seq[string] {
	const longest = 2000
	return func(yield func(string) bool) {
		in := bufio.NewReaderSize(log, longest)
		for {
			line, more, err := in.ReadLine()
			if err != nil {
				return
			}
			stamp, text, _ := strings.Cut(string(line), "\t")
			for more {
				_, more, _ = in.ReadLine()
			}
			if stamp != "BEGIN" && stamp != "EXEC" && stamp != "END" && !yield(text) {
				return
			}
		}
	}
}

// Excerpt returns the first real error in a log with its context, or the last lines if none stands out.
func Excerpt(log io.Reader) []string {
	const before, after, tail = 6, 14, 20
	var (
		isError = regexp.MustCompile(`(^|[ :])(error|ERROR)( [A-Z]+\d+)?: |^CMake Error|undefined reference to|multiple definition of|` +
			`cannot find -l|^Traceback |\*\*\* (No rule|missing separator)|\*\*\*(Failed|Timeout|Exception)|\[  FAILED  \]`)
		progress = regexp.MustCompile(`^(\[\d+/\d+\] |\[ *\d+%\] |-- |checking |ninja: build stopped)`)
		context  []string // the lines since the last sign of progress
		recent   []string
		excerpt  []string
		left     int
		inFailed bool // Ninja named the command that failed, so earlier "errors" were harmless
	)
	for line := range Output(log) {
		recent = keepLast(append(recent, line), tail)
		switch {
		case !inFailed && strings.HasPrefix(line, "FAILED: "):
			excerpt, left, inFailed = []string{line}, before+after, true
		case left > 0 && progress.MatchString(line):
			left = 0
		case left > 0 && inFailed && len(excerpt) > before && !slices.ContainsFunc(excerpt, isError.MatchString):
			// Warnings may come first: slide past them, keeping the line that names the command.
			excerpt = append(append(excerpt[:1], excerpt[2:]...), line)
			left = after
		case left > 0:
			excerpt, left = append(excerpt, line), left-1
		case excerpt != nil:
		case progress.MatchString(line):
			context = nil
		case mayBeError(line) && isError.MatchString(line):
			excerpt, left = append(context, line), after
		default:
			context = keepLast(append(context, line), before)
		}
		if inFailed && left == 0 {
			break
		}
	}
	if excerpt == nil {
		return recent
	}
	return excerpt
}

// mayBeError spares most lines of a huge log the regular expression.
func mayBeError(line string) bool {
	return slices.ContainsFunc([]string{"rror", "ERROR", "undefined", "multiple", "cannot", "Traceback", "***", "FAILED"},
		func(word string) bool { return strings.Contains(line, word) })
}

func keepLast(lines []string, n int) []string { return lines[max(0, len(lines)-n):] }
