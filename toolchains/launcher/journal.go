package launcher

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"time"
)

// A Kind says what a command did. One that compiles and links is a compile.
type Kind string

// The kinds.
const (
	Compile Kind = "compile"
	Link    Kind = "link"
	Other   Kind = "other"
)

// A Record is the journal's entry for one command. Its paths are absolute and clean.
type Record struct {
	Kind    Kind
	Probe   bool   // a configure check of CMake, Autoconf or Meson
	Source  string // of a compile
	Outputs []string
	// Reads lists every source, header, library, start file and linker script, but no temporary file.
	// cpu.InfoPath stands for -march=native.
	Reads []string
	// Absent lists the host paths whose appearing could change the result.
	Absent     []string
	Opaque     bool // the command may have read more than Reads lists
	Embeds     bool // the assembler read files, which no depfile lists
	Failed     bool
	Cached     bool // nothing was compiled or linked
	Whole      bool // a GPU compile that was not split by target
	Start      time.Time
	Duration   time.Duration // from when it had its first slot
	PeakMemory int64         // bytes, of the largest process
}

// A frame is the magic, the payload's length and checksum, and the payload.
// The magic lets a reader find the record that follows a cut-off one.
const (
	frameMagic    = "\xffRJ2"
	frameHeader   = len(frameMagic) + 8
	maxFrameBytes = 64 << 20
)

func (r *Record) fields(c *codec) {
	c.text((*string)(&r.Kind))
	c.text(&r.Source)
	for _, flag := range []*bool{&r.Probe, &r.Opaque, &r.Embeds, &r.Failed, &r.Cached, &r.Whole} {
		c.flag(flag)
	}
	start := r.Start.UnixNano()
	c.numbers(&start, (*int64)(&r.Duration), &r.PeakMemory)
	r.Start = time.Unix(0, start)
	c.paths(&r.Outputs)
	c.paths(&r.Reads)
	c.paths(&r.Absent)
}

// appendRecord uses one write, so that records of concurrent commands do not mix.
func appendRecord(path string, record Record) error {
	payload := encode(record.fields)
	frame := binary.LittleEndian.AppendUint32([]byte(frameMagic), uint32(len(payload)))
	frame = binary.LittleEndian.AppendUint32(frame, crc32.ChecksumIEEE(payload))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(append(frame, payload...))
	return errors.Join(err, file.Close())
}

// ReadJournal calls each for every whole record, in order. A missing journal has none.
func ReadJournal(path string, each func(Record)) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	frames := bufio.NewScanner(file)
	frames.Buffer(make([]byte, 64<<10), 2*maxFrameBytes)
	frames.Split(nextFrame)
	known := map[string]string{}
	for frames.Scan() {
		var record Record
		if decode(frames.Bytes(), known, record.fields) {
			each(record)
		}
	}
	return frames.Err()
}

func nextFrame(data []byte, atEOF bool) (advance int, payload []byte, err error) {
	for ; ; advance++ {
		skip := bytes.Index(data[advance:], []byte(frameMagic))
		if skip < 0 || len(data)-advance-skip < frameHeader {
			return advance, nil, nil
		}
		advance += skip
		header, rest := data[advance+len(frameMagic):], data[advance+frameHeader:]
		switch size := int(binary.LittleEndian.Uint32(header)); {
		case size > len(rest) && size <= maxFrameBytes && !atEOF:
			return advance, nil, nil
		case size <= len(rest) && crc32.ChecksumIEEE(rest[:size]) == binary.LittleEndian.Uint32(header[4:]):
			return advance + frameHeader + size, rest[:size], nil
		}
	}
}
