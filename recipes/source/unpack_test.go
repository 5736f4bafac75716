package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"rockbuild/internal/secret"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

func TestFormats(t *testing.T) {
	want := files{"a.c": "a", "sub dir/é": "b", "run": "#!/bin/sh", "link": "-> a.c", "empty/": ""}
	dir := t.TempDir()
	write(dir+"/top-1.0", want)
	archives := map[string][]byte{}
	for name, flag := range map[string]string{"tar": "", "gz": "-z", "xz": "-J", "bz2": "-j"} {
		shell(t, dir, "tar -c "+flag+" -f out ./top-1.0")
		archives[name] = must(os.ReadFile(dir + "/out"))
	}
	archives["zst"] = must(zstd.NewWriter(nil)).EncodeAll(archives["tar"], nil)
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for name, text := range want {
		header := &zip.FileHeader{Name: "top/" + name, Method: zip.Deflate}
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			header.SetMode(fs.ModeSymlink)
			text = target
		} else if name == "run" {
			header.SetMode(0o700)
		}
		must(must(w.CreateHeader(header)).Write([]byte(text)))
	}
	must(w.Create("__MACOSX/._top"))
	check(w.Close())
	archives["zip"] = zipped.Bytes()

	for name, data := range archives {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			wantFiles(t, s, archiveSource(t, data), want)
			wantError(t, openError(t, s, archiveSource(t, data[:min(len(data)/2, 700)])), "the source of lib, cannot be unpacked")
		})
	}
	wantError(t, openError(t, newStore(t), archiveSource(t, []byte("<html>"))), "not a tar")
}

func file(name, text string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Linkname: text}
}

func symlink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func hardLink(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
}

func TestArchiveStaysInItsFolder(t *testing.T) {
	outside := write(t.TempDir(), files{"mine": "safe"})
	for name, data := range map[string][]byte{
		"dots":              tarOf(file("a/../../mine", "x")),
		"absolute":          tarOf(file(outside+"/mine", "x")),
		"absolute link":     tarOf(symlink("l", outside), file("l/mine", "x")),
		"relative link":     tarOf(symlink("d", "."), symlink("l", "d/.."), file("l/mine", "x")),
		"hard link":         tarOf(hardLink("l", "../mine")),
		"hard link by link": tarOf(symlink("l", outside), hardLink("h", "l/mine")),
	} {
		dir := must(os.MkdirTemp(outside, ""))
		_, err := unpack(t.Context(), write(t.TempDir(), files{"a": string(data)})+"/a", dir, limits{maxBytes, maxEntries})
		wantError(t, err, "its member")
		check(os.RemoveAll(dir))
		if got := read(t, outside); !maps.Equal(got, files{"mine": "safe"}) {
			t.Fatalf("%s: %q", name, got)
		}
	}
	wantFiles(t, newStore(t), archiveSource(t, tarOf(
		symlink("replaced", outside+"/mine"), file("replaced", "x"), hardLink("same", "replaced"),
		symlink("out", outside), symlink("up", ".."), symlink("loop", "loop"), symlink("late", "new/../.."), file(".git/HEAD", ""),
	)), files{"replaced": "x", "same": "x"})
	if got := read(t, outside); got["mine"] != "safe" {
		t.Error(got)
	}
}

func TestLimits(t *testing.T) {
	archive := write(t.TempDir(), files{"a": string(tarOf(file("a", "12345"), hardLink("b", "a")))}) + "/a"
	must(unpack(t.Context(), archive, t.TempDir(), limits{10, 2}))
	for _, limit := range []limits{{9, 2}, {10, 1}} {
		_, err := unpack(t.Context(), archive, t.TempDir(), limit)
		wantError(t, err, "the limit for an archive")
	}
	var claim bytes.Buffer
	check(tar.NewWriter(&claim).WriteHeader(&tar.Header{Name: "huge", Size: maxBytes + 1}))
	wantError(t, openError(t, newStore(t), archiveSource(t, claim.Bytes())), "more than 32 GiB")
}

func TestPartOfAnArchive(t *testing.T) {
	s := newStore(t)
	src := archiveSource(t, tarball(files{"p/a/x": "x", "p/a/style": "-> ../../style", "style": "s", "p/ab/y": "y", "shared/z": "z"}))
	src.Subdir, src.Folders = "./p/a/", []string{"shared"}
	opened := wantFiles(t, s, src, files{"p/a/x": "x", "p/a/style": "-> ../../style", "style": "s", "shared/z": "z"})
	if opened.Subdir != "p/a" || opened.Origin != "" {
		t.Error(opened.Subdir, opened.Origin)
	}
	src.Subdir = "p/c"
	wantError(t, openError(t, s, src), `no folder "p/c"`)
	src.Subdir = "../c"
	wantError(t, openError(t, s, src), "outside it")
}

func TestSuppliedArchive(t *testing.T) {
	s, data := newStore(t), tarball(files{"f": "one\n"})
	remote := recipes.Source{URLs: secret.Addresses("https://example.invalid/a.tar"), SHA256: archiveSource(t, data).SHA256, Patches: []recipes.Patch{change("f", "one", "two")}}
	supplied := recipes.Source{Path: write(t.TempDir(), files{"a": string(data)}) + "/a", Overridden: true, Patches: remote.Patches}
	if a, b := inputs(t, s, remote), inputs(t, s, supplied); !maps.Equal(a, b) || len(a) != 2 {
		t.Error(a, b)
	}
	wantFiles(t, s, supplied, files{"f": "two\n"})

	supplied.Subdir, supplied.Folders = "projects/lib", []string{"shared"}
	if opened := wantFiles(t, s, supplied, files{"f": "two\n"}); opened.Subdir != "" {
		t.Error("the project's own archive has the subdir", opened.Subdir)
	}
}

func TestDamagedCacheIsRepaired(t *testing.T) {
	s, src := newStore(t), archiveSource(t, tarball(files{"f": "one\n", "g": "g"}))
	src.Patches = []recipes.Patch{change("f", "one", "two")}
	want := files{"f": "two\n", "g": "g"}
	opened := wantFiles(t, s, src, want)
	for _, entry := range opened.Files {
		check(os.WriteFile(opened.Path(entry), []byte("bad"), 0o644))
	}
	write(s.Dir, files{"archives/" + src.SHA256.String(): "bad"})
	if err := tree.Sync(t.TempDir(), nil, opened.Files, opened.Path); !errors.Is(err, tree.ErrChanged) {
		t.Fatal(err)
	}
	s.Forget(src)
	wantFiles(t, s, src, want)

	// Damage that is met while patching, or in the manifest, needs no Forget.
	write(opened.Root, files{"f": "bad"})
	src.Patches = []recipes.Patch{change("f", "one", "three")}
	want["f"] = "three\n"
	wantFiles(t, nextRun(s), src, want)
	write(s.entryDir(src), files{entryManifest: ""})
	wantFiles(t, nextRun(s), src, want)
}
