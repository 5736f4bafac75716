package launcher

import (
	"bytes"
	"cmp"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/testbin"
	"rockbuild/orchestrator/observe"
	"rockbuild/orchestrator/proc"
	"rockbuild/toolchains/launcher/cmdline"
)

// TestMain lets the test binary stand in for rockbuild's.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == cmdline.ProgramName {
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

func compilers() map[string]cmdline.Compiler {
	return map[string]cmdline.Compiler{gcc: {Family: cmdline.GCC}, gxx: {Family: cmdline.GCC}, clang: {Family: cmdline.Clang}, hipcc: {Family: cmdline.HIPCC}, clang22: {Family: cmdline.Clang}}
}

// A node is one node's folders in a build directory of its own. In its
// arguments and files $SRC, $BUILD and $DEP stand for them, and $HOST for a folder outside.
type node struct {
	t *testing.T
	cmdline.Config
	dep, host, target string
	env               []string
	seen              *observe.Report // of the last command
}

func newNode(t *testing.T, changes ...func(*node)) *node {
	t.Helper()
	for path := range compilers() {
		if !fsx.Exists(path) {
			testbin.Lacks(t, path)
		}
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	n := &node{t: t, dep: "dep", host: root + "/host", Config: cmdline.Config{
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

// sharing gives nodes the same caches and the same $HOST.
func sharing(t *testing.T) func(*node) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return func(n *node) {
		n.CacheDir, n.host = dir+"/cache", dir+"/host"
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
func (n *node) launcher() string        { return n.path("$BUILD/../bin/" + cmdline.ProgramName) }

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

// observe runs a program as a step would, and returns what it printed and its exit code.
func (n *node) observe(program, args string) (output string, code int) {
	n.t.Helper()
	must(n.t, fsx.WriteJSON(filepath.Join(filepath.Dir(n.launcher()), cmdline.ConfigName), n.Config))
	program, err := exec.LookPath(n.expand(program))
	must(n.t, err)
	self, _ := os.Executable()
	trace := observe.New(observe.Options{
		Disk: facts.NewDisk(nil, n.BuildDir), Table: facts.Table{},
		Zone: func(path string) observe.Zone {
			ignored := []string{"/proc", "/dev", "/sys", self, n.Journal, filepath.Dir(n.launcher()), cmp.Or(n.CacheDir, "/dev")}
			if slices.ContainsFunc(ignored, func(dir string) bool { return fsx.Within(path, dir) }) {
				return observe.Ignored
			}
			return observe.Foreign
		},
		TraitsOf: func(_ string, args []string) observe.Traits {
			return observe.Traits{Launches: filepath.Base(args[0]) == cmdline.ProgramName}
		},
	})
	result, err := proc.Run(n.t.Context(), proc.Command{
		Args: append([]string{program}, cmdline.Mapped(strings.Fields(args), n.expand)...), Dir: n.path("$BUILD"), SessionFile: n.Journal + ".session", Trace: trace,
		Env: append(slices.Clone(n.env), "PATH=/usr/bin:/bin:"+filepath.Dir(n.launcher()), "TMPDIR="+n.path("$BUILD/../tmp"),
			"LC_ALL=C", "SOURCE_DATE_EPOCH=86400", "HCC_AMDGPU_TARGET="+cmp.Or(n.target, "gfx906")),
	}, func(from io.Reader) error {
		data, err := io.ReadAll(from)
		output = string(data)
		return err
	})
	must(n.t, err)
	n.seen = trace.Report()
	return output, result.ExitCode
}

// paths lists those that the last command read, or else looked for in vain.
func (n *node) paths(read bool) (paths []string) {
	for _, fact := range n.seen.Facts {
		if read && fact.Aspect == facts.Content || !read && fact.State == facts.Absent {
			paths = append(paths, fact.Path)
		}
	}
	return paths
}

// tool runs a program that must succeed.
func (n *node) tool(program, args string) string {
	n.t.Helper()
	output, code := n.observe(program, args)
	if code != 0 {
		n.t.Fatalf("%s %s: exit code %d\n%s", program, args, code, output)
	}
	return output
}

// run passes a command that must succeed through the launcher.
func (n *node) run(command string) string { n.t.Helper(); return n.tool(n.launcher(), command) }

// fail is run for a command that must fail.
func (n *node) fail(command string) string {
	n.t.Helper()
	output, code := n.observe(n.launcher(), command)
	if code == 0 {
		n.t.Fatalf("%s succeeded\n%s", command, output)
	}
	return output
}

// records returns and forgets what the journal holds.
func (n *node) records() (records []Record) {
	n.t.Helper()
	records = ReadJournal(n.Journal)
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
