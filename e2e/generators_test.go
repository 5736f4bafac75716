package e2e

import "fmt"

// generators is the part of a world for a second graph. Its projects declare next to nothing of what their commands read and write.
type generators struct {
	Table, Tool, HostTable, Include, Header, Readme, Remark, Flag, Rule int
	Side, Extra, Makefiles, Step                                        bool
}

var generatorEdits = map[string]func(*world){
	"undeclared input":         func(w *world) { next(&w.Gen.Table, 0, 1, 2) },
	"source of a generator":    func(w *world) { next(&w.Gen.Tool, 0, 1) },
	"host file of a script":    func(w *world) { next(&w.Gen.HostTable, 0, 1) },
	"Fortran include":          func(w *world) { next(&w.Gen.Include, 0, 1) },
	"header unknown to make":   func(w *world) { next(&w.Gen.Header, 0, 1) },
	"file that nothing reads":  func(w *world) { next(&w.Gen.Readme, 0, 1) },
	"comment in a build file":  func(w *world) { next(&w.Gen.Remark, 0, 1) },
	"flag of one object":       func(w *world) { next(&w.Gen.Flag, 0, 1) },
	"second line of a rule":    func(w *world) { next(&w.Gen.Rule, 0, 1) },
	"undeclared output":        func(w *world) { w.Gen.Side = !w.Gen.Side },
	"source under a wildcard":  func(w *world) { w.Gen.Extra = !w.Gen.Extra },
	"generator of CMake":       func(w *world) { w.Gen.Makefiles = !w.Gen.Makefiles },
	"add or drop a build step": func(w *world) { w.Gen.Step = !w.Gen.Step },
}

func (g generators) files(root string) map[string]string {
	files := map[string]string{
		"recipes.toml": fmt.Sprintf(`
[recipes.tables]
source.path = "tables"
generator = %q
[recipes.plain]
source.path = "plain"
system = "make"
runtime_deps = ["tables"]
`, pick(g.Makefiles, "Unix Makefiles", "Ninja")),
		"host/table":    fmt.Sprintln(g.HostTable),
		"host/host.inc": fmt.Sprintf("integer, parameter :: n = %d\n", g.Include),

		"tables/README":    fmt.Sprintln(g.Readme),
		"tables/table.txt": fmt.Sprintln(g.Table),
		"tables/side.txt":  pick(g.Side, "#define SIDE 1\n", ""),
		"tables/CMakeLists.txt": fmt.Sprintf(`cmake_minimum_required(VERSION 3.16) # %d
project(tables C)
add_executable(tool tool.c)
add_custom_command(OUTPUT table.h COMMAND sh ${CMAKE_SOURCE_DIR}/table.sh ${CMAKE_SOURCE_DIR})
add_custom_command(OUTPUT tool.h COMMAND tool)
add_custom_command(OUTPUT f.o COMMAND sh ${CMAKE_SOURCE_DIR}/fortran.sh ${CMAKE_SOURCE_DIR})
add_library(tables STATIC user.c alone.c table.h tool.h f.o)
target_include_directories(tables PRIVATE ${CMAKE_BINARY_DIR} default)
%s
install(TARGETS tables)
install(FILES ${CMAKE_BINARY_DIR}/table.h DESTINATION include)
install(FILES ${CMAKE_BINARY_DIR}/step.txt DESTINATION share OPTIONAL)
`, g.Remark, pick(g.Step, "add_custom_target(step ALL COMMAND sh ${CMAKE_SOURCE_DIR}/step.sh)\nadd_dependencies(step tables)", "")),
		"tables/table.sh": `echo RAN table.sh
echo "#define TABLE $(cat $1/table.txt)" >table.h
! grep -q . $1/side.txt || cp $1/side.txt side.h
`,
		"tables/fortran.sh": "echo RAN fortran.sh\ncp $1/f.f90 . && gfortran -I" + root + "/host -c f.f90\n",
		"tables/f.f90":      "integer function f()\ninclude 'host.inc'\nf = n\nend\n",
		"tables/step.sh":    "echo RAN step.sh\ncat table.h tool.h >>step.txt\n",
		"tables/tool.c": fmt.Sprintf(`#include <stdio.h>
int main(void) { puts("RAN tool"); return fputs("#define TOOL %d\n", fopen("tool.h", "w")) < 0; }
`, g.Tool),
		"tables/default/side.h": "#define SIDE 0\n",
		"tables/user.c":         "#include <side.h>\n#include <table.h>\n#include <tool.h>\nint user = TABLE + 10 * TOOL + 100 * SIDE;\n",
		"tables/alone.c":        "int alone;\n",

		"plain/README": fmt.Sprintln(g.Readme),
		"plain/Makefile": fmt.Sprintf(`# %d
all: program
	$(MAKE) -C sub
program: $(patsubst %%.c,%%.o,$(sort $(wildcard *.c)))
	$(CC) -o $@ $^ -ltables
flagged.o: flagged.c
	$(CC) -DFLAG=%d -c $<
install:
	cp program sub/made $(DESTDIR)$(PREFIX)
`, g.Remark, g.Flag),
		"plain/main.c":       "#include <table.h>\nextern int user, f_(void);\nint main(void) { return TABLE + user + f_(); }\n",
		"plain/flagged.c":    "#include \"own.h\"\nint flagged = FLAG + 10 * OWN;\n",
		"plain/own.h":        fmt.Sprintf("#define OWN %d\n", g.Header),
		"plain/sub/Makefile": fmt.Sprintf("made:\n\tsh first.sh\n\techo %d >>made\n", g.Rule),
		"plain/sub/first.sh": "echo RAN first.sh\ncat " + root + "/host/table >made\n",
	}
	if g.Extra {
		files["plain/extra.c"] = "int extra = 1;\n"
	}
	return files
}

// commands gives, for each node and each of its commands that can be counted, all that the command depends on.
func (g generators) commands() map[string]map[string]string {
	tables := func(inputs ...any) string { return fmt.Sprint(g.Makefiles, inputs) }
	return map[string]map[string]string{
		"tables": {
			"table.sh": tables(g.Table, g.Side), "fortran.sh": tables(g.Include), "tool": tables(g.Tool), "step.sh": tables(g.Step, g.Table, g.Tool),
			"tool.c": tables(g.Tool), "user.c": tables(g.Table, g.Tool, g.Side), "alone.c": tables(),
		},
		"plain": {
			"first.sh": fmt.Sprint(g.HostTable), "main.c": fmt.Sprint(g.Table), "flagged.c": fmt.Sprint(g.Flag, g.Header), "extra.c": fmt.Sprint(g.Extra),
		},
	}
}
