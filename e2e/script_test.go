// Package e2e tests the real binary, with real build systems and compilers.
package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"rockbuild/internal/fsx"
	"rockbuild/internal/testbin"
	"rockbuild/internal/tree"
)

func TestMain(m *testing.M) { testbin.Main(m) }

// TestScripts runs the transcripts in testdata. Each has a cache of its own in $WORK/cache.
func TestScripts(t *testing.T) { runScripts(t, "testdata") }

func runScripts(t *testing.T, dir string) {
	repository, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("ROCKBUILD_CACHE_DIR", env.WorkDir+"/cache")
			env.Setenv("ROCKBUILD_JOBS", "2")
			env.Setenv("REPOSITORY", repository)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "ran": ran, "steps": steps, "edit": edit, "await": await, "sametree": sameTree, "likeclean": likeClean,
		},
	})
}

// exits CODE PROGRAM ARG... runs a program that must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// steps NODE:STEP... checks that the last command finished exactly these steps. A bare NODE means all three.
func steps(ts *testscript.TestScript, _ bool, args []string) {
	var got, want []string
	for _, match := range regexp.MustCompile(`(?m)^(\S+): (\w+) took `).FindAllStringSubmatch(ts.ReadFile("stdout"), -1) {
		got = append(got, match[1]+":"+match[2])
	}
	for _, arg := range args {
		if strings.Contains(arg, ":") {
			want = append(want, arg)
		} else {
			want = append(want, arg+":configure", arg+":build", arg+":install")
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		ts.Fatalf("ran the steps %v, want %v", got, want)
	}
}

// ran NODE NAME... checks that in the node's last build step exactly the commands with these names printed "RAN NAME".
func ran(ts *testscript.TestScript, _ bool, args []string) {
	got, want := saidRan(ts.ReadFile("build/logs/"+args[0]+"_build.log")), slices.Sorted(slices.Values(args[1:]))
	if !slices.Equal(got, want) {
		ts.Fatalf("%s ran %v, want %v", args[0], got, want)
	}
}

func saidRan(log string) (names []string) {
	for _, match := range regexp.MustCompile(`\tRAN (\S+)\n`).FindAllStringSubmatch(log, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return names
}

// edit FILE OLD NEW replaces text in a file, and puts its mtime back.
func edit(ts *testscript.TestScript, _ bool, args []string) {
	path, text := ts.MkAbs(args[0]), ts.ReadFile(args[0])
	info, err := os.Stat(path)
	ts.Check(err)
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(path, []byte(strings.ReplaceAll(text, args[1], args[2])), 0))
	ts.Check(os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// await FILE waits for a file to appear.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for start := time.Now(); !fsx.Exists(ts.MkAbs(args[0])); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			ts.Fatalf("%s did not appear", args[0])
		}
	}
}

// sametree DIR DIR checks that two folders hold the same bytes.
func sameTree(ts *testscript.TestScript, negated bool, args []string) {
	differences, err := differingFiles(ts.MkAbs(args[0]), ts.MkAbs(args[1]))
	if ts.Check(err); (len(differences) == 0) == negated {
		ts.Fatalf("%s and %s differ in %v", args[0], args[1], differences)
	}
}

func differingFiles(one, other string) (paths []string, _ error) {
	first, firstErr := tree.Scan(one, nil)
	second, secondErr := tree.Scan(other, nil)
	for _, change := range tree.Diff(first, second) {
		paths = append(paths, change.Path())
	}
	return paths, errors.Join(firstErr, secondErr)
}

// likeclean NAME ARG... checks that build/NAME/dist equals that of a build with no cache in a new directory.
func likeClean(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(fsx.RemoveAll(ts.MkAbs("clean-build")))
	ts.Check(ts.Exec("rockbuild", append([]string{"run", "--no-cache", "-B", "clean-build"}, args...)...))
	sameTree(ts, false, []string{"build/" + args[0] + "/dist", "clean-build/" + args[0] + "/dist"})
}
