package launcher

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
		if depth == maxResponseDepth || !isFile(arg[1:]) {
			return args, false
		}
		data, err := os.ReadFile(arg[1:])
		inner, ok := expandResponseFiles(splitWords(string(data)), depth+1)
		if err != nil || !ok {
			return args, false
		}
		expanded = append(expanded, inner...)
	}
	return expanded, true
}

// splitWords reads the quoting of response files and of `clang -###`. Unlike in a shell, a backslash escapes anything anywhere.
func splitWords(text string) (words []string) {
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

// shorten moves the bulk of a long command into response files. What hipcc must see for itself stays.
func (in *invocation) shorten(args []string) []string {
	size := 0
	for _, arg := range args {
		size += len(arg) + 1
	}
	if size <= maxCommandBytes || in.Family == NVCC {
		return args
	}
	isBulk := func(i int) bool {
		return (i == 0 || args[i-1] != "-o") && (hasPrefix(args[i], "-I", "-D", "-L", "-l", "-W", "-isystem") ||
			!strings.HasPrefix(args[i], "-") && languageOf(args[i], in.Family) == "" && (i == 0 || args[i-1] != "-x"))
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	var short []string
	for start, end := 0, 0; start < len(args); start = end {
		var text strings.Builder
		for end = start; end < len(args) && isBulk(end); end++ {
			text.WriteString(`"` + escape.Replace(args[end]) + "\"\n")
		}
		end = max(end, start+1)
		if text.Len() > 1<<10 {
			// hipcc cuts the argument at each "@", which the folder of a variant holds.
			if path := in.relative(in.scratchFile("rsp")); os.WriteFile(path, []byte(text.String()), 0o600) == nil {
				short = append(short, "@"+path)
				continue
			}
		}
		short = append(short, args[start:end]...)
	}
	return short
}
