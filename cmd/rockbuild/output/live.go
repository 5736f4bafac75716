package output

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"rockbuild/orchestrator/event"
)

// A terminal is the file descriptor of one.
type terminal int

func terminalOf(w io.Writer) (terminal, bool) {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return 0, false
	}
	return terminal(file.Fd()), true
}

// size is the room to draw in: none if the terminal does not say, or while a shell has it.
func (t terminal) size() (width, height int) {
	if group, err := unix.IoctlGetInt(int(t), unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		return 0, 0
	}
	width, height, _ = term.GetSize(int(t))
	return width, height
}

// live keeps a panel of what is running below the plain lines. The cursor rests
// at the panel's top, so erasing needs no count of lines, which a resize would falsify.
type live struct {
	*plain
	terminal terminal
	queue    *queue
	color    bool
	drawn    string // the panel on the screen
}

const (
	// The space is for tmux, which takes erasing from the top left corner for a page to keep in its history.
	erasePanel      = "\r\x1b[K \x1b[J\r"
	wrapOff, wrapOn = "\x1b[?7l", "\x1b[?7h"

	bold, dim, red, green, cyan = "1", "2", "31", "32", "36"
)

func newLive(lines *plain, t terminal, q *queue, color bool) *live {
	return &live{plain: lines, terminal: t, queue: q, color: color}
}

func (l *live) show(e event.Event) {
	if e.Kind == event.StepFinished {
		return
	}
	line, to := l.lineFor(e)
	if line == "" {
		return
	}
	switch e.State {
	case event.Failed:
		line = l.paint(red, line)
	case event.Built:
		line = l.paint(green, line)
	}
	l.erase()
	fmt.Fprintln(to, line)
}

func (l *live) erase() {
	if l.drawn != "" {
		l.drawn = ""
		fmt.Fprint(l.stdout, erasePanel)
	}
}

func (l *live) tick(now time.Time) {
	width, height := l.terminal.size()
	if width == 0 || height < 2 {
		l.plain.tick(now)
		return
	}
	lines := l.panel(now, width-1, height/2)
	panel := strings.Join(lines, "\r\n")
	if panel == "" {
		l.erase()
	} else if panel != l.drawn && l.queue.backlog() < 64<<10 {
		var frame bytes.Buffer // written at once, against flicker
		frame.WriteString(erasePanel + wrapOff + panel + wrapOn + "\r")
		if len(lines) > 1 {
			fmt.Fprintf(&frame, "\x1b[%dA", len(lines)-1)
		}
		l.drawn = panel
		_, _ = frame.WriteTo(l.stdout)
	}
}

func (l *live) close() {
	l.erase()
	l.plain.close()
}

// panel lays out the counts, the downloads and the running nodes.
func (l *live) panel(now time.Time, width, height int) (lines []string) {
	var rows [][2]string
	for _, a := range l.downloads {
		rows = append(rows, [2]string{a.name, bar(a.done, a.total, width/5) + a.sizeText()})
	}
	for _, a := range l.running {
		rows = append(rows, [2]string{l.node(a.name).label(), clock(now.Sub(a.since).Seconds()) + " " + a.stepText()})
	}
	if !l.started.IsZero() && !l.finished {
		style := bold
		if l.count(event.Failed) > 0 {
			style += ";" + red
		}
		lines = append(lines, l.paint(style, l.headline(now, width)))
	}
	var more string
	if room := max(height-len(lines), 0); len(rows) > room && room > 0 {
		rows, more = rows[:room-1], fmt.Sprintf("  and %d more", len(rows)-room+1)
	} else if room == 0 {
		rows = nil
	}
	var nameWidth, statusWidth int
	for _, row := range rows {
		nameWidth, statusWidth = max(nameWidth, len([]rune(row[0]))), max(statusWidth, len(row[1]))
	}
	nameWidth = min(nameWidth, max(width-statusWidth-4, width/3))
	for _, row := range rows {
		name := cut(fmt.Sprintf("  %-*s  ", nameWidth, shorten(oneLine(row[0]), nameWidth)), width)
		lines = append(lines, l.paint(cyan, name)+cut(row[1], width-len([]rune(name))))
	}
	if more != "" {
		lines = append(lines, l.paint(dim, cut(more, width)))
	}
	return lines
}

// headline has the counts and times. Where it is too wide, it leaves out the least important.
func (l *live) headline(now time.Time, width int) string {
	counted := func(what string, states ...event.State) string {
		if n := l.count(states...); n > 0 {
			return fmt.Sprintf(", %d %s", n, what)
		}
		return ""
	}
	done := fmt.Sprintf("%d/%d done", len(l.nodes)-l.count(""), len(l.nodes))
	cached, failed := counted("cached", event.Cached, event.Current), counted("failed", event.Failed)
	elapsed, left := "  "+clock(now.Sub(l.started).Seconds()), ""
	if seconds := l.secondsLeft(now); seconds >= 1 {
		left = ", about " + clock(seconds) + " left"
	}
	for _, line := range []string{done + cached + failed + elapsed + left, done + failed + left} {
		if len(line) <= width {
			return line
		}
	}
	return cut(done+failed, width)
}

func (l *live) paint(style, text string) string {
	if !l.color {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[m"
}

// bar is empty if the total is unknown.
func bar(done, total int64, width int) string {
	if total <= 0 {
		return ""
	}
	filled := int(min(done, total) * int64(width) / total)
	return fmt.Sprintf("[%-*s] ", width, strings.Repeat("=", filled))
}

func clock(seconds float64) string {
	s := int(seconds)
	if s < 3600 {
		return fmt.Sprintf("%d:%02d", s/60, s%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
}

func cut(text string, width int) string {
	runes := []rune(text)
	return string(runes[:min(len(runes), width)])
}

// shorten takes out the middle, since the names of cells differ at either end.
func shorten(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width || width < 6 {
		return cut(text, width)
	}
	tail := (width - 2) / 2
	return string(runes[:width-2-tail]) + ".." + string(runes[len(runes)-tail:])
}
