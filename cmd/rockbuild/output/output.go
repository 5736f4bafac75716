// Package output shows the orchestrator's events to people and to programs.
package output

import (
	"encoding/json"
	"io"

	"rockbuild/orchestrator"
)

// A Display shows the events of one command.
type Display interface {
	Show(orchestrator.Event)
	// Close prints what comes last: the failures and the summary.
	Close()
}

// Options choose a display.
type Options struct{ JSON bool }

// New returns the display that suits the options. A display ignores write errors: a build is worth more than its output.
func New(stdout, stderr io.Writer, options Options) Display {
	if options.JSON {
		encoder := json.NewEncoder(stdout)
		encoder.SetEscapeHTML(false)
		return jsonLines{encoder}
	}
	return &plain{stdout: stdout, stderr: stderr, states: map[orchestrator.State]int{}}
}

type jsonLines struct{ encoder *json.Encoder }

func (j jsonLines) Show(event orchestrator.Event) { _ = j.encoder.Encode(event) }
func (jsonLines) Close()                          {}
