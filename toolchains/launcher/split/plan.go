package split

import (
	"cmp"
	"slices"
	"strings"

	"rockbuild/toolchains/launcher/cmdline"
)

// A deviceJob makes the code object of one GPU target.
type deviceJob struct {
	compile job
	finish  []job    // turn what compile writes into the code object
	files   []string // the temporary files that the jobs write; the last is the code object
}

func (d deviceJob) code() string { return d.files[len(d.files)-1] }

func (d deviceJob) target() string {
	return cmp.Or(d.compile.value("-target-cpu")+d.compile.value("-target-feature"), d.compile.value("-triple"))
}

// A plan is the jobs of a HIP compile: those of each target, one that bundles their code, and the host's, which embeds the bundle.
type plan struct {
	devices       []deviceJob
	bundler, host job
	bundle        string
}

// PlanOf arranges the driver's jobs. It reports false unless they have exactly a shape that it knows.
func PlanOf(in *cmdline.Invocation, list jobList) (p plan, ok bool) {
	jobs := list.jobs
	if !list.Complete || len(jobs) < 4 {
		return p, false
	}
	p.host, jobs = jobs[len(jobs)-1], jobs[:len(jobs)-1]
	p.bundle = p.host.value("-fcuda-include-gpubinary")
	if !p.host.isCompile() || !slices.Contains(p.host, "-emit-obj") || p.host.value("-o") != in.Output || !list.makeFolderFor(p.bundle) {
		return p, false
	}
	switch last := len(jobs) - 1; {
	case jobs[last].runs("clang-offload-bundler"):
		p.bundler = jobs[last]
		ok = p.addDevices(list, jobs[:last])
	case jobs[last].runs("clang-linker-wrapper"):
		ok = p.addDevices(list, jobs[:last-1]) && splitWrapper(in, &p, list, jobs[last-1], jobs[last])
	}
	bundling := strings.Join(p.bundler, " ")
	unfinished := func(d deviceJob) bool { return len(d.finish) == 0 || !strings.Contains(bundling, d.code()) }
	return p, ok && strings.Contains(bundling, p.bundle) && !slices.ContainsFunc(p.devices, unfinished)
}

// addDevices groups jobs by target. Each group starts with a compile, and each further job reads what the one before it wrote.
func (p *plan) addDevices(list jobList, jobs []job) bool {
	for _, j := range jobs {
		output, last := j.value("-o"), len(p.devices)-1
		switch {
		case len(j.values("-o")) != 1 || !list.makeFolderFor(output):
			return false
		case j.isCompile() && slices.Contains(j, "-fcuda-is-device"):
			p.devices = append(p.devices, deviceJob{compile: j, files: []string{output}})
		case last >= 0 && j.runs("lld", "ld.lld", "llvm-link", "llvm-spirv", "amd-llvm-spirv") && slices.Contains(j, p.devices[last].code()):
			p.devices[last].add(j, output)
		default:
			return false
		}
	}
	return true
}

func (d *deviceJob) add(j job, output string) {
	d.finish, d.files = append(d.finish, j), append(d.files, output)
}
