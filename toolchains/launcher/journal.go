package launcher

import (
	"os"
	"time"

	"rockbuild/internal/record"
)

// A Record is the journal's entry for one command. Its paths are absolute and clean.
type Record struct {
	Source     string // of a compile; empty for a link
	Outputs    []string
	Cached     bool          // nothing was compiled or linked
	Whole      bool          // a GPU compile that was not split by target
	Probe      bool          // a configure check of CMake, Autoconf or Meson
	Duration   time.Duration // from when it had its first slot
	PeakMemory int64         // bytes, of the largest process
}

const journalFormat record.Format = "rockbuild compile 3"

func (r *Record) fields(c *record.Codec) {
	record.Text(c, &r.Source)
	record.List(c, &r.Outputs, record.Text)
	c.Flags(&r.Cached, &r.Whole, &r.Probe)
	record.Number(c, &r.Duration)
	record.Number(c, &r.PeakMemory)
}

// appendRecord uses one write, so that records of concurrent commands do not mix. It ignores errors: only reports need it.
func appendRecord(path string, r Record) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err == nil {
		_, _ = file.Write(journalFormat.Seal(record.Encode(r.fields)))
		_ = file.Close()
	}
}

// ReadJournal returns every whole record, in order. A missing journal has none.
func ReadJournal(path string) (records []Record) {
	data, _ := os.ReadFile(path)
	for payload := range journalFormat.All(data) {
		if r := (Record{}); record.Decode(payload, r.fields) {
			records = append(records, r)
		}
	}
	return records
}
