package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
)

// FromEvents reports on the last run that did work in a build directory. It lists the top slowest steps and sources.
func FromEvents(dir layout.Dir, top int) (*Report, error) {
	data, err := os.ReadFile(dir.Events())
	if err != nil {
		return nil, err
	}
	var events []event.Event
	damaged := 0
	for line := range bytes.Lines(data) {
		var ev event.Event
		if json.Unmarshal(line, &ev) == nil && !ev.Time.IsZero() {
			events = append(events, ev)
		} else if bytes.HasSuffix(line, []byte("\n")) { // a kill may cut the last one
			damaged++
		}
	}
	if len(events) == 0 {
		return nil, fmt.Errorf("%s holds no event. `rockbuild report %s` reads the logs instead", dir.Events(), dir.Logs())
	}
	r := newReport(top)
	r.Started = events[0].Time
	// A run plans and downloads before its first event.
	last := events[len(events)-1]
	finished := last.Kind == event.RunFinished // tests follow an earlier one
	if finished && startOf(last).Before(r.Started) {
		r.Started = startOf(last)
	}
	for _, ev := range events {
		r.apply(ev, dir)
	}
	if r.closeUnfinished(); !finished && dir.Busy() {
		r.Notes = append(r.Notes, "The run is still going on.")
	} else if !finished {
		r.Notes = append(r.Notes, "The run was cut short: its record has no end.")
	}
	if damaged > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Damaged lines in the record of the run were left out: %d.", damaged))
	}
	r.summarize()
	return r, nil
}

func startOf(ev event.Event) time.Time {
	return ev.Time.Add(-time.Duration(ev.Seconds * float64(time.Second)))
}

func (r *Report) since(t time.Time) float64 { return max(0, t.Sub(r.Started).Seconds()) }

func (r *Report) apply(ev event.Event, dir layout.Dir) {
	now := r.since(ev.Time)
	r.Seconds = max(r.Seconds, now)
	// The build directory may have moved since, as when it comes from a CI job.
	moved := func(log string) string { return filepath.Join(dir.Logs(), filepath.Base(log)) }
	switch ev.Kind {
	case event.RunStarted:
		r.Jobs = ev.Jobs
		for _, planned := range ev.Nodes {
			r.node(planned.Node).Deps = planned.Deps
		}
		for _, cell := range ev.Cells {
			r.Cells = append(r.Cells, Cell{Cell: cell})
		}
	case event.NodeStarted:
		if node := r.node(ev.Node); node.State == NotStarted {
			node.State, node.Reasons, node.Start = Unfinished, ev.Reasons, now
		}
	case event.StepStarted:
		node := r.node(ev.Node)
		node.Steps = append(node.Steps, &Step{Node: node.ID, Name: ev.Step, Span: Span{Start: now}, Unfinished: true, Log: moved(ev.Path)})
	case event.StepFinished:
		if steps := r.node(ev.Node).Steps; len(steps) > 0 && steps[len(steps)-1].Name == ev.Step {
			step := steps[len(steps)-1]
			step.Seconds, step.ExitCode, step.PeakMemory, step.Unfinished = ev.Seconds, ev.ExitCode, ev.PeakMemory, false
			r.addCompiles(step, ev)
		}
	case event.NodeFinished:
		node := r.node(ev.Node)
		node.State, node.Reasons, node.Failure = ev.State, ev.Reasons, ev.Failure
		if node.Failure != nil && node.Failure.Log != "" {
			node.Failure.Log = moved(node.Failure.Log)
		}
		if len(node.Steps) > 0 || node.State == event.Cached || node.State == event.Failed {
			node.Span = Span{r.since(startOf(ev)), ev.Seconds}
		}
	}
}

func (r *Report) addCompiles(step *Step, ev event.Event) {
	privateCopy := filepath.Join(ev.Path, "../..", ev.Node, "src") + "/"
	for _, compile := range ev.Compiles {
		if r.Compiles++; compile.Cached {
			r.CachedCompiles++
		}
		if compile.Whole {
			r.WholeCompiles++
		}
		if compile.Whole && compile.Cached {
			r.CachedWholeCompiles++
		}
		step.PeakMemory = max(step.PeakMemory, compile.PeakMemory)
		compile.Source = strings.TrimPrefix(compile.Source, privateCopy)
		r.addSource(Source{ev.Node, compile})
	}
}

// closeUnfinished ends the steps that never ended at the last sign of life, which may be in a log.
func (r *Report) closeUnfinished() {
	unfinished := slices.DeleteFunc(r.steps(), func(step *Step) bool { return !step.Unfinished })
	for _, step := range unfinished {
		if log, err := readLog(step.Log, nil); err == nil {
			r.Seconds = max(r.Seconds, r.since(log.Begin)+log.Seconds)
		}
	}
	for _, step := range unfinished {
		step.Seconds = r.Seconds - step.Start
	}
}
