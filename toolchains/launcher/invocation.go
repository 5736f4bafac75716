package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"rockbuild/internal/cpu"
	"rockbuild/internal/fsx"
)

// An invocation is one command on its way through the launcher.
type invocation struct {
	command
	*layout
	program   string
	given     []string // the arguments as they came
	env       []string // added for the compiler
	stdin     []byte   // a source that is read from there
	whole     bool     // a GPU compile that was not split by target
	probe     bool
	probeName string   // the random name of a CMake probe
	scratch   []string // to remove at the end
}

func newInvocation(config *Config, cwd, program string, args []string) *invocation {
	in := &invocation{layout: newLayout(config, cwd), program: program, given: args}
	compiler := config.compiler(program)
	in.command = parse(compiler, in.layout, args)
	in.recogniseProbe()
	if in.probe && in.verbose { // the build system reads search paths from the output
		in.layout = newLayout(config, cwd)
		in.keepsPaths = true
		in.command = parse(compiler, in.layout, args)
	}
	return in
}

// scratchFile returns a path for a temporary file or folder.
func (in *invocation) scratchFile(suffix string) string {
	path := filepath.Join(os.TempDir(), fmt.Sprintf("launch-%d-%x-%d.%s", os.Getpid(), time.Now().UnixNano(), len(in.scratch), suffix))
	in.scratch = append(in.scratch, path)
	return path
}

func (in *invocation) removeScratch() {
	for _, path := range in.scratch {
		_ = os.RemoveAll(path)
	}
}

// perform runs the command, passes on its output and records it.
func (in *invocation) perform() (int, error) {
	start := time.Now()
	var result outcome
	if in.mode <= listing {
		result = inSlot(in.request(""), func(int) outcome {
			return in.spawn(context.Background(), append([]string{in.program}, in.given...))
		})
	} else {
		if err := in.prepare(); err != nil {
			return 1, err
		}
		result = in.throughProbeCache(in.execute)
		result.stderr = in.diagnostics(result.stderr)
	}
	_, outErr := os.Stdout.Write(result.stdout)
	_, _ = os.Stderr.Write(result.stderr)
	if len(result.stdout) == 0 {
		outErr = nil
	}
	err := errors.Join(outErr, in.writeDepfile(result.headers))
	if in.config.Journal != "" {
		// A command that is missing from the journal would leave its host files unwatched.
		err = errors.Join(err, appendRecord(in.config.Journal, in.record(&result, start)))
	}
	return result.code, err
}

func (in *invocation) prepare() (err error) {
	if slices.ContainsFunc(in.sources, func(s source) bool { return s.path == "-" }) {
		in.stdin, err = io.ReadAll(os.Stdin)
	}
	in.env = []string{"PWD=" + anyCwd}
	// These outputs lead back to files from another working directory.
	if slices.ContainsFunc(in.args, isProfiling) || in.Family != GCC && (in.has("-emit-pch") || slices.ContainsFunc(in.sources, source.isHeader)) {
		in.env = []string{"PWD=" + in.cwd}
	}
	if in.Family == GCC && in.mode == linking { // its LTO writes a makefile that breaks at a space
		in.env = append(in.env, "TMPDIR="+in.relative(os.TempDir()))
	}
	in.args = append(in.hipDefaults(), in.args...)
	in.stabilise()
	return err
}

// execute picks the fastest way that gives the compiler's own result.
func (in *invocation) execute() outcome {
	if in.compilesForGPU() {
		return in.compileForGPU()
	}
	if !in.suitsCcache() {
		return in.runInSlot()
	}
	start := time.Now()
	defer in.awaitTwins()()
	waited := time.Since(start)
	result := inSlot(in.request(""), func(int) outcome { return in.throughCcache() })
	result.waited += waited
	return result
}

// runInSlot runs the command as one process, with a slot for each that it starts.
func (in *invocation) runInSlot() outcome {
	request := in.request("")
	_, request.Jobs = in.parallelism(in.args)
	return inSlot(request, in.runWhole)
}

