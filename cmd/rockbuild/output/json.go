package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"
	"unicode/utf16"

	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/suite"
)

// JSON prints a value, on one line if indent is empty. What Text would change
// is spelt with escapes instead, so it is harmless in a log and decodes unchanged.
func JSON(w io.Writer, value any, indent string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	safe := make([]byte, 0, encoded.Len())
	var previous rune
	for _, r := range encoded.String() {
		if isHidden(r) || r == '#' && previous == '#' {
			for _, unit := range utf16.AppendRune(nil, r) {
				safe = fmt.Appendf(safe, `\u%04x`, unit)
			}
		} else {
			safe = append(safe, string(r)...)
		}
		previous = r
	}
	_, err := w.Write(safe)
	return err
}

// jsonLines prints each event as one line.
type jsonLines struct {
	*progress
	stdout io.Writer
}

func (j jsonLines) show(ev event.Event) {
	line := struct {
		event.Event
		Cases []suite.Case `json:"cases,omitempty"`
	}{Event: ev}
	if ev.Kind == testsFinished {
		line.Cases = j.node(ev.Node).cases
	}
	_ = JSON(j.stdout, line, "")
}

func (jsonLines) tick(time.Time) {}

func (j jsonLines) close() {
	if j.finished && len(j.cells) > 0 {
		_ = JSON(j.stdout, struct {
			Kind    string       `json:"kind"`
			Time    time.Time    `json:"time"`
			Cells   []cellResult `json:"cells"`
			Seconds float64      `json:"seconds"`
		}{"matrix-finished", time.Now(), j.cellResults(), j.seconds}, "")
	}
}
