package facts

import (
	"errors"
	"os"
	"testing"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// A result is recorded from the disk, and checked against manifests.
func TestDiskAndManifestAgree(t *testing.T) {
	root := t.TempDir()
	err := errors.Join(fsx.WriteFile(root+"/a/b", []byte("b")), fsx.WriteFile(root+"/a.c", nil), fsx.WriteFile(root+"/a/d/e", nil),
		os.Chmod(root+"/a.c", 0o755), os.Symlink("a", root+"/link"))
	files, scanErr := tree.Scan(root, nil)
	if err := errors.Join(err, scanErr); err != nil {
		t.Fatal(err)
	}
	disk, manifest := NewDisk(nil, ""), Manifest{Files: files}
	for _, name := range []string{".", "a", "a/b", "a.c", "link", "a/missing", "missing/deeper"} {
		for _, aspect := range []Aspect{Presence, Size, Content, Names} {
			if onDisk, listed := disk.State(aspect, root+"/"+name), manifest.State(aspect, name); onDisk != listed {
				t.Errorf("%c of %s is %q on the disk, and %q in the manifest", aspect, name, onDisk, listed)
			}
		}
	}
	if (Fact{Presence, "link/b", Absent}).HoldsIn(manifest) {
		t.Error("a file behind a new link passed for absent")
	}
	if got := manifest.FirstMissing("a/x/y/z"); got != "a/x" {
		t.Errorf("the first missing part is %s", got)
	}
}
