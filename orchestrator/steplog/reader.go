package steplog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// ErrNotALog means that a file does not start with a BEGIN line.
var ErrNotALog = errors.New("it does not start with a BEGIN line")

// A Summary is what a log says about its step.
type Summary struct {
	Begin    time.Time
	Seconds  float64 // without an END line, up to the last output
	Ended    bool
	ExitCode int
}

// Read summarises a log, which may be cut short anywhere, in constant memory.
//
// It calls compiled, if not nil, for each object file that Ninja reports. Ninja prints
// a job when it ends, and starts jobs only when others end, so the time since the
// line before is a lower bound of how long this one took.
func Read(log io.Reader, compiled func(object []byte, atLeast float64)) (Summary, error) {
	var summary Summary
	in := bufio.NewReaderSize(log, bufferSize)
	if start, _ := in.Peek(len("BEGIN\t")); string(start) != "BEGIN\t" {
		return summary, ErrNotALog
	}
	var last []byte // parsing every line's time would cost more than all the rest
	err := eachRecord(in, func(kind, text []byte) bool {
		switch string(kind) {
		case "BEGIN":
			if begin, ok := parseSeconds(text); ok {
				summary, last = Summary{Begin: time.UnixMicro(int64(begin * 1e6))}, nil
			}
		case "END":
			if fields := strings.Fields(string(text)); len(fields) == 3 {
				seconds, ok := parseSeconds([]byte(fields[1]))
				if code, err := strconv.Atoi(fields[2]); ok && err == nil {
					summary.Seconds, summary.ExitCode, summary.Ended = seconds, code, true
				}
			}
		case "EXEC", "":
		default:
			if object, ok := ninjaObject(text); ok && compiled != nil {
				now, _ := parseSeconds(kind)
				previous, _ := parseSeconds(last)
				compiled(object, max(0, now-previous))
			}
			last = append(last[:0], kind...)
		}
		return true
	})
	if !summary.Ended {
		summary.Seconds, _ = parseSeconds(last)
	}
	if err == nil && summary.Begin.IsZero() {
		err = ErrNotALog
	}
	return summary, err
}

// Output yields the lines that a log's commands printed, without their times.
// They are plain UTF-8, with no colours or control characters. Very long ones are cut.
func Output(log io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = eachRecord(bufio.NewReaderSize(log, bufferSize), func(kind, text []byte) bool {
			return len(kind) > 0 && !isDigit(kind[0]) || yield(plain(text))
		})
	}
}

// Tail returns the output in the last limit bytes of a log, and whether that is all of it.
func Tail(log io.ReadSeeker, limit int64) (lines []string, whole bool) {
	size, _ := log.Seek(0, io.SeekEnd)
	_, _ = log.Seek(max(0, size-limit-1), io.SeekStart)
	in := bufio.NewReader(io.LimitReader(log, limit+1))
	if whole = size <= limit; !whole {
		_, _ = in.ReadBytes('\n') // the end of a line whose start is not read
	}
	for line := range Output(in) {
		lines = append(lines, line)
	}
	return lines, whole
}

const bufferSize = 64 << 10

// eachRecord visits each line's first field (BEGIN, EXEC, END or a time; else empty) and the start of its rest.
func eachRecord(in *bufio.Reader, visit func(kind, text []byte) bool) error {
	const longest = 2000
	for inLongLine := false; ; {
		line, more, err := in.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if line = line[:min(len(line), longest)]; !inLongLine {
			kind, text, found := bytes.Cut(line, []byte("\t"))
			if !found || !isKind(kind) {
				kind, text = nil, line
			}
			if !visit(kind, text) {
				return nil
			}
		}
		inLongLine = more
	}
}

func isKind(field []byte) bool {
	return len(field) > 0 && isDigit(field[0]) || string(field) == "BEGIN" || string(field) == "EXEC" || string(field) == "END"
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// parseSeconds takes only numbers that can be a time.
func parseSeconds(text []byte) (float64, bool) {
	if seconds, err := strconv.ParseFloat(string(text), 64); err == nil && seconds >= 0 && seconds < 9e9 {
		return seconds, true
	}
	return 0, false
}

// ninjaObject reads the file from "[3/10] Building CXX object FILE".
func ninjaObject(text []byte) ([]byte, bool) {
	if len(text) == 0 || text[0] != '[' {
		return nil, false
	}
	counter, job, _ := bytes.Cut(text, []byte("] "))
	_, object, found := bytes.Cut(job, []byte(" object "))
	return object, found && bytes.IndexByte(counter, '/') >= 0
}

var terminalCodes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\x1b\]8;[^\a\x1b]*(\a|\x1b\\)`)
})

func plain(text []byte) string {
	for _, c := range text {
		if c-' ' > '~'-' ' && c != '\t' {
			if bytes.IndexByte(text, '\x1b') >= 0 {
				text = terminalCodes().ReplaceAll(text, nil)
			}
			return strings.Map(func(r rune) rune { // which also replaces what is not UTF-8
				if unicode.IsControl(r) && r != '\t' {
					return -1
				}
				return r
			}, string(text))
		}
	}
	return string(text)
}
