package steplog

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each case fails with real tools. The files are those of sources.
var failures = map[string]struct{ script, want, unwanted string }{
	"gcc, after warnings":   {"gcc -c warn.c bad.c", "first_mistake", ""},
	"clang, after warnings": {"clang-15 -c warn.c bad.c", "first_mistake", ""},
	"in colour":             {"gcc -fdiagnostics-color=always -c bad.c; seq 50; false", "first_mistake", "\x1b"},
	"linker":                {"sh probe.sh; seq 50; gcc link.c", "undefined reference to `absent'", "harmless"},
	"ninja":                 {"ninja -j1 bad.o", "FAILED: bad.o|first_mistake", "harmless|second_mistake"},
	"ninja, then others":    {"ninja -j1 -k0 mute.out other.out", "FAILED: mute.out|out of luck", "harmless"},
	"ninja around cmake":    {"ninja nested.out", "FAILED: nested.out|CMake Error|NoSuchPackage", "harmless"},
	"make":                  {"make bad.o", "first_mistake", "harmless|probe.c|second_mistake"},
	"make, with no error":   {"make mute", "out of luck|Error 1", "harmless"},
	"make, with no rule":    {"sh probe.sh; seq 50; make absent", "No rule to make target", "harmless"},
	"cmake":                 {"cmake -S . -B b", "CMake Error|NoSuchPackage", "harmless|probe.c"},
	"nothing stands out":    {"sh probe.sh; echo '-- going on'; seq 50; echo out of luck; false", "out of luck", "harmless"},
}

var sources = map[string]string{
	"probe.sh": "echo 'error: harmless'; echo 'Traceback (harmless):'",
	"probe.c":  "#error harmless\n",
	"warn.c":   strings.Repeat("#warning \"x.c:1: error: only quoted\"\n", 20) + "#warning error: only a warning\n",
	"bad.c":    "#include \"warn.c\"\nint a = first_mistake;\n#include \"warn.c\"\nint b = second_mistake;\n",
	"link.c":   "int absent(void); int main(void) { return absent(); }\n",
	"build.ninja": `rule run
  command = $line
  description = Making $out
build probed: run
  line = sh probe.sh; gcc -c probe.c; echo CMake Error: harmless; touch probed
build bad.o: run probed
  line = gcc -c bad.c
build mute.out: run
  line = echo out of luck; false
build other.out: run
  line = sh probe.sh
build nested.out: run
  line = cmake -S . -B b
`,
	"Makefile": "bad.o:\n\t@sh probe.sh\n\t-gcc -c probe.c\n\tgcc -c bad.c\nmute:\n\t@sh probe.sh; seq 50; echo out of luck; false\n",
	"CMakeLists.txt": `cmake_minimum_required(VERSION 3.16)
project(p NONE)
message(STATUS "Probing")
execute_process(COMMAND sh probe.sh)
message(WARNING "x.c:1: error: harmless")
execute_process(COMMAND gcc -c probe.c)
message(STATUS "Probed")
find_package(NoSuchPackage CONFIG REQUIRED)
`,
}

func TestExcerptFindsTheFirstRealError(t *testing.T) {
	for name, test := range failures {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range sources {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			command := exec.Command("sh", "-c", test.script)
			command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
			output, err := command.CombinedOutput()
			if err == nil {
				t.Fatalf("it did not fail:\n%s", output)
			}
			lines := Excerpt(strings.NewReader(write(t, dir, command.Args, bytes.NewReader(output))))
			excerpt := strings.Join(lines, "\n")
			wrong := len(lines) > 2+before+after
			for want := range strings.SplitSeq(test.want, "|") {
				wrong = wrong || !strings.Contains(excerpt, want)
			}
			for unwanted := range strings.SplitSeq(test.unwanted, "|") {
				wrong = wrong || unwanted != "" && strings.Contains(excerpt, unwanted)
			}
			if wrong {
				t.Errorf("want %q and not %q in:\n%s", test.want, test.unwanted, excerpt)
			}
		})
	}
}

func TestExcerptOfOddOutput(t *testing.T) {
	output := strings.Repeat("\x00\xff", 5<<20) + "\n-- next\na.c:1:2: error: no last newline"
	if got := Excerpt(strings.NewReader(write(t, "/", nil, strings.NewReader(output)))); len(got) != 1 || got[0] != "a.c:1:2: error: no last newline" {
		t.Errorf("got %.200q", got)
	}
}
