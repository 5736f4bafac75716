package launcher

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
)

// A splitter runs the jobs of one HIP compile itself.
type splitter struct {
	*invocation
	plan
	cache store
	start time.Time
}

// split compiles each GPU target on its own. It reports false for a command that must run whole.
func (in *invocation) split() (outcome, bool) {
	if in.config.Unsplit || in.Family != HIPCC && in.Family != Clang || in.mode != compiling || in.special || in.verbose ||
		len(in.sources) != 1 || in.hipSources() != 1 || len(in.inputs) > 0 || in.output == "" || len(in.outputs()) != 1 ||
		in.has("-fgpu-rdc", "--genco", "--cuda-device-only", "--cuda-host-only", "--offload-device-only", "--offload-host-only") {
		return outcome{}, false
	}
	s := splitter{invocation: in, start: time.Now()}
	p, result, ok := in.plan()
	if !ok {
		return outcome{}, false
	}
	if s.plan = p; !in.probe {
		s.cache = in.config.store(deviceDir)
	}
	result.cached = true
	for _, part := range s.run() {
		if result.then(part); part.code != 0 {
			_ = os.Remove(in.output)
			break
		}
	}
	// The search path of the jobs also has the folders that hipcc and the driver add.
	result.search = s.host.searchPath()
	if in.probe && result.code != 0 && !result.killed() {
		result.then(inSlot(budget.Request{}, func(int) outcome {
			in.studyFailure(&result)
			return outcome{code: result.code}
		}))
	}
	return result, true
}

// run returns the outcomes of the jobs in the driver's order, up to at least the first failure.
func (s *splitter) run() []outcome {
	parts := make([]outcome, len(s.devices))
	var todo []int
	for i, device := range s.devices {
		var ok bool
		if parts[i], ok = s.recall(s.cache, s.deviceKey(device), device.link.value("-o")); !ok {
			todo = append(todo, i)
		}
	}
	early := s.newEarlyHost()
	defer early.abandon()
	var begun sync.WaitGroup
	begun.Add(len(todo))
	if len(todo) > 0 {
		early.startAfter(&begun)
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(max(runtime.NumCPU(), 2)) // for a step that is repeated by hand, with no budget
	for _, i := range todo {
		begin := sync.OnceFunc(begun.Done)
		group.Go(func() error {
			parts[i] = inSlot(s.request(s.devices[i].target()), func(int) (result outcome) {
				if begin(); failed.Err() == nil {
					result = s.compileDevice(s.devices[i])
				}
				if result.code != 0 { // a retry must not wait for the host's slot
					early.abandon()
				}
				return result
			})
			if parts[i].code != 0 {
				return context.Canceled
			}
			return nil
		})
	}
	if group.Wait() != nil {
		return parts
	}
	// The bundler only joins files. It takes no slot, for which it could wait behind the early host job.
	bundled := s.spawn(context.Background(), s.bundler)
	if bundled.cached = true; bundled.code != 0 {
		return append(parts, bundled)
	}
	return append(parts, bundled, s.compileHost(early))
}

// jobKey leaves out the prefix maps, which differ between build directories in order that the output does not.
func (s *splitter) jobKey(args job, more ...string) digest.Digest {
	maps := s.mapFlags()
	return s.key(slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(maps, arg) }), more...)
}

func (s *splitter) deviceKey(d deviceJob) digest.Digest {
	return s.jobKey(slices.Concat(d.compile, d.link).with(d.link.value("-o"), "CODE").with(d.compile.value("-o"), "OBJECT"))
}

// runCompile runs a job of clang's, and finds out what it read.
func (s *splitter) runCompile(ctx context.Context, j job) (result outcome) {
	rules, err := collect(func(path string) {
		result = s.spawn(ctx, slices.Concat(j, job{"-dependency-file", path, "-MT", "object", "-sys-header-deps"}))
	})
	if err != nil {
		return failure(err)
	}
	result.headers, result.search = parseDepfile(rules), j.searchPath()
	result.linked = j.values("-mlink-builtin-bitcode", "-mlink-bitcode-file")
	return result
}

func (s *splitter) compileDevice(d deviceJob) outcome {
	result := s.runCompile(context.Background(), d.compile)
	if result.code == 0 {
		result.then(s.spawn(context.Background(), d.link))
	}
	if result.code == 0 {
		s.remember(s.cache, s.deviceKey(d), d.link.value("-o"), &result, s.start)
	}
	return result
}

func (s *splitter) compileHost(early *earlyHost) outcome {
	bundle, err := os.ReadFile(s.bundle)
	if err != nil {
		return failure(err)
	}
	key := s.jobKey(s.host.with(s.bundle, "BUNDLE"), digest.Of(bundle).String())
	result, ok := early.finish(bundle)
	if ok && result.code == 0 {
		// A clang that did not read the pipe as it reads a file would show here.
		object, _ := os.ReadFile(s.output)
		ok = bytes.Contains(object, bundle) || !bytes.Contains(object, []byte(".hip_fatbin"))
	}
	if !ok || result.killed() {
		request := s.request("host")
		request.Alone = result.killed()
		if result, ok = s.recall(s.cache, key, s.output); ok {
			return result
		}
		result = inSlot(request, func(int) outcome { return s.runCompile(context.Background(), s.host) })
	}
	if result.code == 0 {
		s.remember(s.cache, key, s.output, &result, s.start)
	}
	return result
}
