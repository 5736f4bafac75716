package source

import (
	"archive/tar"
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// files spells a tree: "name/" is an empty folder, "-> target" a link, and "#!" starts an executable.
type files map[string]string

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(dir string, content files) string {
	for name, text := range content {
		path := filepath.Join(dir, name)
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			check(fsx.Symlink(target, path))
		} else if strings.HasSuffix(name, "/") {
			check(os.MkdirAll(path, 0o777))
		} else {
			check(fsx.WriteFile(path, []byte(text)))
			if strings.HasPrefix(text, "#!") {
				check(os.Chmod(path, 0o755))
			}
		}
	}
	return dir
}

func read(t testing.TB, dir string) files {
	content, manifest := files{}, must(tree.Scan(dir, nil))
	for _, entry := range manifest {
		switch {
		case entry.Kind == tree.Symlink:
			content[entry.Path] = "-> " + entry.Target
		case entry.Kind.HasContent():
			content[entry.Path] = string(must(os.ReadFile(dir + "/" + entry.Path)))
			if strings.HasPrefix(content[entry.Path], "#!") != (entry.Kind == tree.Executable) {
				t.Errorf("%s has kind %c", entry.Path, entry.Kind)
			}
		case len(below(manifest, entry.Path)) == 0:
			content[entry.Path+"/"] = ""
		}
	}
	return content
}

func newStore(t testing.TB) *Store {
	return &Store{Dir: t.TempDir(), MemoDir: t.TempDir(), retryDelay: time.Millisecond}
}

// nextRun is the Store of another process on the same cache.
func nextRun(s *Store) *Store {
	return &Store{Dir: s.Dir, MemoDir: s.MemoDir, retryDelay: s.retryDelay}
}

// wantFiles checks the private copy that a build would get.
func wantFiles(t *testing.T, s *Store, src recipes.Source, want files) Tree {
	t.Helper()
	opened, err := s.Open(t.Context(), src)
	if err != nil {
		t.Fatal(err)
	}
	must(tree.Decode(opened.Files.Encode()))
	dir := t.TempDir()
	check(tree.Sync(dir, nil, opened.Files, opened.Path))
	if got := read(t, dir); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	return opened
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q: %v", part, err)
		}
	}
}

func openError(t *testing.T, s *Store, src recipes.Source) error {
	_, err := s.Open(t.Context(), src)
	return err
}

func inputs(t testing.TB, s *Store, src recipes.Source) map[string]string {
	return must(nextRun(s).Identify(t.Context(), src)).Inputs
}

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(gitEnv(), "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

const commitAll = "git init -q; git add -A; git commit -qm c; git rev-parse HEAD"

func emptyHome(t testing.TB) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	return home
}

// tarOf takes each file's content from its Linkname.
func tarOf(headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, header := range headers {
		text := ""
		if header.Typeflag == tar.TypeReg {
			text, header.Linkname, header.Size = header.Linkname, "", int64(len(header.Linkname))
		}
		check(w.WriteHeader(&header))
		must(w.Write([]byte(text)))
	}
	check(w.Close())
	return data.Bytes()
}

func tarball(content files) []byte {
	var headers []tar.Header
	for _, name := range slices.Sorted(maps.Keys(content)) {
		header := tar.Header{Typeflag: tar.TypeReg, Name: "top/" + name, Linkname: content[name]}
		if target, ok := strings.CutPrefix(content[name], "-> "); ok {
			header.Typeflag, header.Linkname = tar.TypeSymlink, target
		}
		headers = append(headers, header)
	}
	return tarOf(headers...)
}

func archiveSource(t *testing.T, data []byte) recipes.Source {
	dir := write(t.TempDir(), files{"my archive": string(data)})
	return recipes.Source{Owner: "lib", URLs: secret.Addresses("file://" + dir + "/my%20archive"), SHA256: digest.Of(data)}
}
