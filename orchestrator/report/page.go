package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"strings"

	"rockbuild/orchestrator/steplog"
)

// The page is static and draws itself from JSON. html/template would slow the start of every compile.
var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// The bytes of logs in a page.
const (
	mostOfOneLog  = 256 << 10
	mostOfAllLogs = 4 << 20
)

// A logTail is the end of a log.
type logTail struct {
	Text  string `json:"text"`
	Whole bool   `json:"whole"`
}

// Page returns one HTML page that needs no other file.
func (r *Report) Page() ([]byte, error) {
	// Marshal writes "<" as an escape, so no text can end the element that holds the data.
	data, err := json.Marshal(struct {
		*Report
		Logs map[string]logTail `json:"logs"` // by path
	}{r, r.logTails()})
	hash := sha256.Sum256([]byte(pageScript))
	return []byte(strings.NewReplacer(
		"{{style}}", pageStyle, "{{data}}", string(data), "{{script}}", pageScript, "{{hash}}", base64.StdEncoding.EncodeToString(hash[:]),
	).Replace(pageHTML)), err
}

// logTails reads the logs of the nodes that failed or never finished.
func (r *Report) logTails() map[string]logTail {
	var paths []string
	for _, node := range r.Nodes {
		if node.Failure != nil {
			paths = append(paths, node.Failure.Log)
		}
		for _, step := range node.Steps {
			if step.Unfinished {
				paths = append(paths, step.Log)
			}
		}
	}
	tails := map[string]logTail{}
	for _, path := range paths {
		if log, err := openLog(path); err == nil {
			lines, whole := steplog.Tail(log, int64(min(mostOfOneLog, mostOfAllLogs/len(paths))))
			tails[path] = logTail{strings.Join(lines, "\n"), whole}
			_ = log.Close()
		}
	}
	return tails
}

// Trace returns the run for Perfetto: a track for the critical path, and
// as many as nodes ran at once, on which each node holds its steps.
func (r *Report) Trace() ([]byte, error) { return traceOf(r) }
