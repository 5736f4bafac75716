package artifact

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage"
)

func packageOf(t *testing.T, files map[string][]byte, claims map[string][]string) *Package {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		if err := fsx.WriteFile(dir+"/"+name, data); err != nil {
			t.Fatal(err)
		}
	}
	manifest, err := tree.Scan(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &Package{Stage: stage.Stage{Name: "p", Dir: dir, Files: manifest}, Family: "generic", Claims: claims}
}

func TestFirstClaimWins(t *testing.T) {
	want := map[string]string{
		"lib/libp.so.1": "lib", "bin/tool": "run", "bin/test_p": "test", "lib/libp.a": "dev", "lib/cmake/p/p.cmake": "dev",
		"lib/test/libmock.so": "test", "share/doc/p/README": "doc", "lib/debug/.build-id/ab/cd.debug": "dbg",
	}
	files := map[string][]byte{}
	for name := range want {
		files[name] = nil
	}
	members, err := packageOf(t, files, map[string][]string{"test": {"bin/test_*", "lib/test"}}).members(nil)
	if err != nil {
		t.Fatal(err)
	}
	for component, list := range members {
		for _, m := range list {
			if want[m.Path] != component {
				t.Errorf("%s is in %s, want %q", m.Path, component, want[m.Path])
			}
			delete(want, m.Path)
		}
	}
	if len(want) > 0 {
		t.Errorf("not packed: %v", want)
	}
}

// The file is large enough for several of the compressor's jobs.
func TestBytesDoNotDependOnJobs(t *testing.T) {
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, 40<<20)
	for i := 0; i < len(data); i += 4096 {
		_, _ = random.Read(data[i : i+100])
	}
	archives, err := packageOf(t, map[string][]byte{"lib/" + strings.Repeat("long", 40) + ".a": data}, nil).Archives(nil)
	if err != nil {
		t.Fatal(err)
	}
	var one, many bytes.Buffer
	for jobs, out := range map[int]io.Writer{1: &one, 7: &many} {
		if err := archives[0].write(t.Context(), out, "", "", jobs); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(one.Bytes(), many.Bytes()) {
		t.Error("1 job and 7 jobs give different archives")
	}
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	if unpacked, err := decoder.DecodeAll(one.Bytes(), nil); err != nil || !bytes.Contains(unpacked, data) {
		t.Errorf("the archive does not hold the file (%v)", err)
	}
}
