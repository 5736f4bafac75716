package split

// clang's new offload driver compiles each GPU target only to bitcode. A packager
// joins those files, and one linker wrapper makes and bundles the code of all targets.
// To split that, the packager and the wrapper run once for each target.

import (
	"context"
	"os"
	"slices"
	"strings"

	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/process"
)

// An image is the packager's argument for one target: --image=file=F,triple=T,arch=A,kind=hip.
type image string

func (i image) field(name string) string {
	_, rest, _ := strings.Cut(string(i), ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value
}

// splitWrapper completes the jobs of each of the plan's devices, and sets its bundler.
func splitWrapper(in *cmdline.Invocation, p *plan, list jobList, packager, wrapper job) bool {
	packaged := packager.value("-o")
	if !packager.runs("llvm-offload-binary", "clang-offload-packager") || len(packager) != 3+len(p.devices) || !list.makeFolderFor(packaged) ||
		!slices.Contains(wrapper, "--emit-fatbin-only") || !slices.Contains(wrapper, packaged) || wrapper.value("-o") != p.bundle {
		return false
	}
	bundler, ids, ok := askWrapper(in, p.devices, packager, wrapper)
	if !ok {
		return false
	}
	inputs := slices.Repeat([]string{"-input=" + os.DevNull}, len(ids)) // the host's stays so
	for i := range p.devices {
		d, own := &p.devices[i], image(packager[3+i])
		at := slices.IndexFunc(ids, func(id string) bool { return strings.HasSuffix(id, own.field("triple")+"--"+own.field("arch")) })
		if at < 0 || len(d.finish) > 0 || !strings.HasPrefix(string(own), "--image=file="+d.code()+",") {
			return false
		}
		ownPackage, ownBundle, code := d.code()+".package", d.code()+".bundle", d.code()+".code"
		d.add(job{packager[0], "-o", ownPackage, string(own)}, ownPackage)
		d.add(wrapperFor(own, packager, wrapper).with(packaged, ownPackage).with(p.bundle, ownBundle), ownBundle)
		d.add(job{bundler[0], "-unbundle", "-type=o", "-targets=" + ids[at], "-input=" + ownBundle, "-output=" + code}, code)
		inputs[at] = "-input=" + code
	}
	p.bundler = slices.Concat(bundler, inputs, job{"-output=" + p.bundle})
	return true
}

// askWrapper learns how the wrapper would bundle: the bundler's command up to its files, and the bundle's entries in order.
// Both differ between releases, and a dry run on empty bitcode shows them.
func askWrapper(in *cmdline.Invocation, devices []deviceJob, packager, wrapper job) (bundler job, ids []string, ok bool) {
	for _, d := range devices {
		if os.WriteFile(d.code(), nil, 0o600) != nil {
			return nil, nil, false
		}
	}
	if process.Spawn(context.Background(), in, packager).Code != 0 {
		return nil, nil, false
	}
	said := process.Spawn(context.Background(), in, slices.Concat(wrapper, job{"--dry-run"}))
	for line := range strings.Lines(string(said.Stderr)) {
		// Only the program is quoted, so the files are cut off before the rest is split.
		if command, _, found := strings.Cut(line, " -input="); found && strings.HasPrefix(line, ` "`) {
			bundler = cmdline.SplitWords(command)
		}
	}
	if said.Code != 0 || len(bundler) == 0 || !bundler.runs("clang-offload-bundler") {
		return nil, nil, false
	}
	targets, found := strings.CutPrefix(bundler[len(bundler)-1], "-targets=")
	ids = strings.Split(targets, ",")
	return bundler, ids, found && len(ids) == 1+len(devices)
}

// wrapperFor leaves out of the wrapper's command all that concerns other targets or the joint bundle, so that its cache key does too.
func wrapperFor(own image, packager, wrapper job) job {
	foreign := []string{"--compress"}
	for _, arg := range packager[3:] {
		if triple := image(arg).field("triple"); triple != own.field("triple") {
			foreign = append(foreign, "--device-compiler="+triple+"=", "--device-linker="+triple+"=")
		}
	}
	return slices.DeleteFunc(slices.Clone(wrapper), func(arg string) bool {
		arch, extracts := strings.CutPrefix(arg, "--should-extract=")
		return extracts && arch != own.field("arch") || cmdline.HasPrefix(arg, foreign...)
	})
}
