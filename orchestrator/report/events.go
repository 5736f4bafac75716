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

	"rockbuild/orchestrator"
)

// FromEvents reports on the last run that did work in a build directory. It lists the top slowest steps and sources.
func FromEvents(dir orchestrator.BuildDir, top int) (*Report, error) {
	data, err := os.ReadFile(dir.Events())
	if err != nil {
		return nil, err
	}
	var events []orchestrator.Event
	damaged := 0
	for line := range bytes.Lines(data) {
		var event orchestrator.Event
		if json.Unmarshal(line, &event) == nil && !event.Time.IsZero() {
			events = append(events, event)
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
	finished := last.Kind == orchestrator.RunFinished // tests follow an earlier one
	if finished && startOf(last).Before(r.Started) {
		r.Started = startOf(last)
	}
	for _, event := range events {
		r.apply(event, dir)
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

func startOf(event orchestrator.Event) time.Time {
	return event.Time.Add(-time.Duration(event.Seconds * float64(time.Second)))
}

func (r *Report) since(t time.Time) float64 { return max(0, t.Sub(r.Started).Seconds()) }

func (r *Report) apply(event orchestrator.Event, dir orchestrator.BuildDir) {
	now := r.since(event.Time)
	r.Seconds = max(r.Seconds, now)
	// The build directory may have moved since, as when it comes from a CI job.
	moved := func(log string) string { return filepath.Join(dir.Logs(), filepath.Base(log)) }
	switch event.Kind {
	case orchestrator.RunStarted:
		r.Jobs = event.Jobs
		for _, planned := range event.Nodes {
			r.node(planned.Node).Deps = planned.Deps
		}
		for _, cell := range event.Cells {
			r.Cells = append(r.Cells, Cell{Cell: cell})
		}
	case orchestrator.NodeStarted:
		if node := r.node(event.Node); node.State == NotStarted {
			node.State, node.Reasons, node.Start = Unfinished, event.Reasons, now
		}
	case orchestrator.StepStarted:
		node := r.node(event.Node)
		node.Steps = append(node.Steps, &Step{Node: node.ID, Name: event.Step, Span: Span{Start: now}, Unfinished: true, Log: moved(event.Path)})
	case orchestrator.StepFinished:
		if steps := r.node(event.Node).Steps; len(steps) > 0 && steps[len(steps)-1].Name == event.Step {
			step := steps[len(steps)-1]
			step.Seconds, step.ExitCode, step.PeakMemory, step.Unfinished = event.Seconds, event.ExitCode, event.PeakMemory, false
			r.addCompiles(step, event)
		}
	case orchestrator.NodeFinished:
		node := r.node(event.Node)
		node.State, node.Reasons, node.Failure = event.State, event.Reasons, event.Failure
		if node.Failure != nil && node.Failure.Log != "" {
			node.Failure.Log = moved(node.Failure.Log)
		}
		if len(node.Steps) > 0 || node.State == orchestrator.Cached || node.State == orchestrator.Failed {
			node.Span = Span{r.since(startOf(event)), event.Seconds}
		}
	}
}

func (r *Report) addCompiles(step *Step, event orchestrator.Event) {
	privateCopy := filepath.Join(event.Path, "../..", event.Node, "src") + "/"
	for _, compile := range event.Compiles {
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
		r.addSource(Source{event.Node, compile})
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
