package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
)

// Text makes text from a recipe or a build safe to print. It can then hold no
// control character but newline and tab, and nothing that a CI runner takes for a command.
func Text(text string) string {
	if strings.Contains(text, "\x1b") {
		text = escapeSequence().ReplaceAllString(text, "")
	}
	text = strings.Map(func(r rune) rune {
		if isHidden(r) {
			return -1
		}
		return r
	}, text)
	// GitHub's runner obeys ##[ anywhere in a line, and :: at its start. Azure's obeys ##vso[.
	text = strings.ReplaceAll(strings.ReplaceAll(text, "##[", "## ["), "##vso[", "## vso[")
	if strings.Contains(text, "::") {
		text = leadingColons().ReplaceAllString(text, "$1: :")
	}
	return text
}

var (
	escapeSequence = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\))`)
	})
	leadingColons = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^([\t\pZ]*)::`) })
)

// isHidden is true of characters that act without showing, or that a comparison of strings may pass over.
func isHidden(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Copy passes a build's output on. A terminal or GitHub's runner, which would obey it, gets it as Text.
func Copy(to *os.File, from io.Reader) error {
	if !term.IsTerminal(int(to.Fd())) && !onGitHub() {
		_, err := io.Copy(to, from)
		return err
	}
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadString('\n')
		if line != "" { // the rest of a cut line must not complete a command
			if _, err := io.WriteString(to, Text(strings.TrimSuffix(line, "\n"))+"\n"); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func onGitHub() bool { return os.Getenv("GITHUB_ACTIONS") == "true" }

func oneLine(text string) string { return strings.Join(strings.Fields(Text(text)), " ") }

// Table prints rows in aligned columns.
func Table(w io.Writer, rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, _ = io.WriteString(w, trimmed.String())
}

// ShortReason is the first of a node's reasons, and how many more there are.
func ShortReason(reasons []string) string {
	switch len(reasons) {
	case 0:
		return ""
	case 1:
		return reasons[0]
	}
	return fmt.Sprintf("%s, and %d more", reasons[0], len(reasons)-1)
}

// Duration shows seconds with no more precision than anybody reads.
func Duration(seconds float64) string {
	if seconds < 60 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}
