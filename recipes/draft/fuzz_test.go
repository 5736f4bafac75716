package draft

import (
	"strings"
	"testing"
)

func FuzzCommands(f *testing.F) {
	f.Add("project(a \"b\\\"\" [=[c]=]) # d\n#[[e]] if((A) OR B)\nfind_package(${X}")
	f.Fuzz(func(t *testing.T, text string) {
		left := strings.Count(text, "(")
		for range commands(text) {
			if left--; left < 0 {
				t.Fatal("more commands than opening brackets")
			}
		}
	})
}
