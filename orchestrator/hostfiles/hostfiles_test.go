package hostfiles_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/hostfiles"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// expect checks a record as a new run would.
func expect(t *testing.T, record hostfiles.Record, dir string, changes ...string) {
	t.Helper()
	for i := range changes {
		changes[i] = "host file " + dir + "/" + changes[i]
	}
	if got := new(hostfiles.Checker).Changes(record); !slices.Equal(got, changes) {
		t.Errorf("got %q, want %q", got, changes)
	}
}

func TestChangesAreNamed(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) error { return fsx.WriteFile(dir+"/"+name, []byte(text)) }
	check(t, write("edited", "1"), write("gone", "1"), write("same bytes", "1"), write("table/deep/a", "1"))
	read := []string{dir + "/edited", dir + "/gone", dir + "/same bytes"}
	sought := append(hostfiles.Expand([]string{dir + "/table"}), dir+"/new", dir+"/lib*.so")
	record := new(hostfiles.Checker).Extend("", read, sought, time.Now())
	expect(t, record, dir)
	check(t, write("edited", "2"), os.Remove(dir+"/gone"), write("same bytes", "1"), write("new", ""), write("libz.so", ""), write("table/deep/a", "2"), write("table/b", ""))
	expect(t, record, dir, "edited changed", "gone is gone", "lib*.so appeared", "new appeared", "table/* changed", "table/deep/a changed")
}

func TestWhatChangesDuringABuildMatchesNothing(t *testing.T) {
	dir, checker := t.TempDir(), new(hostfiles.Checker)
	check(t, fsx.WriteFile(dir+"/between steps", []byte("1")))
	record := checker.Extend("", []string{dir + "/between steps"}, nil, time.Now())
	start := hostfiles.Now()
	check(t, fsx.WriteFile(dir+"/between steps", []byte("2")), fsx.WriteFile(dir+"/in a step", nil))
	record = checker.Extend(record, []string{dir + "/in a step", dir + "/vanished"}, nil, start)
	record = checker.Extend(record, []string{dir + "/between steps"}, nil, time.Now())
	const during = " changed during the last build"
	expect(t, record, dir, "between steps"+during, "in a step"+during, "vanished"+during)
}

func TestExecutedBy(t *testing.T) {
	script := t.TempDir() + "/a.cmake"
	check(t, fsx.WriteFile(script, []byte(`# execute_process(COMMAND comment)
add_custom_target(x COMMAND other)
  EXECUTE_PROCESS (
    COMMAND "python3" -V COMMAND /opt/gen COMMAND ${GIT} COMMAND gcc-${N} COMMAND tools/own COMMAND uname)`)))
	if got, want := hostfiles.ExecutedBy(script), []string{"python3", "/opt/gen", "uname"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
