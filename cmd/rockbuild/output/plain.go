package output

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"rockbuild/orchestrator"
)

// plain prints a line for each thing that happens.
type plain struct {
	stdout, stderr io.Writer
	states         map[orchestrator.State]int
	failures       []orchestrator.Event
	dists          []string
	finished       *orchestrator.Event
}

func (p *plain) Show(e orchestrator.Event) {
	line := func(format string, args ...any) { fmt.Fprintln(p.stdout, Text(fmt.Sprintf(format, args...))) }
	switch e.Kind {
	case orchestrator.Notice:
		fmt.Fprintln(p.stderr, "note:", Text(e.Text))
	case orchestrator.Warning:
		fmt.Fprintln(p.stderr, "warning:", Text(strings.TrimPrefix(e.Node+": "+e.Text, ": ")))
	case orchestrator.DownloadFinished:
		if e.Done > 0 {
			line("downloaded %s (%s)", e.Text, humanize.Bytes(uint64(e.Done)))
		}
	case orchestrator.NodeStarted:
		line("%s: building%s", e.Node, because(e.Reasons))
	case orchestrator.StepOutput:
		line("%s %s | %s", e.Node, e.Step, e.Text)
	case orchestrator.StepFinished:
		if e.ExitCode == 0 {
			line("%s: %s took %s", e.Node, e.Step, Duration(e.Seconds))
		}
	case orchestrator.NodeFinished:
		p.states[e.State]++
		if line("%s: %s", e.Node, outcome(e)); e.Failure != nil {
			p.failures = append(p.failures, e)
		}
	case orchestrator.DistReady:
		p.dists = append(p.dists, e.Path)
	case orchestrator.RunFinished:
		p.finished = &e
	}
}

func because(reasons []string) string {
	if len(reasons) == 0 {
		return ""
	}
	return " (" + ShortReason(reasons) + ")"
}

func outcome(e orchestrator.Event) string {
	switch e.State {
	case orchestrator.Current:
		return "up to date"
	case orchestrator.Cached:
		return "restored" + because(e.Reasons)
	case orchestrator.Built:
		return "built in " + Duration(e.Seconds)
	case orchestrator.Partial:
		return "built the chosen targets; not installed"
	case orchestrator.Failed:
		return "FAILED"
	case orchestrator.Skipped:
		return "skipped" + because(e.Reasons)
	}
	return "stopped"
}

func (p *plain) Close() {
	for _, e := range p.failures {
		fmt.Fprint(p.stderr, Text(failureReport(e.Node, e.Failure)))
	}
	if p.finished == nil {
		return
	}
	var counts []string
	for _, state := range []orchestrator.State{
		orchestrator.Built, orchestrator.Cached, orchestrator.Current, orchestrator.Partial,
		orchestrator.Failed, orchestrator.Skipped, orchestrator.Interrupted,
	} {
		if n := p.states[state]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, strings.ReplaceAll(string(state), "-", " ")))
		}
	}
	fmt.Fprintf(p.stdout, "%s in %s\n", strings.Join(counts, ", "), Duration(p.finished.Seconds))
	for _, dist := range p.dists {
		fmt.Fprintln(p.stdout, "dist:", dist)
	}
}

func failureReport(node string, f *orchestrator.Failure) string {
	var report strings.Builder
	fmt.Fprintf(&report, "\n%s: %s\n", node, f.Message)
	for _, line := range f.Excerpt {
		fmt.Fprintf(&report, "  | %s\n", line)
	}
	for _, row := range [][2]string{{"", f.Hint}, {"Log: ", f.Log}, {"To repeat the step by hand: ", f.Repeat}} {
		if row[1] != "" {
			fmt.Fprintf(&report, "  %s%s\n", row[0], row[1])
		}
	}
	return report.String() + "\n"
}
