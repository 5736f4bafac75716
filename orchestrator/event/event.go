// Package event is how a run reports. The orchestrator prints nothing:
// progress, CI output, JSON and reports are all made from events.
package event

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An Event is one thing that happened in a run. Which fields are set depends on the Kind.
type Event struct {
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	Node string    `json:"node,omitempty"` // its ID
	Step Step      `json:"step,omitempty"`

	Nodes   []Planned `json:"nodes,omitempty"`
	Cells   []Cell    `json:"cells,omitempty"`
	Jobs    int       `json:"jobs,omitempty"`
	State   State     `json:"state,omitempty"`
	Reasons []string  `json:"reasons,omitempty"`
	Text    string    `json:"text,omitempty"`
	Path    string    `json:"path,omitempty"`
	Done    int64     `json:"done,omitempty"`
	Total   int64     `json:"total,omitempty"`

	Seconds    float64   `json:"seconds,omitempty"`
	ExitCode   int       `json:"exit_code,omitempty"`
	PeakMemory int64     `json:"peak_memory,omitempty"`
	Compiles   []Compile `json:"compiles,omitempty"`
	Reused     int       `json:"reused,omitempty"` // commands that were skipped
	Failure    *Failure  `json:"failure,omitempty"`
}

// A Kind is a kind of event.
type Kind string

// The kinds of event, each with the fields that it sets.
const (
	RunStarted       Kind = "run-started"       // Nodes, Jobs, and Cells for a matrix
	Notice           Kind = "notice"            // Text
	Warning          Kind = "warning"           // Text, and perhaps Node
	DownloadProgress Kind = "download-progress" // Text (the file), Done, Total
	DownloadFinished Kind = "download-finished" // Text, Done (0 if it failed)
	NodeStarted      Kind = "node-started"      // Node, Reasons; only for a node that runs steps
	StepStarted      Kind = "step-started"      // Node, Step, Path (the log)
	StepProgress     Kind = "step-progress"     // Node, Step, Done, Total
	StepOutput       Kind = "step-output"       // Node, Step, Text; only with Options.Output
	StepFinished     Kind = "step-finished"     // Node, Step, Path, Seconds, ExitCode, PeakMemory, Compiles, Reused
	NodeFinished     Kind = "node-finished"     // Node, State, Reasons, Seconds, and Failure if it failed
	DistReady        Kind = "dist-ready"        // Node, Path
	RunFinished      Kind = "run-finished"      // Seconds
)

// A Step is one part of building a node. It has a log of its own.
type Step string

// The steps.
const (
	Configure Step = "configure"
	Build     Step = "build"
	Install   Step = "install"
	Test      Step = "test"
)

// Steps lists the steps in order.
func Steps() []Step { return []Step{Configure, Build, Install, Test} }

// A State is how a node stands before a run, or how it ended.
type State string

// The states.
const (
	Current     State = "up-to-date" // its stage is right as it is
	Cached      State = "cached"     // its stage comes from a cache
	Stale       State = "stale"      // before a run: it must be built
	Pending     State = "pending"    // before a run: that depends on what a dependency installs
	Built       State = "built"      // after a run
	Partial     State = "partial"    // only some of its targets were built, so it has no stage
	Failed      State = "failed"
	Skipped     State = "skipped" // a dependency did not finish
	Interrupted State = "interrupted"
)

// HasStage reports whether a node that ended in this state can be used.
func (s State) HasStage() bool { return s == Current || s == Cached || s == Built }

// Planned is what is known about a node before any step runs.
type Planned struct {
	Node       string   `json:"node"`
	Version    string   `json:"version,omitempty"`
	Deps       []string `json:"deps,omitempty"`
	GPUTargets []string `json:"gpu_targets,omitempty"`
	Prebuilt   bool     `json:"prebuilt,omitempty"`
	State      State    `json:"state"`
	Reasons    []string `json:"reasons,omitempty"`
	// ReadBy says, for each reason that it can, which command relied on what has changed.
	ReadBy map[string]string `json:"read_by,omitempty"`
	Key    string            `json:"key,omitempty"`
	// Seconds is how long its last build took, if one is known.
	Seconds float64 `json:"seconds,omitempty"`
}

// A Cell is one combination of a matrix.
type Cell struct {
	Name   string            `json:"name"`
	Values map[string]string `json:"values"` // by axis
	Roots  []string          `json:"roots"`  // node IDs
}

// A Compile is one source file's share of a step.
type Compile struct {
	Source     string  `json:"source"`
	Seconds    float64 `json:"seconds"`
	PeakMemory int64   `json:"peak_memory"`
	Cached     bool    `json:"cached,omitempty"`
	Whole      bool    `json:"whole,omitempty"` // a GPU compile that was not split by target
}

// A Failure says why a node failed and what to do next.
type Failure struct {
	Message string   `json:"message"`
	Excerpt []string `json:"excerpt,omitempty"` // the first real error, with its context
	Hint    string   `json:"hint,omitempty"`
	Log     string   `json:"log,omitempty"`
	Repeat  string   `json:"repeat,omitempty"` // a shell command that runs the step again as it was
}

func (f *Failure) Error() string { return f.Message }

// FailureOf returns the report in an error, or makes one of it.
func FailureOf(err error) *Failure {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) { // one of rockbuild's own writes
		first, _, _ := strings.Cut(err.Error(), "\n")
		return &Failure{Message: first, Hint: DiskFullHint}
	} else if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Message: err.Error()}
}

// DiskFullHint is the Hint of a failure for lack of space.
const DiskFullHint = "The disk is full. Free some space (`rockbuild cache prune` may help) and run again: the build resumes."

// Summarize lists the first few of some names.
func Summarize(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
