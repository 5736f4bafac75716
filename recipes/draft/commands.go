package draft

import (
	"iter"
	"regexp"
	"strings"
	"sync"
)

// A command is one call in a CMake file, with its name in lower case.
type command struct {
	name string
	args []string
}

// token matches the opening of a bracket comment or argument, a line comment, a quoted argument, a parenthesis or a word.
var token = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)#?\[(=*)\[|#[^\n]*|"(?:[^"\\]|\\.)*"|[()]|(?:[^\s()#"\\]|\\.)+`)
})

// commands yields the calls in a CMake file. It passes over what it cannot read: CMake will report that.
func commands(text string) iter.Seq[command] {
	return func(yield func(command) bool) {
		var current command
		for rest, depth := strings.TrimPrefix(text, "\ufeff"), 0; ; {
			at := token().FindStringSubmatchIndex(rest)
			if at == nil {
				return
			}
			word, isComment := rest[at[0]:at[1]], rest[at[0]] == '#'
			if rest = rest[at[1]:]; at[2] >= 0 {
				word, rest, _ = strings.Cut(rest, "]"+strings.Repeat("=", at[3]-at[2])+"]")
			}
			switch {
			case isComment:
			case word == "(" && at[2] < 0:
				if depth++; depth > 1 {
					current.args = append(current.args, word)
				}
			case word == ")" && at[2] < 0 && depth > 0:
				if depth--; depth == 0 && !yield(current) {
					return
				} else if depth > 0 {
					current.args = append(current.args, word)
				}
			case depth == 0:
				current = command{name: strings.ToLower(word)}
			default:
				current.args = append(current.args, strings.Trim(word, `"`))
			}
		}
	}
}
