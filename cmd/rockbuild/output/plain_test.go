package output

import (
	"testing"

	"rockbuild/orchestrator/event"
)

func TestFailureNamesItsNodeOnce(t *testing.T) {
	for node, want := range map[string]string{"lib": "\nlib needs a.tar\n\n", "lib_tests": "\nlib_tests: lib needs a.tar\n\n"} {
		ev := event.Event{Node: node, Failure: &event.Failure{Message: "lib needs a.tar"}}
		if got := (&plain{progress: newProgress()}).failureReport(ev); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
