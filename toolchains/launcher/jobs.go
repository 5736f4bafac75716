package launcher

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/budget"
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
	return mapped(j, func(arg string) string { return strings.ReplaceAll(arg, path, replacement) })
}

func (j job) isCompile() bool { return len(j) > 1 && j[1] == "-cc1" && len(j.values("-o")) == 1 }

// runs reports whether the job's program has one of these names, perhaps with a version after it.
func (j job) runs(names ...string) bool { return hasPrefix(filepath.Base(j[0]), names...) }

// depfileArguments make a compile job list all that it reads in the file at path.
func depfileArguments(path string) job {
	return job{"-dependency-file", path, "-MT", "object", "-sys-header-deps"}
}

// A jobList is what a HIP driver says that it would run.
type jobList struct {
	jobs []job
	dir  string // holds every temporary file
	// driver has the driver's own warnings.
	driver outcome
	// complete is set if the driver succeeded, and said nothing but its banner, jobs and warnings.
	complete bool
}

// listJobs asks the driver for the jobs of the command. The caller holds a slot.
func (in *invocation) listJobs() jobList {
	list := jobList{dir: in.scratchFile("hip")}
	if os.Mkdir(list.dir, 0o700) != nil {
		return list
	}
	said := in.spawn(context.Background(), in.argv("-###"), "TMPDIR="+list.dir)
	list.driver, list.complete = outcome{stdout: said.stdout, children: said.children}, said.code == 0
	for line := range strings.Lines(string(said.stderr)) {
		switch {
		case strings.HasPrefix(line, ` "`):
			list.jobs = append(list.jobs, splitWords(line))
		case strings.Contains(line, "error: "):
			list.complete = false
		case strings.Contains(line, "warning: "):
			list.driver.stderr = append(list.driver.stderr, line...)
		case !strings.Contains(line, "clang version") &&
			!hasPrefix(line, "Target:", "Thread model:", "InstalledDir:", "Build config:", "Configuration file:", " (in-process)"):
			list.complete = false
		}
	}
	return list
}

// listJobsInSlot is listJobs for a caller that holds no slot.
func (in *invocation) listJobsInSlot() (list jobList) {
	slot := inSlot(budget.Request{Memory: 128 << 20}, func(int) outcome {
		list = in.listJobs()
		return outcome{cached: true}
	})
	list.driver.waited = slot.waited
	return list
}

// runJobs does what the driver would: it runs the jobs in order, until one fails.
func (in *invocation) runJobs(list jobList) outcome {
	result := list.driver
	for _, j := range list.jobs {
		list.makeFolderFor(j.value("-o"))
		if j.isCompile() {
			result.then(in.runCompile(context.Background(), j))
		} else {
			result.then(in.spawn(context.Background(), j))
		}
		if result.code != 0 {
			break
		}
	}
	return result
}

// runCompile runs a job of clang's, and lists its headers.
func (in *invocation) runCompile(ctx context.Context, j job) (result outcome) {
	if strings.HasPrefix(j.value("-triple"), "spirv") {
		// SPIR-V holds the job's command line, so that must name neither this build directory nor this process.
		j = slices.DeleteFunc(slices.Clone(j), func(arg string) bool {
			return strings.Contains(arg, "-prefix-map="+in.config.BuildDir+"/")
		})
	}
	rules, err := collect(func(pipe *os.File) {
		result = in.spawnWith(ctx, slices.Concat(j, depfileArguments("/proc/self/fd/3")), []*os.File{pipe}, nil)
	})
	if err != nil {
		return failure(err)
	}
	result.headers = parseDepfile(rules)
	return result
}

// makeFolderFor reports whether path is one of the driver's temporary files. The driver would have made its folder.
func (l jobList) makeFolderFor(path string) bool {
	return strings.HasPrefix(path, l.dir+"/") && os.MkdirAll(filepath.Dir(path), 0o700) == nil
}
