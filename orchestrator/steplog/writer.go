// Package steplog writes and reads step logs, in TheRock's tab-separated format:
//
//	BEGIN	<epoch seconds>
//	EXEC	<working directory>	<shell-quoted command>
//	<seconds since BEGIN>	<output line>
//	END	<epoch seconds>	<duration>	<exit code>
package steplog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
)

// maxLine is the longest line that a Filter sees. Longer ones are logged whole, but as they are.
const maxLine = 256 << 10

// A Filter sees each line of output, without its newline. It returns what to log, if anything.
type Filter func(line []byte) (_ []byte, keep bool)

// A Writer writes one step's log.
type Writer struct {
	file  *os.File
	out   *bufio.Writer
	begin time.Time
}

// Create starts the log at path, in place of any earlier one.
func Create(path string) (*Writer, error) {
	// A new file, not a truncated one, lets `logs --follow` tell the two apart.
	_ = os.Remove(path)
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: file, out: bufio.NewWriterSize(file, 64<<10), begin: time.Now()}
	fmt.Fprintf(w.out, "BEGIN\t%s\n", epoch(w.begin))
	return w, nil
}

// Exec records that a command starts.
func (w *Writer) Exec(dir string, args []string) error {
	// In single quotes a newline would be literal, and would break the record in two.
	command := strings.ReplaceAll(shellquote.Join(args...), "\n", `'$'\n''`)
	fmt.Fprintf(w.out, "EXEC\t%s\t%s\n", strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(dir), command)
	return w.out.Flush()
}

// Copy logs a command's output as it comes, until it ends.
func (w *Writer) Copy(output io.Reader, filter Filter) error {
	in := bufio.NewReaderSize(output, maxLine)
	var stamp []byte
	for inLongLine := false; ; {
		// Only a read from the pipe can wait, so the log is flushed and the clock read just around those.
		pending, _ := in.Peek(in.Buffered())
		mustRead := bytes.IndexByte(pending, '\n') < 0
		if mustRead {
			if err := w.out.Flush(); err != nil {
				return err
			}
		}
		chunk, err := in.ReadSlice('\n')
		if mustRead {
			stamp = append(strconv.AppendFloat(stamp[:0], time.Since(w.begin).Seconds(), 'f', 1, 64), '\t')
		}
		continues := errors.Is(err, bufio.ErrBufferFull)
		keep := len(chunk) > 0 || inLongLine
		if chunk = bytes.TrimSuffix(chunk, []byte("\n")); keep && !inLongLine && !continues {
			chunk, keep = filter(chunk)
		}
		if keep {
			if !inLongLine {
				_, _ = w.out.Write(stamp)
			}
			if _, _ = w.out.Write(chunk); !continues {
				_ = w.out.WriteByte('\n')
			}
		}
		if inLongLine = continues; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !continues {
			return err
		}
	}
}

// End finishes the log.
func (w *Writer) End(exitCode int) error {
	now := time.Now()
	fmt.Fprintf(w.out, "END\t%s\t%.6f\t%d\n", epoch(now), now.Sub(w.begin).Seconds(), exitCode)
	return errors.Join(w.out.Flush(), w.file.Close())
}

func epoch(t time.Time) string { return fmt.Sprintf("%d.%06d", t.Unix(), t.Nanosecond()/1000) }
