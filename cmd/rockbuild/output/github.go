package output

import (
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/steplog"
)

const (
	maxGroup       = 256 << 10 // bytes of one step's log
	maxSearched    = 64 << 20  // bytes of a log that are searched for errors
	maxAnnotations = 10        // GitHub shows no more for one step of a job
)

// gitHub adds the workflow commands of GitHub Actions to the plain lines, and writes the job's summary.
type gitHub struct {
	*plain
	workspace, summaryPath string
	streamed               bool // the steps' output has been shown as it came
	annotated              map[annotation]bool
}

type annotation struct{ file, line, column, message string }

func newGitHub(lines *plain, workspace, summaryPath string) *gitHub {
	return &gitHub{plain: lines, workspace: workspace, summaryPath: summaryPath, annotated: map[annotation]bool{}}
}

func (g *gitHub) show(e event.Event) {
	if e.Kind == event.StepOutput {
		g.streamed = true
	} else if e.Kind == event.StepFinished && !g.streamed {
		g.group(fmt.Sprintf("%s: %s log", g.node(e.Node).label(), e.Step), e.Path)
	}
	if g.plain.show(e); e.Failure != nil {
		g.annotate(g.node(e.Node).label(), e.Failure)
	}
}

// group prints the end of a finished step's log. Groups cannot overlap, and steps do.
func (g *gitHub) group(title, path string) {
	log, err := os.Open(path)
	if err != nil {
		return
	}
	defer log.Close()
	var body strings.Builder
	_, err = log.Seek(-maxGroup, io.SeekEnd)
	inLine := err == nil
	for line := range steplog.Output(log) {
		if inLine {
			line, inLine = "The start is left out. See "+path, false
		}
		body.WriteString(Text(line) + "\n")
	}
	fmt.Fprintf(g.stdout, "::group::%s\n%s::endgroup::\n", escapeData(title), body.String())
}

// annotate marks a failure's compiler errors, each once for all cells. A failure without any is marked as a whole.
func (g *gitHub) annotate(title string, failure *event.Failure) {
	found := g.compilerErrors(failure.Log)
	if len(found) == 0 {
		found = []annotation{{message: strings.Join(append([]string{failure.Message}, failure.Excerpt...), "\n")}}
	}
	for _, a := range found {
		if g.annotated[a] || len(g.annotated) == maxAnnotations {
			continue
		}
		g.annotated[a] = true
		var properties []string
		for _, p := range [][2]string{{"file", a.file}, {"line", a.line}, {"col", a.column}, {"title", title}} {
			if p[1] != "" {
				properties = append(properties, p[0]+"="+strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(p[1])))
			}
		}
		fmt.Fprintf(g.stdout, "::error %s::%s\n", strings.Join(properties, ","), escapeData(a.message))
	}
}

var compilerError = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([^:]+):(\d+):(?:(\d+):)? (?:fatal )?error: (.*)`)
})

func (g *gitHub) compilerErrors(path string) (found []annotation) {
	log, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer log.Close()
	for line := range steplog.Output(io.LimitReader(log, maxSearched)) {
		if !strings.Contains(line, "error: ") {
			continue
		}
		if match := compilerError().FindStringSubmatch(Text(line)); match == nil {
			continue
		} else if file, ok := g.inWorkspace(match[1]); ok {
			found = append(found, annotation{file, match[2], match[3], match[4]})
		} else {
			found = append(found, annotation{message: match[0]})
		}
		if len(found) == maxAnnotations {
			break
		}
	}
	return found
}

// inWorkspace names a file as the repository does.
func (g *gitHub) inWorkspace(path string) (string, bool) {
	workspace, _ := filepath.EvalSymlinks(g.workspace)
	real, _ := filepath.EvalSymlinks(path)
	return relativeTo(workspace, real)
}

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\n", "%0A").Replace(Text(text))
}

func (g *gitHub) close() {
	g.plain.close()
	if !g.finished || g.summaryPath == "" {
		return
	}
	file, err := os.OpenFile(g.summaryPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(g.summary())
	}
	if err != nil {
		g.plain.show(event.Event{Kind: event.Warning, Text: "there is no job summary: " + err.Error()})
	}
}

// summary is a page of Markdown: the cells or else the nodes, and the first failures.
func (g *gitHub) summary() string {
	rows := [][]string{{"NODE", "STATUS", "TIME", "WHY"}}
	for _, n := range g.nodes {
		rows = append(rows, []string{n.Node, status(n.outcome, n.tests), Duration(n.took), ShortReason(n.Reasons)})
	}
	if len(g.cells) > 0 {
		rows = g.cellRows()
	}
	var page strings.Builder
	fmt.Fprintf(&page, "\n### rockbuild: %s\n\n", g.tally())
	for i, row := range rows {
		for _, cell := range row {
			page.WriteString("| " + escapeMarkdown(cell) + " ")
		}
		if page.WriteString("|\n"); i == 0 {
			page.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	for _, e := range g.failures[:min(len(g.failures), maxAnnotations)] {
		fmt.Fprintf(&page, "\n<pre>%s</pre>\n", html.EscapeString(strings.TrimSpace(g.failureReport(e))))
	}
	return page.String()
}

func escapeMarkdown(text string) string {
	var escaped strings.Builder
	for _, r := range oneLine(text) {
		if strings.ContainsRune("\\`*_[]<>|&~!$:@#", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
