package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
)

// diamond's slowest node is not on its critical path.
func diamond(t *testing.T) *record {
	r := newRecord(t)
	r.add("old", event.Current, 0, 0.001, nil)
	r.add("base", event.Built, 0, 4, []event.Compile{{Source: "/elsewhere/base/src/a.c", Seconds: 2, PeakMemory: 70}, {Source: "b.c", Seconds: 0.1, Cached: true}}, "old")
	r.add("alone", event.Built, 0, 12, []event.Compile{{Source: "/home/alone/src/c.c", Seconds: 9, PeakMemory: 50}, {Source: "d.c", Seconds: 1}})
	r.add("left", event.Cached, 4, 5, nil, "base")
	r.add("right", event.Built, 4, 10, nil, "base")
	r.add("top", event.Built, 12, 15, nil, "left", "right")
	return r
}

func TestEvents(t *testing.T) {
	record := diamond(t)
	r := record.report(record.encode())
	expect(t, "critical path", pathOf(r), "[base:4 right:6 top:3]")
	expect(t, "totals", []any{r.Seconds, r.CriticalSeconds, r.Compiles, r.CachedCompiles, r.States, r.Notes}, "[15 13 4 1 map[built:4 cached:1 up-to-date:1] []]")
	expect(t, "sources", r.SlowestSources, "[{alone {/home/alone/src/c.c 9 50 false false}} {base {a.c 2 70 false false}} {alone {d.c 1 0 false false}}]")
	expect(t, "steps", []any{len(r.SlowestSteps), r.SlowestSteps[0].Node, r.SlowestSteps[1].Node}, "[3 alone right]")
	expect(t, "memory", []any{r.Largest.Node, r.Largest.PeakMemory}, "[base 70]")
}

func TestEventsCutShort(t *testing.T) {
	record := diamond(t)
	events := record.encode()
	for size := bytes.IndexByte(events, '\n'); size < len(events)-2; size += 37 {
		expect(t, "notes", record.report(events[:size]).Notes, "[The run was cut short: its record has no end.]")
	}
	// The log of the step that was running knows more than the events do.
	check(t, fsx.WriteFile(record.dir.Log("base", event.Build), fmt.Appendf(nil, "BEGIN\t%d\n30.0\tstill here", at(1).Unix())))
	r := record.report(events[:bytes.Index(events, []byte(`"compiles"`))])
	expect(t, "after a kill", []any{r.Seconds, r.States, pathOf(r)}, "[31 map[not-started:4 unfinished:1 up-to-date:1] [base:31]]")
}

func TestTestsCountWithoutTheWaitForThem(t *testing.T) {
	record := diamond(t)
	record.events = append(record.events,
		event.Event{Kind: event.RunFinished, Time: at(15), Seconds: 15},
		event.Event{Kind: event.StepStarted, Time: at(20), Node: "alone", Step: event.Test},
		event.Event{Kind: event.StepFinished, Time: at(22), Node: "alone", Step: event.Test, Seconds: 2, ExitCode: 8})
	r := record.report(record.encode())
	expect(t, "a failed test", []any{pathOf(r), r.byID["alone"].State, r.byID["alone"].Failure}, "[[alone:14] failed test failed with exit code 8]")
}

func TestCells(t *testing.T) {
	record := matrixRecord(t)
	record.start.Cells = append(record.start.Cells, event.Cell{Name: "no compiler"})
	cells := record.report(record.encode()).Cells
	expect(t, "a cell without nodes", cells[7].State, "skipped")
	expect(t, "a good cell", []any{cells[1].State, cells[1].Seconds, cells[1].Failed}, "[built 5 ]")
	expect(t, "a failed cell", []any{cells[5].State, cells[5].Failed}, "[failed app@5]")
}

func TestLogs(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"amd-llvm_configure.log":      "BEGIN\t100\nEND\t110\t10\t0",
		"amd-llvm_build.log":          "BEGIN\t110.5\n50.0\t[1/9] Building CXX object lib/IR/CMakeFiles/Core.dir/__/Type.cpp.o\nEND\t200.5\t90\t0\n",
		"zlib_install.log":            "BEGIN\t101\nEND\t110.25\t9.25\t0\n", // ends by chance between those two
		"rocBLAS_build.log":           "BEGIN\t150\n1.0\ta.c:1:1: error: wrong\nEND\t201\t51\t2\n",
		"rocPRIM_tests_configure.log": "BEGIN\t202\nEND\t206\t4\t0\n",
		"rocPRIM_tests_build.log":     "BEGIN\t206\n20.0\tcut sh",
		"odd name.log":                "BEGIN\t100\nEND\t101\t1\t0\n",
		"empty_build.log":             "",
		"notes.txt":                   "hello",
	} {
		check(t, fsx.WriteFile(filepath.Join(dir, name), []byte(text)))
	}
	check(t, syscall.Mkfifo(filepath.Join(dir, "pipe.log"), 0o666))
	r, err := FromLogs(t.Context(), dir, 3)
	check(t, err)
	expect(t, "critical path", pathOf(r), "[amd-llvm:100 rocPRIM_tests:24]")
	expect(t, "totals", []any{r.Inferred, r.Seconds, r.States}, "[true 126 map[built:3 failed:1 unfinished:1]]")
	expect(t, "sources", r.SlowestSources, "[{amd-llvm {lib/Type.cpp 50 0 false false}}]")
	expect(t, "failure", r.byID["rocBLAS"].Failure.Excerpt, "[a.c:1:1: error: wrong]")
	expect(t, "notes", r.Notes[1:], "[empty_build.log is left out: it does not start with a BEGIN line. pipe.log is left out: it is not a plain file.]")
}

func TestPageIsBoundedAndHoldsNoMarkupFromTheBuild(t *testing.T) {
	record := matrixRecord(t)
	log := []byte("BEGIN\t1\n" + strings.Repeat("0.1\tsome output of a failing step\n", 10000) + "0.2\tthe last line\n")
	for i := range 50 {
		record.add(fmt.Sprint("bad", i), event.Failed, 0, 40, nil)
		check(t, fsx.WriteFile(record.dir.Log(fmt.Sprint("bad", i), event.Build), log))
	}
	page, err := record.report(record.encode()).Page()
	check(t, err)
	count := func(text string) int { return bytes.Count(page, []byte(text)) }
	expect(t, "page", []any{len(page) < mostOfAllLogs, count("the last line"), count("</script>"), count("<img"), count("use strict")}, "[true 50 2 0 1]")
}

// Perfetto drops a slice that overlaps another of its track without nesting in it.
func TestTraceSlicesNest(t *testing.T) {
	record := largeRecord(t)
	data, err := record.report(record.encode()).Trace()
	check(t, err)
	var trace struct{ TraceEvents []traceEvent }
	check(t, json.Unmarshal(data, &trace))
	open, counts := map[int][]int64{}, map[string]int{} // by track, the ends of the slices that are open
	for _, ev := range trace.TraceEvents {
		if ev.Phase != "X" {
			continue
		}
		ends := open[ev.Track]
		for len(ends) > 0 && ends[len(ends)-1] <= ev.Start {
			ends = ends[:len(ends)-1]
		}
		if len(ends) > 0 && ev.Start+ev.Duration > ends[len(ends)-1] || (len(ends) == 1) != (ev.Category == "step") {
			t.Fatalf("%+v is within %v", ev, ends)
		}
		open[ev.Track] = append(ends, ev.Start+ev.Duration)
		counts[ev.Category]++
	}
	expect(t, "tracks and slices", []any{len(open), counts}, "[41 map[critical:200 node:4000 step:8000]]")
}
