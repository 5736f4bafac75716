package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
)

// A record is a build directory with the events of an imagined run.
type record struct {
	t      *testing.T
	dir    layout.Dir
	start  event.Event
	events []event.Event
}

func newRecord(t *testing.T) *record {
	return &record{t: t, dir: layout.Dir(t.TempDir()), start: event.Event{Kind: event.RunStarted, Time: at(0), Jobs: 2}}
}

func at(seconds float64) time.Time {
	return time.Unix(1800000000, 0).Add(time.Duration(seconds * float64(time.Second)))
}

// add records a node. One that is built or failed configures for a second and builds for the rest.
func (r *record) add(id string, state event.State, start, end float64, compiles []event.Compile, deps ...string) {
	r.start.Nodes = append(r.start.Nodes, event.Planned{Node: id, Deps: deps})
	finished := event.Event{Kind: event.NodeFinished, Time: at(end), Node: id, State: state, Seconds: end - start}
	step := func(name event.Step, start, end float64) *event.Event {
		path := layout.Dir("/elsewhere").Log(id, name)
		r.events = append(r.events,
			event.Event{Kind: event.StepStarted, Time: at(start), Node: id, Step: name, Path: path},
			event.Event{Kind: event.StepFinished, Time: at(end), Node: id, Step: name, Path: path, Seconds: end - start})
		return &r.events[len(r.events)-1]
	}
	if state == event.Built || state == event.Failed {
		step(event.Configure, start, start+1)
		build := step(event.Build, start+1, end)
		if build.Compiles = compiles; state == event.Failed {
			build.ExitCode, finished.Failure = 1, &event.Failure{Message: "build failed with exit code 1", Log: build.Path}
		}
	}
	r.events = append(r.events, finished)
}

func (r *record) encode() []byte {
	var lines bytes.Buffer
	last := r.events[len(r.events)-1].Time
	end := event.Event{Kind: event.RunFinished, Time: last, Seconds: last.Sub(at(0)).Seconds()}
	for _, ev := range append(append([]event.Event{r.start}, r.events...), end) {
		check(r.t, json.NewEncoder(&lines).Encode(ev))
	}
	return lines.Bytes()
}

func (r *record) report(events []byte) *Report {
	check(r.t, fsx.WriteFile(r.dir.Events(), events))
	report, err := FromEvents(r.dir, 3)
	check(r.t, err)
	return report
}

// markup would break a page that took it for anything but text.
const markup = `</script><img src=/fetched onerror="document.title='ran'"><!-- {{script}} &amp;`

// matrixRecord has 2 x 2 x 2 cells, less one, on a shared base. One fails.
func matrixRecord(t *testing.T) *record {
	r := newRecord(t)
	r.add("base", event.Cached, 0, 1, nil)
	for i := range 7 {
		id, state := fmt.Sprint("app@", i), event.Built
		values := map[string]string{"compiler": []string{"gcc", "clang"}[i/4], "standard": []string{"17", "20"}[i/2%2], "type": []string{"Debug", "Release"}[i%2], "bits": "64"}
		if i == 5 {
			state = event.Failed
			check(t, fsx.WriteFile(r.dir.Log(id, event.Build), []byte("BEGIN\t1\n0.1\t"+markup+"\n")))
		}
		r.add(id, state, float64(1+4*i), float64(4+5*i), []event.Compile{{Source: markup, Seconds: 1}}, "base")
		r.start.Cells = append(r.start.Cells, event.Cell{Name: fmt.Sprint("cell", i), Values: values, Roots: []string{id}})
	}
	return r
}

// largeRecord has 4,000 nodes, in 40 chains of 100.
func largeRecord(t *testing.T) *record {
	r := newRecord(t)
	for i := range 4000 {
		start := float64(i / 40 * 3)
		r.add(fmt.Sprint("lib", i), event.Built, start, start+2+float64(i%40)/40, nil, fmt.Sprint("lib", i-40))
	}
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func pathOf(r *Report) (path []string) {
	for _, link := range r.CriticalPath {
		path = append(path, fmt.Sprint(link.Node, ":", link.Seconds))
	}
	return path
}
