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

func (j job) searchPath() searchPath {
	return searchPath{
		quoted: j.values("-iquote"),
		user:   j.values("-I"),
		system: slices.Concat(j.values("-isystem"), j.values("-cxx-isystem"), j.values("-internal-isystem", "-internal-externc-isystem"), j.values("-idirafter")),
	}
}

// A deviceJob makes the code object of one GPU target.
type deviceJob struct{ compile, link job }

func (d deviceJob) target() string {
	return d.compile.value("-target-cpu") + d.compile.value("-target-feature")
}

// A plan is the jobs of a HIP compile: those of each target, one that bundles their code, and the host's, which embeds the bundle.
type plan struct {
	devices       []deviceJob
	bundler, host job
	bundle        string
	dir           string // holds every temporary file
}

// plan asks the driver for its jobs. The outcome holds the driver's warnings.
func (in *invocation) plan() (p plan, driver outcome, ok bool) {
	p.dir = in.scratchFile("hip")
	if os.Mkdir(p.dir, 0o700) != nil {
		return p, driver, false
	}
	argv := in.argv("-###")
	listing := inSlot(budget.Request{Memory: 128 << 20}, func(int) outcome {
		return in.spawn(context.Background(), argv, "TMPDIR="+p.dir)
	})
	driver.stdout, driver.waited = listing.stdout, listing.waited
	var jobs []job
	for line := range strings.Lines(string(listing.stderr)) {
		switch {
		case strings.HasPrefix(line, ` "`):
			jobs = append(jobs, splitWords(line))
		case strings.Contains(line, "error: "):
			return p, driver, false
		case strings.Contains(line, "warning: "):
			driver.stderr = append(driver.stderr, line...)
		case !strings.Contains(line, "clang version") &&
			!hasPrefix(line, "Target:", "Thread model:", "InstalledDir:", "Build config:", "Configuration file:", " (in-process)"):
			return p, driver, false
		}
	}
	return p, driver, listing.code == 0 && p.arrange(jobs, in.output)
}

// arrange reports whether jobs have exactly the shape of a plan.
func (p *plan) arrange(jobs []job, output string) bool {
	if len(jobs) < 4 || len(jobs)%2 != 0 {
		return false
	}
	p.bundler, p.host = jobs[len(jobs)-2], jobs[len(jobs)-1]
	p.bundle = p.host.value("-fcuda-include-gpubinary")
	bundling := strings.Join(p.bundler, " ")
	temporary := func(path string) bool {
		return strings.HasPrefix(path, p.dir+"/") && os.MkdirAll(filepath.Dir(path), 0o700) == nil
	}
	for pair := range slices.Chunk(jobs[:len(jobs)-2], 2) {
		compile, link := pair[0], pair[1]
		if !compile.isCompile() || !slices.Contains(compile, "-fcuda-is-device") || !temporary(compile.value("-o")) ||
			!strings.Contains(filepath.Base(link[0]), "lld") || !slices.Contains(link, compile.value("-o")) ||
			!temporary(link.value("-o")) || !strings.Contains(bundling, link.value("-o")) {
			return false
		}
		p.devices = append(p.devices, deviceJob{compile, link})
	}
	return strings.Contains(filepath.Base(p.bundler[0]), "clang-offload-bundler") && temporary(p.bundle) && strings.Contains(bundling, p.bundle) &&
		p.host.isCompile() && slices.Contains(p.host, "-emit-obj") && p.host.value("-o") == output
}
