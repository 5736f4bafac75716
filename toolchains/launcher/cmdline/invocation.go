package cmdline

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An Invocation is one command on its way through the launcher.
type Invocation struct {
	command
	*layout
	Program string
	Given   []string // the arguments as they came
	Env     []string // added for the compiler
	Stdin   []byte   // a source that is read from there
	Whole   bool     // a GPU compile that was not split by target
	Probe   bool
	Scratch []string // to remove at the end
}

// NewInvocation parses the command of a compiler that runs in cwd.
func NewInvocation(config *Config, cwd, program string, args []string) *Invocation {
	in := &Invocation{layout: NewLayout(config, cwd), Program: program, Given: args}
	compiler := config.compiler(program)
	in.command = Parse(compiler, in.layout, args)
	in.recogniseProbe()
	if in.Probe && in.Verbose { // the build system reads search paths from the output
		in.layout = NewLayout(config, cwd)
		in.keepsPaths = true
		in.recogniseProbe()
		in.command = Parse(compiler, in.layout, args)
	}
	return in
}

// ScratchFile returns a path for a temporary file or folder.
func (in *Invocation) ScratchFile(suffix string) string {
	path := filepath.Join(os.TempDir(), fmt.Sprintf("launch-%d-%x-%d.%s", os.Getpid(), time.Now().UnixNano(), len(in.Scratch), suffix))
	in.Scratch = append(in.Scratch, path)
	return path
}

// RemoveScratch removes the temporary files.
func (in *Invocation) RemoveScratch() {
	for _, path := range in.Scratch {
		_ = os.RemoveAll(path)
	}
}

// Prepare adds the options and variables that make the output reproducible.
func (in *Invocation) Prepare() (err error) {
	if slices.ContainsFunc(in.Sources, func(s source) bool { return s.Path == "-" }) {
		in.Stdin, err = io.ReadAll(os.Stdin)
	}
	in.Env = []string{"PWD=" + anyCwd}
	// These outputs lead back to files from another working directory.
	if slices.ContainsFunc(in.Args, isProfiling) || in.Family != GCC && (in.Has("-emit-pch") || slices.ContainsFunc(in.Sources, source.isHeader)) {
		in.Env = []string{"PWD=" + in.Cwd}
	}
	if in.Family == GCC && in.Mode == Linking { // its LTO writes a makefile that breaks at a space
		in.Env = append(in.Env, "TMPDIR="+in.relative(os.TempDir()))
	}
	in.Args = append(in.hipDefaults(), in.Args...)
	if d := in.Depfile; d.wanted && slices.ContainsFunc(in.Sources, source.isFortran) { // its depfile has modules too
		in.Args = append(in.Args, d.arguments()...)
	}
	in.stabilise()
	return err
}

// Argv is the compiler's command line.
func (in *Invocation) Argv(extra ...string) []string {
	return append([]string{in.Program}, in.shorten(slices.Concat(in.MapFlags(), in.Args, extra))...)
}

// recogniseProbe finds the configure checks of CMake, Autoconf and Meson.
func (in *Invocation) recogniseProbe() {
	in.Probe = slices.ContainsFunc([]string{"/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp/", "/meson-private/"}, func(part string) bool {
		return strings.Contains(in.Cwd+"/", part)
	}) || slices.ContainsFunc(in.Args, func(arg string) bool {
		return strings.HasPrefix(filepath.Base(arg), "conftest.") || strings.Contains(arg, "meson-private/")
	})
	const prefix, digits = "cmTC_", 5
	if _, rest, ok := strings.Cut(in.Output, prefix); ok && len(rest) >= digits {
		in.Probe, in.ProbeName = true, prefix+rest[:digits]
	}
}

// shorten moves the bulk of a long command into response files. What hipcc must see for itself stays.
func (in *Invocation) shorten(args []string) []string {
	size := 0
	for _, arg := range args {
		size += len(arg) + 1
	}
	if size <= maxCommandBytes || in.Family == NVCC {
		return args
	}
	isBulk := func(i int) bool {
		return (i == 0 || args[i-1] != "-o") && (HasPrefix(args[i], "-I", "-D", "-L", "-l", "-W", "-isystem") ||
			!strings.HasPrefix(args[i], "-") && languageOf(args[i], in.Family) == "" && (i == 0 || args[i-1] != "-x"))
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	var short []string
	for start, end := 0, 0; start < len(args); start = end {
		var text strings.Builder
		for end = start; end < len(args) && isBulk(end); end++ {
			text.WriteString(`"` + escape.Replace(args[end]) + "\"\n")
		}
		end = max(end, start+1)
		if text.Len() > 1<<10 {
			// hipcc cuts the argument at each "@", which the folder of a variant holds.
			if path := in.relative(in.ScratchFile("rsp")); os.WriteFile(path, []byte(text.String()), 0o600) == nil {
				short = append(short, "@"+path)
				continue
			}
		}
		short = append(short, args[start:end]...)
	}
	return short
}
