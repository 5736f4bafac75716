package output

import (
	"testing"

	"rockbuild/orchestrator"
)

func TestFailureNamesItsNodeOnce(t *testing.T) {
	for node, want := range map[string]string{"lib": "\nlib needs a.tar\n\n", "lib_tests": "\nlib_tests: lib needs a.tar\n\n"} {
		event := orchestrator.Event{Node: node, Failure: &orchestrator.Failure{Message: "lib needs a.tar"}}
		if got := (&plain{progress: newProgress()}).failureReport(event); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
