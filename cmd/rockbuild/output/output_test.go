package output

import (
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"rockbuild/orchestrator/event"
)

type ev = event.Event

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestTextAndJSONAreInert(t *testing.T) {
	for text, want := range map[string]string{
		"std::vector\té":                      "std::vector\té",
		"::error::a\n \u00a0::error::b":       ": :error::a\n \u00a0: :error::b",
		"\r:\x00:x::\n\u200b::y::":            ": :x::\n: :y::",
		"a ###[error] #\u00ad#[x] \\##vso[y]": "a ### [error] ## [x] \\## vso[y]",
		"\x1b[1;31m::x::\x1b]8;;url\aa\x1bc":  ": :x::ac",
		"\u009b2J\x7f\u202e\U000e0001":        "2J",
	} {
		equal(t, Text(text), want)
		var encoded strings.Builder
		var decoded string
		equal(t, JSON(&encoded, text, ""), nil)
		equal(t, Text(encoded.String()), encoded.String())
		equal(t, json.Unmarshal([]byte(encoded.String()), &decoded), nil)
		equal(t, decoded, text)
	}
}

func at(seconds int) time.Time { return time.Unix(int64(seconds), 0) }

// halfWay is a run in which lib is building, app waits for it, and a download goes on.
func halfWay(stdout io.Writer) *plain {
	p := &plain{progress: newProgress(), stdout: stdout}
	for _, e := range []ev{
		{Kind: event.RunStarted, Nodes: []event.Planned{
			{Node: "base", State: event.Cached},
			{Node: "lib", State: event.Stale, Seconds: 100, Deps: []string{"base"}},
			{Node: "app", State: event.Pending, Seconds: 20, Deps: []string{"lib"}},
		}},
		{Kind: event.NodeFinished, Node: "base", State: event.Cached},
		{Kind: event.DownloadProgress, Text: "data.tar", Done: 1e6, Total: 4e6},
		{Kind: event.StepStarted, Node: "lib", Step: event.Build},
		{Kind: event.StepProgress, Node: "lib", Step: event.Build, Done: 3, Total: 10},
	} {
		e.Time = at(0)
		p.apply(e)
	}
	return p
}

func TestHeartbeat(t *testing.T) {
	var stdout strings.Builder
	p := halfWay(&stdout)
	for second := range 60 {
		p.tick(at(second))
	}
	equal(t, stdout.String(), "still downloading data.tar (1.0 MB of 4.0 MB) after 30s\nlib: still in build [3/10] after 30s\n")
}

func TestPanel(t *testing.T) {
	l := &live{plain: halfWay(nil)}
	equal(t, l.panel(at(45), 60, 10), []string{
		"1/3 done, 1 cached  0:45, about 1:15 left",
		"  data.tar  [===         ] 1.0 MB of 4.0 MB",
		"  lib       0:45 build [3/10]",
	})
	equal(t, l.panel(at(45), 30, 2), []string{"1/3 done, about 1:15 left", "  and 2 more"})
	for width := range 60 {
		for height := 1; height < 5; height++ {
			for i, line := range l.panel(at(45), width, height) {
				if len(line) > width || i >= height {
					t.Errorf("line %d, %q, is outside %d by %d", i, line, width, height)
				}
			}
		}
	}
	l.node("app").Seconds = 0
	equal(t, l.panel(at(45), 60, 10)[0], "1/3 done, 1 cached  0:45")
}

func TestBlockedReaderLosesOnlyOutput(t *testing.T) {
	t.Setenv("GITHUB_ACTIONS", "")
	in, out := io.Pipe()
	d := New(out, out, Options{})
	for range 20 {
		d.Show(ev{Kind: event.StepOutput, Text: strings.Repeat("x", 1<<20)})
	}
	d.Show(ev{Kind: event.NodeFinished, Node: "lib", State: event.Current})
	go func() {
		d.Close()
		out.Close()
	}()
	all, _ := io.ReadAll(in)
	_, last, _ := strings.Cut(string(all), "x\nlib")
	equal(t, last, ": up to date\nwarning: 4 lines of output were left out, because nothing read them in time. The logs have them all\n")
}
