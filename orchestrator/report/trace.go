package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
)

// A traceEvent is one record of the Trace Event Format.
type traceEvent struct {
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Phase    string         `json:"ph"`
	Start    int64          `json:"ts"`
	Duration int64          `json:"dur"`
	Process  int            `json:"pid"`
	Track    int            `json:"tid"`
	Args     map[string]any `json:"args,omitempty"`
}

func traceOf(r *Report) ([]byte, error) {
	const criticalTrack = 1
	events := []traceEvent{{Name: "process_name", Phase: "M", Process: 1, Args: map[string]any{"name": "rockbuild"}}}
	nameTrack := func(track int, name string) {
		events = append(events, traceEvent{Name: "thread_name", Phase: "M", Process: 1, Track: track, Args: map[string]any{"name": name}})
	}
	add := func(track int, category, name string, span Span, args map[string]any) {
		start, end := int64(math.Round(span.Start*1e6)), int64(math.Round(span.End()*1e6))
		events = append(events, traceEvent{name, category, "X", start, end - start, 1, track, args})
	}
	nameTrack(criticalTrack, "critical path")
	for _, link := range r.CriticalPath {
		for _, step := range link.Steps {
			add(criticalTrack, "critical", step.Node+" "+string(step.Name), step.Span, nil)
		}
	}
	var busyUntil []float64 // by lane
	for _, node := range slices.SortedStableFunc(slices.Values(r.Nodes), func(a, b *Node) int { return cmp.Compare(a.Start, b.Start) }) {
		if node.Seconds == 0 {
			continue
		}
		lane := slices.IndexFunc(busyUntil, func(end float64) bool { return end <= node.Start })
		if lane < 0 {
			lane, busyUntil = len(busyUntil), append(busyUntil, 0)
			nameTrack(criticalTrack+1+lane, fmt.Sprint("lane ", lane+1))
		}
		busyUntil[lane] = node.End()
		track := criticalTrack + 1 + lane
		add(track, "node", node.ID, node.Span, map[string]any{"state": node.State, "reasons": node.Reasons})
		for _, step := range node.Steps {
			add(track, "step", string(step.Name), step.Span, map[string]any{
				"node": node.ID, "exit_code": step.ExitCode, "peak_memory": step.PeakMemory, "unfinished": step.Unfinished,
			})
		}
	}
	return json.Marshal(map[string]any{"traceEvents": events, "displayTimeUnit": "ms"})
}
