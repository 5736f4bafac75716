package launcher

import (
	"slices"
	"strings"
	"testing"

	"rockbuild/internal/record"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
)

// Command lines and depfiles come from projects, so no text may crash the launcher.
func FuzzParsers(f *testing.F) {
	f.Add("-c a.c -o a.o -MD -MF a.d -I/b/n/src -Wl,-rpath,/b/x,-L -Xlinker")
	f.Add("a.o: a\\ b.h \\\n c$$.h\n#include \"x.h\"\n#if __has_include(<y>)\n.incbin \"z\"\na.c:1: \x1b[1merror\x1b[")
	f.Fuzz(func(t *testing.T, text string) {
		l := cmdline.NewLayout(&cmdline.Config{BuildDir: "/b", ID: "n", Node: "n"}, "/b/n/build")
		cmdline.Parse(cmdline.Compiler{Family: cmdline.GCC}, l, strings.Split(strings.ReplaceAll(text, "@", ""), " "))
		l.Diagnostics([]byte(text))
		cmdline.ParseDepfile([]byte(text))
		cmdline.SplitWords(text)
		record.Decode([]byte(text), memory.EntryFields(new([]memory.Entry)))
		if text != "" && !strings.ContainsAny(text, "\\\n\r\t\x00:") {
			if got := cmdline.ParseDepfile([]byte("out: " + cmdline.EscapeForMake(text) + "\n")); !slices.Equal(got, []string{text}) {
				t.Errorf("%q came back from a depfile as %q", text, got)
			}
		}
	})
}
