package tree_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func scan(t *testing.T, root string) tree.Manifest {
	t.Helper()
	files, err := tree.Scan(root, nil)
	check(t, err)
	return files
}

func from(root string) func(tree.Entry) string {
	return func(entry tree.Entry) string { return root + "/" + entry.Path }
}

// Each kind of entry becomes each other kind, and no link is followed on the way.
func TestSyncTurnsAnyKindIntoAnyOther(t *testing.T) {
	outside := t.TempDir()
	check(t, fsx.WriteFile(outside+"/inner", []byte("precious")))
	untouched := scan(t, outside)
	kinds := []func(path string) error{
		func(string) error { return nil },
		func(path string) error { return os.WriteFile(path, []byte("text"), 0o600) },
		func(path string) error { return os.WriteFile(path, []byte("text"), 0o700) },
		func(path string) error { return os.Symlink(outside, path) },
		func(path string) error { return os.Symlink("nowhere", path) },
		func(path string) error { return fsx.WriteFile(path+"/inner", nil) },
	}
	for i, before := range kinds {
		for j, after := range kinds {
			root, origin := t.TempDir(), t.TempDir()
			check(t, before(root+"/x"), after(origin+"/x"))
			have, want := scan(t, root), scan(t, origin)
			if (have.Digest() == want.Digest()) != (i == j) {
				t.Errorf("kinds %d and %d: the digests do not tell them apart", i, j)
			}
			check(t, tree.Sync(root, have, want, from(origin)))
			if got := scan(t, root); !slices.Equal(got, want) || !slices.Equal(scan(t, outside), untouched) {
				t.Errorf("kind %d to %d: got %v, want %v, and outside %v", i, j, got, want, scan(t, outside))
			}
		}
	}
}

func TestSyncNoticesAnEditSinceTheScan(t *testing.T) {
	origin := t.TempDir()
	check(t, fsx.WriteFile(origin+"/a", []byte("one")))
	want := scan(t, origin)
	for _, change := range []func(string) error{func(path string) error { return fsx.WriteFile(path, []byte("two")) }, os.Remove} {
		check(t, change(origin+"/a"))
		if err := tree.Sync(t.TempDir(), nil, want, from(origin)); !errors.Is(err, tree.ErrChanged) {
			t.Errorf("got %v, want ErrChanged", err)
		}
	}
}

func TestDecodeRefusesWhatCouldLeaveTheRoot(t *testing.T) {
	dir := func(path string) tree.Entry { return tree.Entry{Path: path, Kind: tree.Dir} }
	link := tree.Entry{Path: "a", Kind: tree.Symlink, Target: "/etc"}
	for _, bad := range []tree.Manifest{
		{dir("..")}, {dir("/a")}, {dir(".")}, {dir("a/b")}, {dir("a"), dir("a/../b")}, {dir("b"), dir("a")}, {link, dir("a")}, {link, dir("a/b")},
	} {
		if _, err := tree.Decode(bad.Encode()); err == nil {
			t.Errorf("accepted %v", bad)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(tree.Manifest{
		{Path: "a", Kind: tree.Dir}, {Path: "a.b", Kind: tree.Symlink, Target: "../x"},
		{Path: "a/line\nbreak", Kind: tree.Executable, Size: 1, Digest: digest.Of([]byte("x"))},
	}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		files, err := tree.Decode(data)
		if err != nil {
			return
		}
		for _, entry := range files {
			parent, _ := files.Find(filepath.Dir(entry.Path))
			if !filepath.IsLocal(entry.Path) || entry.Size < 0 || filepath.Dir(entry.Path) != "." && parent.Kind != tree.Dir {
				t.Errorf("accepted %v", entry)
			}
		}
		if again, err := tree.Decode(files.Encode()); err != nil || !slices.Equal(again, files) {
			t.Errorf("%v came back as %v (%v)", files, again, err)
		}
	})
}
