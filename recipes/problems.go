package recipes

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxProblems bounds a report, and so the time spent on suggestions.
const maxProblems = 100

// A Problem is one fault in a recipe file or in what was asked of it.
type Problem struct {
	At      Position // zero for a fault in a flag or an argument
	Message string   // the fact and the remedy
}

func (p Problem) String() string {
	switch {
	case p.At.File == "":
		return p.Message
	case p.At.Line == 0:
		return p.At.File + ": " + p.Message
	}
	return p.At.String() + ": " + p.Message
}

// Problems is the type of every error that this package returns.
type Problems []Problem

func (p Problems) Error() string {
	var lines []string
	for _, problem := range p {
		lines = append(lines, problem.String())
	}
	if p.full() {
		lines = append(lines, fmt.Sprintf("Only the first %d problems are shown.", maxProblems))
	}
	return strings.Join(lines, "\n")
}

func (p Problems) full() bool { return len(p) >= maxProblems }

// add notes a problem once, however many releases or heirs of a recipe have it.
func (p *Problems) add(at Position, format string, args ...any) {
	if p.full() {
		return
	}
	// A wrapped message may end its own sentence.
	message := fmt.Sprintf(format, args...)
	if strings.HasSuffix(message, "?.") || strings.HasSuffix(message, "..") {
		message = message[:len(message)-1]
	}
	if problem := (Problem{at, message}); !slices.Contains(*p, problem) {
		*p = append(*p, problem)
	}
}

// err returns the problems in file order, or nil.
func (p Problems) err() error {
	if len(p) == 0 {
		return nil
	}
	slices.SortFunc(p, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), a.At.Line-b.At.Line, cmp.Compare(a.Message, b.Message))
	})
	return p
}

// A suggestion prints the known name that is nearest to a wrong one, or else a
// general remedy. It searches only when it is printed.
type suggestion struct {
	wrong     string
	known     iter.Seq[string]
	otherwise string // empty lists the known names
}

func (s suggestion) String() string {
	known := slices.Sorted(s.known)
	best, limit := "", min(len(s.wrong)/3+1, len(s.wrong)-1, 3)
	for _, name := range known {
		if max(len(name)-len(s.wrong), len(s.wrong)-len(name)) > limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(s.wrong), strings.ToLower(name)); d <= limit {
			best, limit = name, d-1
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("Did you mean %q?", best)
	case s.otherwise != "":
		return s.otherwise
	case len(known) == 0:
		return "None is defined."
	}
	return "Use one of: " + strings.Join(known, ", ") + "."
}

func suggest[V any](wrong string, known map[string]V) suggestion {
	return suggestion{wrong: wrong, known: maps.Keys(known)}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func sortedSet(list []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(list)))
}
