package steplog

import (
	"slices"
	"strings"
	"testing"
)

func FuzzReaders(f *testing.F) {
	f.Add("BEGIN\t1.5\nEXEC\t/b\tninja\n0.1\t[1/2] Building C object a.o\n0.2\tFAILED: a.o\n0.2\ta.c:1:1: error: x\nEND\t2\t0.5\t1\n")
	f.Fuzz(func(t *testing.T, log string) {
		_, _ = Read(strings.NewReader(log), func([]byte, float64) {})
		Tail(strings.NewReader(log), 64)
		if lines, excerpt := slices.Collect(Output(strings.NewReader(log))), Excerpt(strings.NewReader(log)); len(lines) == 0 && len(excerpt) > 0 {
			t.Errorf("a log with no output has the excerpt %q", excerpt)
		}
	})
}
