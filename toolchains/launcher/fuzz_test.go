package launcher

import (
	"slices"
	"strings"
	"testing"

	"rockbuild/internal/record"
)

// Command lines and depfiles come from projects, so no text may crash the launcher.
func FuzzParsers(f *testing.F) {
	f.Add("-c a.c -o a.o -MD -MF a.d -I/b/n/src -Wl,-rpath,/b/x,-L -Xlinker")
	f.Add("a.o: a\\ b.h \\\n c$$.h\n#include \"x.h\"\n#if __has_include(<y>)\n.incbin \"z\"\na.c:1: \x1b[1merror\x1b[")
	f.Fuzz(func(t *testing.T, text string) {
		l := newLayout(&Config{BuildDir: "/b", ID: "n", Node: "n"}, "/b/n/build")
		parse(Compiler{Family: GCC}, l, strings.Split(strings.ReplaceAll(text, "@", ""), " "))
		l.diagnostics([]byte(text))
		parseDepfile([]byte(text))
		splitWords(text)
		record.Decode([]byte(text), entryFields(new([]entry)))
		if text != "" && !strings.ContainsAny(text, "\\\n\r\t\x00:") {
			if got := parseDepfile([]byte("out: " + escapeForMake(text) + "\n")); !slices.Equal(got, []string{text}) {
				t.Errorf("%q came back from a depfile as %q", text, got)
			}
		}
	})
}
