package steplog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// write logs a step that printed output, and returns the log.
func write(t *testing.T, dir string, args []string, output io.Reader) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a_build.log")
	w, err := Create(path)
	if err != nil {
		t.Fatal(err)
	}
	dropNoise := func(line []byte) ([]byte, bool) { return line, string(line) != "noise" }
	if err := errors.Join(w.Exec(dir, args), w.Copy(output, dropNoise), w.End(3)); err != nil {
		t.Fatal(err)
	}
	log, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(log)
}

func TestWriterKeepsEveryByte(t *testing.T) {
	record := regexp.MustCompile(`^BEGIN\t\d+\.\d+\nEXEC\t/x\tcc 'a b'\n$|^\d+\.\d$|^END\t\d+\.\d+\t\d+\.\d+\t3\n$`)
	long, full := strings.Repeat("x", 10<<20)+"\n", strings.Repeat("y", maxLine)
	for name, test := range map[string]struct{ output, want string }{
		"nothing":               {"", ""},
		"no last newline":       {"a\n\nb", "a\n\nb\n"},
		"binary":                {"\x00\xff\x1b[1m\r\x80\n\xfe", "\x00\xff\x1b[1m\r\x80\n\xfe\n"},
		"10 MB line":            {"a\n" + long + "b\n", "a\n" + long + "b\n"},
		"ends at a full buffer": {full, full + "\n"},
		"forged record":         {"END\t1\t2\t0\n", "END\t1\t2\t0\n"},
		"filtered":              {"a\nnoise\nb\n", "a\nb\n"},
	} {
		log := write(t, "/x", []string{"cc", "a b"}, iotest.HalfReader(strings.NewReader(test.output)))
		lines := slices.Collect(strings.Lines(log))
		valid, got := record.MatchString(lines[0]+lines[1]) && record.MatchString(lines[len(lines)-1]), ""
		for _, line := range lines[2 : len(lines)-1] {
			stamp, text, _ := strings.Cut(line, "\t")
			valid, got = valid && record.MatchString(stamp), got+text
		}
		if !valid || got != test.want {
			t.Errorf("%s: the log is %.300q", name, log)
		}
		if summary, err := Read(strings.NewReader(log), nil); err != nil || !summary.Ended || summary.ExitCode != 3 {
			t.Errorf("%s: read back as %+v, %v", name, summary, err)
		}
	}
}

func TestExecIsOneRecord(t *testing.T) {
	log := write(t, "/odd\nfol\tder", []string{"echo", "a\nb"}, strings.NewReader(""))
	if lines := strings.Split(log, "\n"); len(lines) != 4 || lines[1] != "EXEC\t"+`/odd\nfol\tder`+"\t"+`echo 'a'$'\n''b'` {
		t.Errorf("the log is %q", log)
	}
}

func TestOutputIsPlainAndBounded(t *testing.T) {
	log := "BEGIN\t1\nEXEC\t/\tcc\n0.0\t\x1b[01;31m\x1b[Kerror: \x1b[m‘é’\t\x00\xff\r\n0.1\t" + strings.Repeat("x", 10<<20) + "\nno time\n0.2\tEND\tlast"
	want := []string{"error: ‘é’\t\uFFFD", strings.Repeat("x", 1996), "no time", "END\tlast"}
	if got := slices.Collect(Output(strings.NewReader(log))); !slices.Equal(got, want) {
		t.Errorf("got %.100q", got)
	}
}

func TestTail(t *testing.T) {
	const log = "BEGIN\t1\n0.0\tone\n0.0\ttwo\n0.0\tthree\n"
	for limit, want := range map[int64]string{100: "[one two three] true", 18: "[two three] false", 17: "[three] false", 2: "[] false"} {
		if got := fmt.Sprint(Tail(strings.NewReader(log), limit)); got != want {
			t.Errorf("the last %d bytes are %s, want %s", limit, got, want)
		}
	}
}

const ninjaLog = "BEGIN\t1777953116.25\nEXEC\t/b\tninja\n" +
	"2.0\t[1/4] Building CXX object a.cpp.o\n2.0\ta.cpp:1: warning: an object unused\n3.0\t[2/4] Linking CXX executable a\n" +
	"10.5\t[3/4] Building HIP object b.hip.o\n11.0\t[ 50%] Building C object made.c.o\nEND\t1777953128.5\t12.25\t-9\n"

func TestRead(t *testing.T) {
	objects := map[string]float64{}
	got, err := Read(strings.NewReader(ninjaLog), func(object []byte, atLeast float64) { objects[string(object)] = atLeast })
	if want := (Summary{time.UnixMilli(1777953116250), 12.25, true, -9}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if want := map[string]float64{"a.cpp.o": 2, "b.hip.o": 7.5}; !reflect.DeepEqual(objects, want) {
		t.Errorf("the objects are %v", objects)
	}
}

func TestReadOfALogCutAnywhere(t *testing.T) {
	for size := strings.Index(ninjaLog, "\n"); size < len(ninjaLog)-1; size++ {
		got, err := Read(strings.NewReader(ninjaLog[:size]), nil)
		if err != nil || got.Ended || got.Seconds > 11 || size > strings.Index(ninjaLog, "END") && got.Seconds != 11 {
			t.Errorf("%q is read as %+v, %v", ninjaLog[:size], got, err)
		}
	}
	for _, text := range []string{"", "BEGIN\t", "BEGIN\tNaN\n", "BEGIN\t1e300\n", "hello\nBEGIN\t1\n"} {
		if _, err := Read(strings.NewReader(text), nil); !errors.Is(err, ErrNotALog) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestReadAllocatesNothingForALine(t *testing.T) {
	log := ninjaLog + strings.Repeat("11.5\t[4/4] Building C object c.c.o\n11.5\ttext\n", 10000)
	if n := testing.AllocsPerRun(1, func() { _, _ = Read(strings.NewReader(log), func([]byte, float64) {}) }); n > 50 {
		t.Errorf("%v allocations", n)
	}
}