// argv is the compiler's command line.
func (in *invocation) argv(extra ...string) []string {
	return append([]string{in.program}, in.shorten(slices.Concat(in.mapFlags(), in.args, extra))...)
}

// runWhole runs the command as one process, and finds out what it read.
func (in *invocation) runWhole(jobs int) outcome {
	if at, _ := in.parallelism(in.args); at >= 0 {
		name, _, _ := strings.Cut(in.args[at], "=")
		in.args[at] = name + "=" + strconv.Itoa(jobs)
	}
	var extra []string
	linkDepfile := in.linkDepfile
	if in.mode == linking && in.LinkDepfile && linkDepfile == "" {
		linkDepfile = in.scratchFile("d")
		extra = []string{"-Xlinker", "--dependency-file=" + linkDepfile}
	}
	result := in.withHeaders("-MD", extra...)
	if data, err := os.ReadFile(linkDepfile); err == nil {
		result.linked = parseLinkDepfile(data)
	}
	if in.probe && result.code != 0 && !result.killed() {
		in.studyFailure(&result)
	}
	return result
}

// withHeaders runs the compiler with an option that makes it list what it reads.
func (in *invocation) withHeaders(option string, extra ...string) (result outcome) {
	if !in.preprocesses() {
		return in.spawn(context.Background(), in.argv(extra...))
	}
	if option == "-MD" && in.targetsSPIRV() && in.stdin == nil {
		if list := in.listJobs(extra...); list.complete {
			return in.runJobs(list)
		}
	}
	rules, err := collect(func(pipe *os.File) {
		path := pathOf(pipe)
		listing := []string{option, "-MF", path}
		if option == "-MD" && in.Family != NVCC && in.compilesForGPU() { // a newer clang gives -MD only to the host's job
			listing = nil
			for _, arg := range depfileArguments(path) {
				listing = append(listing, "-Xclang", arg)
			}
		}
		result = in.spawn(context.Background(), in.argv(slices.Concat(extra, listing)...))
	})
	if err != nil {
		return failure(err)
	}
	result.headers = parseDepfile(rules)
	return result
}

// outputs returns the files that a successful command writes.
func (c *command) outputs() (paths []string) {
	switch {
	case c.output == "-" || c.output == os.DevNull:
	case c.output != "" || c.mode == linking:
		paths = append(paths, cmp.Or(c.output, "a.out"))
	case c.mode == compiling || c.mode == translating:
		for _, s := range c.sources {
			paths = append(paths, withSuffix(filepath.Base(s.path), map[mode]string{compiling: ".o", translating: ".s"}[c.mode]))
		}
	}
	return paths
}

func (in *invocation) record(result *outcome, start time.Time) Record {
	found := in.factsOf(result)
	files := newFileView(in.cwd)
	record := Record{
		Kind: Other, Probe: in.probe, Failed: result.code != 0, Cached: result.cached, Opaque: found.partial && result.code == 0,
		Whole: in.whole, Embeds: found.embeds, Start: start.Add(result.waited), Duration: time.Since(start) - result.waited, PeakMemory: result.peak,
	}
	switch {
	case len(in.sources) > 0 && in.mode != listing && in.mode != preprocessing:
		record.Kind = Compile
		if path := in.sources[0].path; path != "-" {
			record.Source = files.absolute(path)
		}
	case in.mode == linking:
		record.Kind = Link
	}
	for _, path := range in.outputs() {
		record.Outputs = append(record.Outputs, files.absolute(path))
	}
	temporary := filepath.Join(in.config.BuildDir, in.config.ID, "tmp")
	for _, path := range found.reads {
		if !fsx.Within(path, temporary) {
			record.Reads = append(record.Reads, path)
		}
	}
	if slices.ContainsFunc(in.args, isNative) {
		record.Reads = append(record.Reads, cpu.InfoPath)
	}
	for _, path := range found.absent {
		if !fsx.Within(path, in.config.BuildDir) {
			record.Absent = append(record.Absent, path)
		}
	}
	return record
}
