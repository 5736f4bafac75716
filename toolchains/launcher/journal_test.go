package launcher

import (
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"
)

func TestJournalSurvivesCutOffRecords(t *testing.T) {
	path := t.TempDir() + "/journal"
	want := Record{
		Kind: Compile, Source: "/s/a.c", Outputs: []string{"/b/a.o"}, Reads: []string{"/s/a.c", "/s/a.h", "/usr/\xff"}, Absent: []string{"/x"},
		Probe: true, Cached: true, Start: time.Unix(5, 6), Duration: time.Second, PeakMemory: 1 << 40,
	}
	must(t, appendRecord(path, want))
	whole, err := os.ReadFile(path)
	must(t, err)
	for cut := range whole {
		must(t, os.WriteFile(path, fmt.Appendf(nil, "%s%s%s%s", whole, whole[:cut], whole, whole[:cut]), 0o644))
		var got []Record
		must(t, ReadJournal(path, func(r Record) { got = append(got, r) }))
		if !reflect.DeepEqual(got, []Record{want, want}) {
			t.Fatalf("cut at %d: %+v", cut, got)
		}
	}
}

func BenchmarkReadJournal(b *testing.B) {
	path := b.TempDir() + "/journal"
	var record Record
	for i := range 1000 {
		record.Reads = append(record.Reads, fmt.Sprintf("/usr/include/c++/12/folder%d/header_%04d.hpp", i/50, i))
	}
	for range 10000 {
		if err := appendRecord(path, record); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		if err := ReadJournal(path, func(Record) {}); err != nil {
			b.Fatal(err)
		}
	}
}
