package cmdline

import (
	"os"
	"strings"
)

const (
	maxResponseDepth = 16
	// maxCommandBytes leaves room below Linux's limit for one argument, which is what hipcc makes of a command.
	maxCommandBytes = 48 << 10
)

// expandResponseFiles replaces each @FILE by the arguments in it.
func expandResponseFiles(args []string, depth int) (expanded []string, ok bool) {
	for _, arg := range args {
		if !strings.HasPrefix(arg, "@") {
			expanded = append(expanded, arg)
			continue
		}
		if depth == maxResponseDepth || !IsFile(arg[1:]) {
			return args, false
		}
		data, err := os.ReadFile(arg[1:])
		inner, ok := expandResponseFiles(SplitWords(string(data)), depth+1)
		if err != nil || !ok {
			return args, false
		}
		expanded = append(expanded, inner...)
	}
	return expanded, true
}

// SplitWords reads the quoting of response files and of `clang -###`. Unlike in a shell, a backslash escapes anything anywhere.
func SplitWords(text string) (words []string) {
	var word []byte
	var quote byte
	started := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			word = append(word, text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n\f\v", c) >= 0:
			if started {
				words = append(words, string(word))
			}
			word, started = word[:0], false
			continue
		default:
			word = append(word, c)
		}
		started = true
	}
	if started {
		words = append(words, string(word))
	}
	return words
}
