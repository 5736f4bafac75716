package digest_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// remembered returns a file, its stamp, and the path of a saved memo that knows it.
func remembered(t *testing.T) (file string, stamp digest.Stamp, memoPath string) {
	t.Helper()
	file, memoPath = t.TempDir()+"/file", t.TempDir()+"/memo"
	var stat unix.Stat_t
	check(t, os.WriteFile(file, []byte("one"), 0o644), unix.Stat(file, &stat))
	for stamp = digest.StampOf(&stat); !stamp.Settled(time.Now()); {
		time.Sleep(10 * time.Millisecond)
	}
	memo := digest.OpenMemo(memoPath)
	_, err := memo.File(file)
	check(t, err)
	memo.Save()
	if sum, _ := digest.OpenMemo(memoPath).Lookup(file, stamp); sum != digest.Of([]byte("one")) {
		t.Fatalf("the saved memo gives %v", sum)
	}
	return file, stamp, memoPath
}

func TestMemoSeesAnEditThatKeepsSizeAndMtime(t *testing.T) {
	file, stamp, memoPath := remembered(t)
	memo := digest.OpenMemo(memoPath)
	for _, text := range []string{"two", "six", "ten"} { // within one tick of the clock
		check(t, os.WriteFile(file, []byte(text), 0), os.Chtimes(file, time.Time{}, time.Unix(0, stamp.Mtime)))
		if sum, err := memo.File(file); sum != digest.Of([]byte(text)) {
			t.Errorf("%s: got %v (%v)", text, sum, err)
		}
	}
}

func TestDamagedMemoIsEmpty(t *testing.T) {
	file, stamp, memoPath := remembered(t)
	whole, err := os.ReadFile(memoPath)
	check(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1
		for _, data := range [][]byte{flipped, whole[:i]} {
			check(t, os.WriteFile(memoPath, data, 0))
			if _, ok := digest.OpenMemo(memoPath).Lookup(file, stamp); ok {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}
