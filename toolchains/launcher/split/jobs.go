package split

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/budget"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/process"
)

// A job is one process that clang's driver would start.
type job []string

// values returns what follows each of the options, in the order of the command line.
func (j job) values(options ...string) (values []string) {
	for i := 1; i < len(j); i++ {
		if slices.Contains(options, j[i-1]) {
			values = append(values, j[i])
		}
	}
	return values
}

func (j job) value(option string) string { return strings.Join(j.values(option), " ") }

// with returns the job with path replaced.
func (j job) with(path, replacement string) job {
	return cmdline.Mapped(j, func(arg string) string { return strings.ReplaceAll(arg, path, replacement) })
}

func (j job) isCompile() bool { return len(j) > 1 && j[1] == "-cc1" && len(j.values("-o")) == 1 }

// runs reports whether the job's program has one of these names, perhaps with a version after it.
func (j job) runs(names ...string) bool { return cmdline.HasPrefix(filepath.Base(j[0]), names...) }

// DepfileArguments make a compile job list all that it reads in the file at path.
func DepfileArguments(path string) job {
	return job{"-dependency-file", path, "-MT", "object", "-sys-header-deps"}
}

// A jobList is what a HIP driver says that it would run.
type jobList struct {
	jobs []job
	dir  string // holds every temporary file
	// Driver has the driver's own warnings.
	Driver process.Outcome
	// Complete is set if the driver succeeded, and said nothing but its banner, jobs and warnings.
	Complete bool
}

// ListJobs asks the driver for the jobs of the command. The caller holds a slot.
func ListJobs(in *cmdline.Invocation) jobList {
	list := jobList{dir: in.ScratchFile("hip")}
	if os.Mkdir(list.dir, 0o700) != nil {
		return list
	}
	said := process.Spawn(context.Background(), in, in.Argv("-###"), "TMPDIR="+list.dir)
	list.Driver, list.Complete = process.Outcome{Stdout: said.Stdout, Children: said.Children}, said.Code == 0
	for line := range strings.Lines(string(said.Stderr)) {
		switch {
		case strings.HasPrefix(line, ` "`):
			list.jobs = append(list.jobs, cmdline.SplitWords(line))
		case strings.Contains(line, "error: "):
			list.Complete = false
		case strings.Contains(line, "warning: "):
			list.Driver.Stderr = append(list.Driver.Stderr, line...)
		case !strings.Contains(line, "clang version") &&
			!cmdline.HasPrefix(line, "Target:", "Thread model:", "InstalledDir:", "Build config:", "Configuration file:", " (in-process)"):
			list.Complete = false
		}
	}
	return list
}

// ListJobsInSlot is listJobs for a caller that holds no slot.
func ListJobsInSlot(in *cmdline.Invocation) (list jobList) {
	slot := process.InSlot(budget.Request{Memory: 128 << 20}, func(int) process.Outcome {
		list = ListJobs(in)
		return process.Outcome{Cached: true}
	})
	list.Driver.Waited = slot.Waited
	return list
}

// RunJobs does what the driver would: it runs the jobs in order, until one fails.
func RunJobs(in *cmdline.Invocation, list jobList) process.Outcome {
	result := list.Driver
	for _, j := range list.jobs {
		list.makeFolderFor(j.value("-o"))
		if j.isCompile() {
			result.Then(runCompile(context.Background(), in, j))
		} else {
			result.Then(process.Spawn(context.Background(), in, j))
		}
		if result.Code != 0 {
			break
		}
	}
	return result
}

// runCompile runs a job of clang's, and lists its headers.
func runCompile(ctx context.Context, in *cmdline.Invocation, j job) (result process.Outcome) {
	if strings.HasPrefix(j.value("-triple"), "spirv") {
		// SPIR-V holds the job's command line, so that must name neither this build directory nor this process.
		j = slices.DeleteFunc(slices.Clone(j), func(arg string) bool {
			return strings.Contains(arg, "-prefix-map="+in.Config.BuildDir+"/")
		})
	}
	rules, err := process.Collect(func(pipe *os.File) {
		result = process.SpawnWith(ctx, in, slices.Concat(j, DepfileArguments("/proc/self/fd/3")), []*os.File{pipe}, nil)
	})
	if err != nil {
		return process.Failure(err)
	}
	result.Headers = cmdline.ParseDepfile(rules)
	return result
}

// makeFolderFor reports whether path is one of the driver's temporary files. The driver would have made its folder.
func (l jobList) makeFolderFor(path string) bool {
	return strings.HasPrefix(path, l.dir+"/") && os.MkdirAll(filepath.Dir(path), 0o700) == nil
}
