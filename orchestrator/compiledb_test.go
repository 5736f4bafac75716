package orchestrator

import (
	"slices"
	"testing"
)

func TestCompileCommandNamesUserFiles(t *testing.T) {
	const origin = "/home/it's mine"
	want := []string{"cc", "-I" + origin, "-I" + origin + "/include", "-I/b/n/srcs", "-I../../other/src", `-DA="b c"`, "-c", origin + "/a.c"}
	for _, c := range []compileCommand{
		{File: "../src/a.c", Command: `rockbuild-launch cc -I../src -I../src/include -I/b/n/srcs -I../../other/src '-DA="b c"' -c ../src/a.c`},
		{File: origin + "/a.c", Command: `cc -I` + origin + ` -I/b/n/src/include -I/b/n/srcs -I../../other/src -DA="\"b c\"" -c ` + origin + `/a.c`},
	} {
		c.Directory = "/b/n/build"
		if c.nameUserFiles("/b/n/src", origin); !slices.Equal(c.Arguments, want) || c.File != origin+"/a.c" {
			t.Errorf("got %q for %s", c.Arguments, c.File)
		}
	}
}
