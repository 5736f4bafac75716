// Package split runs the jobs of a HIP compile itself, so that each GPU target is built in parallel and cached on its own.
package split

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
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
	"rockbuild/toolchains/launcher/process"
)

// A splitter runs the jobs of one HIP compile itself.
type splitter struct {
	*cmdline.Invocation
	plan
	cache memory.Store
}

// Run compiles each GPU target on its own. result starts with what the driver said.
func Run(in *cmdline.Invocation, p plan, result process.Outcome) process.Outcome {
	s := splitter{Invocation: in, plan: p}
	if !in.Probe {
		s.cache = memory.Open(in.Config, memory.DeviceDir)
	}
	result.Cached = true
	for _, part := range s.run() {
		if result.Then(part); part.Code != 0 {
			_ = os.Remove(in.Output)
			break
		}
	}
	return result
}

// run returns the outcomes of the jobs in the driver's order, up to at least the first failure.
func (s *splitter) run() []process.Outcome {
	parts := make([]process.Outcome, len(s.devices))
	var todo []int
	for i, device := range s.devices {
		var ok bool
		if parts[i], ok = memory.Recall(s.Invocation, s.cache, s.deviceKey(device), device.code(), nil); !ok {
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
			parts[i] = process.InSlot(process.RequestFor(s.Invocation, s.devices[i].target()), func(int) (result process.Outcome) {
				if begin(); failed.Err() == nil {
					result = s.compileDevice(s.devices[i])
				}
				if result.Code != 0 { // a retry must not wait for the host's slot
					early.abandon()
				}
				return result
			})
			if parts[i].Code != 0 {
				return context.Canceled
			}
			return nil
		})
	}
	if group.Wait() != nil {
		return parts
	}
	// The bundler only joins files. It takes no slot, for which it could wait behind the early host job.
	bundled := process.Spawn(context.Background(), s.Invocation, s.bundler)
	if bundled.Cached = true; bundled.Code != 0 {
		return append(parts, bundled)
	}
	return append(parts, bundled, s.compileHost(early))
}

// jobKey leaves out the prefix maps, which differ between build directories in order that the output does not.
func (s *splitter) jobKey(args job, more ...string) digest.Digest {
	maps := s.MapFlags()
	for _, variable := range memory.Environment(s.Invocation, nil) {
		if !strings.HasPrefix(variable, "HCC_AMDGPU_TARGET=") { // only the driver reads it
			more = append(more, variable)
		}
	}
	return memory.Key(s.Invocation, slices.DeleteFunc(args, func(arg string) bool { return slices.Contains(maps, arg) }), more...)
}

func (s *splitter) deviceKey(d deviceJob) digest.Digest {
	args := slices.Concat(d.compile, slices.Concat(d.finish...))
	for i, file := range slices.Backward(d.files) { // their names are random, and a later one may start with an earlier one
		args = args.with(file, "FILE"+strconv.Itoa(i))
	}
	return s.jobKey(args)
}

func (s *splitter) compileDevice(d deviceJob) process.Outcome {
	result := runCompile(context.Background(), s.Invocation, d.compile)
	for _, j := range d.finish {
		if result.Code == 0 {
			result.Then(process.Spawn(context.Background(), s.Invocation, j))
		}
	}
	if result.Code == 0 {
		memory.Remember(s.Invocation, s.cache, s.deviceKey(d), d.code(), &result)
	}
	return result
}

func (s *splitter) compileHost(early *earlyHost) process.Outcome {
	bundle, err := os.ReadFile(s.bundle)
	if err != nil {
		return process.Failure(err)
	}
	key := s.jobKey(s.host.with(s.bundle, "BUNDLE"), digest.Of(bundle).String())
	result, ok := early.finish(bundle)
	if ok && result.Code == 0 {
		// A clang that did not read the pipe as it reads a file would show here.
		object, _ := os.ReadFile(s.Output)
		ok = bytes.Contains(object, bundle) || !bytes.Contains(object, []byte(".hip_fatbin"))
	}
	if !ok || result.Killed() {
		request := process.RequestFor(s.Invocation, "host")
		request.Alone = result.Killed()
		if result, ok = memory.Recall(s.Invocation, s.cache, key, s.Output, nil); ok {
			return result
		}
		result = process.InSlot(request, func(int) process.Outcome { return runCompile(context.Background(), s.Invocation, s.host) })
	}
	if result.Code == 0 {
		memory.Remember(s.Invocation, s.cache, key, s.Output, &result)
	}
	return result
}
