package launcher

import (
	"slices"

	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/memory"
	"rockbuild/toolchains/launcher/process"
	"rockbuild/toolchains/launcher/split"
)

// compileForGPU caches a compile by GPU target where it can be split, and as a whole where it cannot.
func compileForGPU(in *cmdline.Invocation) process.Outcome {
	if in.Output == "" && len(in.Sources) == 1 && slices.Contains(in.Args, "-c") && !in.Has(deviceOnly()...) && !in.Has("-emit-llvm") {
		in.Output = in.Outputs()[0] // what the compiler would choose
		in.Args = append(in.Args, "-o", in.Output)
	}
	if in.Mode != cmdline.Compiling || in.Special || in.Verbose || len(in.Sources) != 1 || len(in.Inputs) > 0 || in.Output == "" || len(in.Outputs()) != 1 {
		in.Whole = true
		return runInSlot(in)
	}
	if maySplit(in) {
		list := split.ListJobsInSlot(in)
		if p, ok := split.PlanOf(in, list); ok {
			return split.Run(in, p, list.Driver)
		}
	}
	if in.Whole = true; in.Probe || in.Config.CacheDir == "" { // probes have a cache of their own
		return runInSlot(in)
	}
	return throughDeviceCache(in)
}

func maySplit(in *cmdline.Invocation) bool {
	return !in.Config.Unsplit && (in.Family == cmdline.HIPCC || in.Family == cmdline.Clang) && in.HIPSources() == 1 &&
		!in.Has("-fgpu-rdc", "--cuda-host-only", "--offload-host-only") && !in.Has(deviceOnly()...)
}

func deviceOnly() []string { return []string{"--genco", "--cuda-device-only", "--offload-device-only"} }

// throughDeviceCache runs the compile as one command, unless its result is remembered.
func throughDeviceCache(in *cmdline.Invocation) process.Outcome {
	cache := memory.Open(in.Config, memory.DeviceDir)
	setting := append(memory.Environment(in, nil), "whole")
	if in.Family == cmdline.NVCC && in.Has("-G", "--device-debug", "-lineinfo", "--generate-line-info") { // they record the directory
		setting = append(setting, in.Cwd)
	}
	key := memory.Key(in, in.Args, setting...)
	if result, ok := memory.Recall(in, cache, key, in.Output, nil); ok {
		return result
	}
	result := runInSlot(in)
	if result.Code == 0 {
		memory.Remember(in, cache, key, in.Output, &result)
	}
	return result
}
