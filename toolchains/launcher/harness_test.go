package launcher

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// TestMain lets the test binary stand in for rockbuild's.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == ProgramName {
		os.Exit(Main(os.Args))
	}
	os.Exit(m.Run())
}

const (
	gcc   = "/usr/bin/gcc"
	gxx   = "/usr/bin/g++"
	clang = "/usr/bin/clang-15"
	hipcc = "/usr/bin/hipcc"
	// clang22 has the new offload driver.
	clang22 = "/usr/bin/clang++-22"
)

var compilers = sync.OnceValue(func() map[string]Compiler {
	all := map[string]Compiler{}
	for path, family := range map[string]Family{gcc: GCC, gxx: GCC, clang: Clang, hipcc: HIPCC, clang22: Clang} {
		driver, language := path, "c"
		if path == hipcc {
			driver = clang
		}
		if path == gxx || path == hipcc || path == clang22 {
			language = "c++"
		}
		text, _ := exec.Command(driver, "-x", language, "-E", "-v", os.DevNull).CombinedOutput()
		_, dirs, _ := strings.Cut(string(text), "<...> search starts here:")
		dirs, _, _ = strings.Cut(dirs, "End of search")
		text, _ = exec.Command(driver, "-print-search-dirs").Output()
		_, libraries, _ := strings.Cut(strings.TrimSpace(string(text)), "libraries: =")
		all[path] = Compiler{Family: family, IncludeDirs: strings.Fields(dirs), LibraryDirs: filepath.SplitList(libraries), LinkDepfile: true}
	}
	return all
})

// A node is one node's folders in a build directory of its own. In its
// arguments and files $SRC, $BUILD and $DEP stand for them, and $HOST for a folder outside.
type node struct {
	t *testing.T
	Config
	dep, host string
	env       []string
	stdin     string
}

func newNode(t *testing.T, changes ...func(*node)) *node {
	t.Helper()
	for path := range compilers() {
		if !fsx.Exists(path) {
			t.Skipf("needs %s", path)
		}
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	n := &node{t: t, dep: "dep", host: root + "/host", Config: Config{
		Node: "lib", ID: "lib", BuildDir: root + "/b", Compilers: compilers(), Toolchain: digest.Of(nil), Journal: root + "/journal",
	}}
	for _, change := range changes {
		change(n)
	}
	for _, dir := range []string{"$SRC", "$BUILD", "$BUILD/../tmp", "$BUILD/../bin"} {
		must(t, os.MkdirAll(n.path(dir), 0o777))
	}
	self, err := os.Executable()
	must(t, err)
	must(t, os.Symlink(self, n.launcher()))
	return n
}

// elsewhere makes a node a variant, in a longer and awkward build directory.
func elsewhere(n *node) {
	n.BuildDir += "uild dir/of/another-length"
	n.ID, n.dep = "lib@debug", "dep@v2"
	n.Aliases = map[string]string{n.ID: "lib", n.dep: "dep"}
}

// sharing gives nodes the same caches, ccache's included, and the same $HOST.
func sharing(t *testing.T) func(*node) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return func(n *node) {
		n.CacheDir, n.host, n.Ccache = dir+"/cache", dir+"/host", "/usr/bin/ccache"
		n.env = append(n.env, "CCACHE_DIR="+dir+"/ccache")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) expand(text string) string {
	own := n.BuildDir + "/" + n.ID
	return strings.NewReplacer("$SRC", own+"/src", "$BUILD", own+"/build", "$DEP", n.BuildDir+"/"+n.dep+"/stage", "$HOST", n.host).Replace(text)
}

func (n *node) path(text string) string { return filepath.Clean(n.expand(text)) }
func (n *node) launcher() string        { return n.path("$BUILD/../bin/" + ProgramName) }

// write takes pairs of path and content.
func (n *node) write(pairs ...string) *node {
	n.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		must(n.t, fsx.WriteFile(n.path(pair[0]), []byte(n.expand(pair[1])+"\n")))
	}
	return n
}

func (n *node) read(path string) []byte {
	n.t.Helper()
	data, err := os.ReadFile(n.path(path))
	must(n.t, err)
	return data
}

func (n *node) command(program, args string) *exec.Cmd {
	must(n.t, fsx.WriteJSON(filepath.Join(filepath.Dir(n.launcher()), ConfigName), n.Config))
	cmd := exec.Command(n.expand(program), mapped(strings.Fields(args), n.expand)...)
	cmd.Dir, cmd.Stdin = n.path("$BUILD"), strings.NewReader(n.stdin)
	cmd.Env = append([]string{
		"PATH=/usr/bin:/bin:" + filepath.Dir(n.launcher()), "TMPDIR=" + n.path("$BUILD/../tmp"),
		"LC_ALL=C", "SOURCE_DATE_EPOCH=86400", "HCC_AMDGPU_TARGET=gfx906",
	}, n.env...)
	return cmd
}

// tool runs a program that must succeed.
func (n *node) tool(program, args string) string {
	n.t.Helper()
	output, err := n.command(program, args).CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s %s: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// run passes a command that must succeed through the launcher.
func (n *node) run(command string) string { n.t.Helper(); return n.tool(n.launcher(), command) }

// fail is run for a command that must fail.
func (n *node) fail(command string) string {
	n.t.Helper()
	output, err := n.command(n.launcher(), command).CombinedOutput()
	if err == nil {
		n.t.Fatalf("%s succeeded\n%s", command, output)
	}
	return string(output)
}

// records returns and forgets what the journal holds.
func (n *node) records() (records []Record) {
	n.t.Helper()
	must(n.t, ReadJournal(n.Journal, func(r Record) { records = append(records, r) }))
	must(n.t, os.RemoveAll(n.Journal))
	return records
}

func (n *node) last() Record {
	n.t.Helper()
	records := n.records()
	if len(records) == 0 {
		n.t.Fatal("the journal is empty")
	}
	return records[len(records)-1]
}

func (n *node) wantPaths(list []string, paths ...string) {
	n.t.Helper()
	for _, path := range paths {
		if !slices.Contains(list, n.path(path)) {
			n.t.Errorf("%s is not among %q", path, list)
		}
	}
}

func (n *node) wantText(text string, parts ...string) {
	n.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, n.expand(part)) {
			n.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (n *node) wantCached(want bool, why string) {
	n.t.Helper()
	if got := n.last().Cached; got != want {
		n.t.Errorf("%s: cached = %v", why, got)
	}
}

func wantSame(t *testing.T, a, b *node, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if !bytes.Equal(a.read(path), b.read(path)) {
			t.Errorf("%s differs", path)
		}
		if bytes.Contains(b.read(path), []byte(b.BuildDir)) {
			t.Errorf("%s holds the build directory", path)
		}
	}
}

func (n *node) dynamic(path string, tag elf.DynTag) []string {
	n.t.Helper()
	file, err := elf.Open(n.path(path))
	must(n.t, err)
	defer file.Close()
	values, err := file.DynString(tag)
	must(n.t, err)
	return values
}
