package launcher

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
)

// A splitter runs the jobs of one HIP compile itself.
type splitter struct {
	*invocation
	plan
	cache store
}

// runSplit compiles each GPU target on its own. result starts with what the driver said.
func (in *invocation) runSplit(p plan, result outcome) outcome {
	s := splitter{invocation: in, plan: p}
	if !in.probe {
		s.cache = in.config.store(deviceDir)
	}
	result.cached = true
	for _, part := range s.run() {
		if result.then(part); part.code != 0 {
			_ = os.Remove(in.output)
			break
		}
	}
	return result
}

// run returns the outcomes of the jobs in the driver's order, up to at least the first failure.
func (s *splitter) run() []outcome {
	parts := make([]outcome, len(s.devices))
	var todo []int
	for i, device := range s.devices {
		var ok bool
		if parts[i], ok = s.recall(s.cache, s.deviceKey(device), device.code(), nil); !ok {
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
	for _, variable := range environment(s.invocation, nil) {
		if !strings.HasPrefix(variable, "HCC_AMDGPU_TARGET=") { // only the driver reads it
			more = append(more, variable)
		}
	}
	return s.key(slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(maps, arg) }), more...)
}

func (s *splitter) deviceKey(d deviceJob) digest.Digest {
	args := slices.Concat(d.compile, slices.Concat(d.finish...))
	for i, file := range slices.Backward(d.files) { // their names are random, and a later one may start with an earlier one
		args = args.with(file, "FILE"+strconv.Itoa(i))
	}
	return s.jobKey(args)
}

func (s *splitter) compileDevice(d deviceJob) outcome {
	result := s.runCompile(context.Background(), d.compile)
	for _, j := range d.finish {
		if result.code == 0 {
			result.then(s.spawn(context.Background(), j))
		}
	}
	if result.code == 0 {
		s.remember(s.cache, s.deviceKey(d), d.code(), &result)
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
		if result, ok = s.recall(s.cache, key, s.output, nil); ok {
			return result
		}
		result = inSlot(request, func(int) outcome { return s.runCompile(context.Background(), s.host) })
	}
	if result.code == 0 {
		s.remember(s.cache, key, s.output, &result)
	}
	return result
}
