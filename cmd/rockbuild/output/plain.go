package output

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"rockbuild/orchestrator/event"
)

// heartbeat is the longest that a running step goes unmentioned. CI systems end jobs that fall silent.
const heartbeat = 30 * time.Second

// plain prints a line for each thing that happens.
type plain struct {
	*progress
	stdout, stderr io.Writer
}

func (p *plain) show(e event.Event) {
	if line, to := p.lineFor(e); line != "" {
		fmt.Fprintln(to, line)
	}
}

// lineFor says what to print for an event, if anything, and where.
func (p *plain) lineFor(e event.Event) (line string, to io.Writer) {
	switch to = p.stdout; {
	case e.Kind == event.Notice:
		line, to = "note: "+e.Text, p.stderr
	case e.Kind == event.Warning:
		line, to = "warning: "+strings.TrimPrefix(e.Node+": "+e.Text, ": "), p.stderr
	case e.Kind == event.DownloadFinished && e.Done > 0:
		line = fmt.Sprintf("downloaded %s (%s)", e.Text, humanize.Bytes(uint64(e.Done)))
	case e.Kind == event.NodeStarted:
		line = e.Node + ": building" + because(e.Reasons) + p.forCells(e.Node)
	case e.Kind == event.StepOutput:
		line = fmt.Sprintf("%s %s | %s", e.Node, e.Step, e.Text)
	case e.Kind == event.StepFinished && e.ExitCode == 0:
		line = fmt.Sprintf("%s: %s took %s", e.Node, e.Step, Duration(e.Seconds))
	case e.Kind == event.NodeFinished && e.State == event.Cached && p.node(e.Node).Prebuilt:
		line = e.Node + ": copied from its prebuilt tree" + because(e.Reasons)
	case e.Kind == event.NodeFinished:
		line = e.Node + ": " + outcome(e)
	case e.Kind == testsFinished:
		line = testsText(e)
	}
	return Text(line), to
}

func (p *plain) forCells(id string) string {
	if cells := p.node(id).cells; len(cells) > 0 {
		return " for " + ShortReason(cells)
	}
	return ""
}

func because(reasons []string) string {
	if len(reasons) == 0 {
		return ""
	}
	return " (" + ShortReason(reasons) + ")"
}

func outcome(e event.Event) string {
	switch e.State {
	case event.Current:
		return "up to date"
	case event.Cached:
		return "restored" + because(e.Reasons)
	case event.Built:
		return "built in " + Duration(e.Seconds)
	case event.Partial:
		return "built the chosen targets; not installed"
	case event.Failed:
		return "FAILED"
	case event.Skipped:
		return "skipped" + because(e.Reasons)
	}
	return "stopped"
}

func (p *plain) tick(now time.Time) {
	beat := func(a *activity, format string, detail func() string) {
		if now.Sub(a.mentioned) >= heartbeat {
			a.mentioned = now
			fmt.Fprintln(p.stdout, Text(fmt.Sprintf(format, a.name, detail(), now.Sub(a.since).Truncate(time.Second))))
		}
	}
	for _, a := range p.downloads {
		beat(a, "still downloading %s (%s) after %s", a.sizeText)
	}
	for _, a := range p.running {
		beat(a, "%s: still in %s after %s", a.stepText)
	}
}

func (p *plain) close() {
	for _, e := range p.failures {
		if e.Kind == testsFinished { // its excerpt has just been shown
			brief := *e.Failure
			brief.Excerpt, e.Failure = nil, &brief
		}
		fmt.Fprint(p.stderr, p.failureReport(e))
	}
	if !p.finished {
		return
	}
	fmt.Fprintln(p.stdout, p.tally())
	if len(p.cells) > 0 {
		fmt.Fprintln(p.stdout)
		Table(p.stdout, p.cellRows())
		return
	}
	for _, dist := range p.dists {
		fmt.Fprintln(p.stdout, Text("dist: "+dist))
	}
}

func (p *plain) failureReport(e event.Event) string {
	var report strings.Builder
	f := e.Failure
	if strings.HasPrefix(f.Message, e.Node+" needs ") { // a missing source names its recipe
		fmt.Fprintf(&report, "\n%s\n", f.Message)
	} else {
		fmt.Fprintf(&report, "\n%s: %s\n", e.Node, f.Message)
	}
	for _, line := range f.Excerpt {
		fmt.Fprintf(&report, "  | %s\n", line)
	}
	for _, row := range [][2]string{
		{"", f.Hint}, {"Cell: ", ShortReason(p.node(e.Node).cells)}, {"Log: ", f.Log}, {"To repeat the step by hand: ", f.Repeat},
	} {
		if row[1] != "" {
			fmt.Fprintf(&report, "  %s%s\n", row[0], row[1])
		}
	}
	return Text(report.String() + "\n")
}
