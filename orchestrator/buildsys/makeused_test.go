package buildsys

import (
	"os"
	"slices"
	"testing"

	"rockbuild/recipes"
)

func TestScanMakefiles(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"Makefile": `# $(DESTDIR) is only in a comment
include /etc/example/site.mk
VERSION := $(shell describe-version --short)
FLAGS = ` + "`old-config --cflags`" + `
DATA = /usr/share/example/table
UNUSED = never-run /usr/share/example/unused
table.c: $(DATA)
	-$(Q)LANG=C $(PYTHON) make-table | \
	  formatter >$@
	if true; then $(srcdir)/convert.pl; fi
	$(CC) $(FLAGS) -c table.c
dist-zip:
	zip -r all.zip .
`,
		"tools.mk":   "Q = @\nPYTHON ?= $(INTERPRETER) -B\nINTERPRETER = python3\nsrcdir = .\n",
		"convert.pl": "#!/usr/bin/env perl\n",
		"grammar.y":  "",
	} {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	found, err := scanMakefiles(&Project{Node: &recipes.Node{}, Build: dir})
	if err != nil || found.usesDestdir {
		t.Fatalf("error %v, usesDestdir %v", err, found.usesDestdir)
	}
	all := slices.Concat(found.Programs, found.Sought)
	for _, want := range []string{"/etc/example/site.mk", "describe-version", "old-config", "/usr/share/example/table", "python3", "formatter", "perl", "yacc"} {
		if !slices.Contains(all, want) {
			t.Errorf("%s is missing from %v", want, all)
		}
	}
	for _, unwanted := range []string{"zip", "never-run", "/usr/share/example/unused"} {
		if slices.Contains(all, unwanted) {
			t.Errorf("%s is in %v", unwanted, all)
		}
	}
}
