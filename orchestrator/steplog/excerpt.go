package steplog

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A rank says how sure it is that a line is why a step failed.
type rank int

const (
	harmless   rank = iota
	mention         // it says "error", as probes and scripts that then go on also do
	diagnostic      // a compiler's or a linker's
	verdict         // the build system's own
)

// The lines of an excerpt around the error, and of one that has no error.
const before, after, tail = 6, 14, 20

// Excerpt returns the first real error in a log with its context, or the last lines if none stands out.
func Excerpt(log io.Reader) []string {
	var s search
	for line := range Output(log) {
		if s.read(line); s.left == 0 && s.rank == verdict && s.failed != nil {
			break
		}
	}
	if s.best == nil {
		return s.last(tail)
	}
	return s.best
}

// A search holds the best excerpt so far.
type search struct {
	best []string
	rank rank
	left int // lines that best still takes

	failed  []string // Ninja's line that names the command that failed
	stopped bool     // make has given up, so what follows is an effect

	recent  [tail]string // a ring
	count   int
	context int // lines since the last sign of progress
}

func (s *search) read(line string) {
	s.recent[s.count%tail] = line
	s.count++
	s.context++
	found := rankOf(line)
	undecided := s.failed == nil && !s.stopped
	switch {
	case strings.HasPrefix(line, "FAILED: "):
		if s.left = 0; s.failed == nil { // so any earlier error was harmless
			s.best, s.rank, s.left, s.stopped = []string{line}, harmless, before+after, false
		} else if s.rank == diagnostic {
			s.rank = verdict // the first failure is explained
		}
		s.failed, s.context = []string{line}, 0
	case isProgress(line):
		if s.left, s.context = 0, 0; s.failed != nil {
			s.rank = max(s.rank, mention) // what other jobs mention does not replace the failed one's output
		} else if undecided && s.rank == mention {
			s.best, s.rank = nil, harmless
		}
	case undecided && strings.HasSuffix(line, " (ignored)"):
		s.best, s.rank, s.left = nil, harmless, 0
	case undecided && strings.Contains(line, "make") && strings.Contains(line, ": *** ["):
		if s.left > 0 {
			s.best = append(s.best, line)
		} else if s.rank < diagnostic {
			s.take(mention)
		}
		s.stopped, s.left = true, 0
	case found > s.rank && !s.stopped, undecided && found == mention && s.rank == mention && s.left == 0:
		s.take(found)
	case s.left > 0:
		s.best, s.left = append(s.best, line), s.left-1
	}
}

// take makes the last line the error.
func (s *search) take(found rank) {
	s.best, s.rank, s.left = slices.Concat(s.failed, s.last(min(s.context, before+1))), found, after
}

func (s *search) last(n int) (lines []string) {
	for i := max(0, s.count-n); i < s.count; i++ {
		lines = append(lines, s.recent[i%tail])
	}
	return lines
}

func isProgress(line string) bool {
	if counter, ok := strings.CutPrefix(line, "["); ok {
		counter, _, ok = strings.Cut(counter, "] ")
		return ok && strings.ContainsAny(counter, "/%") && strings.Trim(counter, "0123456789/% ") == ""
	}
	return strings.HasPrefix(line, "-- ") || strings.HasPrefix(line, "checking ") || strings.HasPrefix(line, "ninja: build stopped")
}

// compilerError matches neither the source lines that warnings quote nor the indented body of a CMake warning.
var compilerError = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\s"][^"]*:\d+: (fatal )?(error|ERROR): `) })

// rankOf looks for words first, which spares most lines of a huge log the regular expression.
func rankOf(line string) rank {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
	}
	stars := has("***")
	switch {
	case strings.HasPrefix(line, "CMake Error"), strings.HasPrefix(line, "configure: error: "), stars && has("***Failed", "***Timeout", "***Exception"):
		return verdict
	case stars && has("*** No rule", "*** missing separator"), strings.HasPrefix(line, "[  FAILED  ]"):
		return diagnostic
	case strings.HasPrefix(line, "Traceback "):
		return mention
	case !has(": ") || has("warning: ", "note: "):
		return harmless
	case has("undefined reference to", "multiple definition of", "cannot find -l"):
		return diagnostic
	case !has("rror: ", "ERROR: "):
		return harmless
	case compilerError().MatchString(line):
		return diagnostic
	}
	return mention
}
