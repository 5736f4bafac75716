package record

import (
	"reflect"
	"slices"
	"testing"
)

const format Format = "test 1"

func TestJournalSurvivesCutOffRecords(t *testing.T) {
	whole := format.Seal([]byte("payload"))
	for cut := range whole {
		got := slices.Collect(format.All(slices.Concat(whole, whole[:cut], whole, whole[:cut])))
		if want := [][]byte{[]byte("payload"), []byte("payload")}; !reflect.DeepEqual(got, want) {
			t.Fatalf("cut at %d: %q", cut, got)
		}
	}
}

func TestOnlyAnIntactRecordOfTheFormatOpens(t *testing.T) {
	whole := format.Seal([]byte("payload"))
	for i := range whole {
		damaged := slices.Clone(whole)
		damaged[i] ^= 1
		if _, ok := format.Open(damaged); ok {
			t.Errorf("a change to byte %d passed", i)
		}
	}
	if _, ok := Format("test 2").Open(whole); ok {
		t.Error("another version opened it")
	}
}

func TestCodecReadsWhatItWrote(t *testing.T) {
	type value struct {
		number int
		words  []string
		on     bool
	}
	fieldsOf := func(v *value) func(*Codec) {
		return func(c *Codec) {
			Number(c, &v.number)
			List(c, &v.words, Text)
			c.Flags(&v.on)
		}
	}
	want, got := value{-7, []string{"", "\xff\x00"}, true}, value{}
	data := Encode(fieldsOf(&want))
	if !Decode(data, fieldsOf(&got)) || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	for cut := range data {
		if Decode(data[:cut], fieldsOf(&value{})) {
			t.Errorf("the first %d bytes passed", cut)
		}
	}
}
