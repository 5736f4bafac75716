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
)

// An invocation is one command on its way through the launcher.
type invocation struct {
	command
	*layout
	program string
	given   []string // the arguments as they came
	env     []string // added for the compiler
	stdin   []byte   // a source that is read from there
	whole   bool     // a GPU compile that was not split by target
	probe   bool
	scratch []string // to remove at the end
}

func newInvocation(config *Config, cwd, program string, args []string) *invocation {
	in := &invocation{layout: newLayout(config, cwd), program: program, given: args}
	compiler := config.compiler(program)
	in.command = parse(compiler, in.layout, args)
	in.recogniseProbe()
	if in.probe && in.verbose { // the build system reads search paths from the output
		in.layout = newLayout(config, cwd)
		in.keepsPaths = true
		in.recogniseProbe()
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
	appendRecord(in.config.Journal, in.record(&result, time.Since(start)))
	return result.code, errors.Join(outErr, in.writeDepfile(result.headers))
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
	if d := in.depfile; d.wanted && slices.ContainsFunc(in.sources, source.isFortran) { // its depfile has modules too
		in.args = append(in.args, d.arguments()...)
	}
	in.stabilise()
	return err
}

// execute picks the fastest way that gives the compiler's own result.
func (in *invocation) execute() outcome {
	if in.compilesForGPU() {
		return in.compileForGPU()
	}
	if in.config.CacheDir != "" && in.isPlainCompile() {
		return in.throughHostCache()
	}
	return in.runInSlot()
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

// runWhole runs the command as one process, and lists its headers for the build system.
func (in *invocation) runWhole(jobs int) outcome {
	if at, _ := in.parallelism(in.args); at >= 0 {
		name, _, _ := strings.Cut(in.args[at], "=")
		in.args[at] = name + "=" + strconv.Itoa(jobs)
	}
	if !in.preprocesses() {
		return in.spawn(context.Background(), in.argv())
	}
	if in.targetsSPIRV() && in.stdin == nil {
		if list := in.listJobs(); list.complete {
			return in.runJobs(list)
		}
	}
	var result outcome
	rules, err := collect(func(pipe *os.File) {
		listing := []string{"-MD", "-MF", pathOf(pipe)}
		if in.Family != NVCC && in.compilesForGPU() { // a newer clang gives -MD only to the host's job
			listing = nil
			for _, arg := range depfileArguments(pathOf(pipe)) {
				listing = append(listing, "-Xclang", arg)
			}
		}
		result = in.spawn(context.Background(), in.argv(listing...))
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

func (in *invocation) record(result *outcome, took time.Duration) Record {
	r := Record{
		Outputs: mapped(in.outputs(), in.absolute), Cached: result.cached, Whole: in.whole, Probe: in.probe,
		Duration: took - result.waited, PeakMemory: result.peak,
	}
	if len(in.sources) > 0 && in.mode != listing && in.mode != preprocessing {
		r.Source = in.absolute(in.sources[0].path)
	}
	return r
}
