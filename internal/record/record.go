// Package record is the one form in which rockbuild stores its own data: a line
// that names the format and its version, the payload's length and checksum, and
// the payload. A file holds one record, or is a journal to which records are appended.
package record

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
)

// A Format names a kind of record and its version, as "rockbuild result 2" does.
type Format string

const sumsSize = 8

// Seal returns the record of a payload.
func (f Format) Seal(payload []byte) []byte {
	data := append(append(make([]byte, 0, len(f)+1+sumsSize+len(payload)), f...), '\n')
	data = binary.LittleEndian.AppendUint32(data, uint32(len(payload)))
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(payload))
	return append(data, payload...)
}

// Open returns the payload, if data is exactly one intact record of this format.
func (f Format) Open(data []byte) ([]byte, bool) {
	payload, rest, ok := f.cut(data)
	return payload, ok && len(rest) == 0
}

// All yields the payloads of a journal. It passes over a record that a kill or a full disk has cut short.
func (f Format) All(journal []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(journal) > 0 {
			payload, rest, ok := f.cut(journal)
			if ok && !yield(payload) {
				return
			} else if ok {
				journal = rest
			} else if next := bytes.Index(journal[1:], []byte(f)); next >= 0 {
				journal = journal[1+next:]
			} else {
				return
			}
		}
	}
}

func (f Format) cut(data []byte) (payload, rest []byte, ok bool) {
	data, ok = bytes.CutPrefix(data, []byte(f+"\n"))
	if !ok || len(data) < sumsSize {
		return nil, nil, false
	}
	size, sum, data := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:]), data[sumsSize:]
	if uint64(size) > uint64(len(data)) || crc32.ChecksumIEEE(data[:size]) != sum {
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}
