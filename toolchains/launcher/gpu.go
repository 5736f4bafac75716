package launcher

import (
	"os"
	"slices"
	"strings"
)

// compilesForGPU reports whether the command compiles HIP or CUDA sources.
func (c *command) compilesForGPU() bool {
	return c.mode >= compiling && slices.ContainsFunc(c.sources, func(s source) bool {
		return s.language == "hip" || s.language == "cuda" || s.language == "cu"
	})
}

// targetsSPIRV reports whether SPIR-V may be among a HIP compile's targets.
func (c *command) targetsSPIRV() bool {
	names := func(text string) bool { return strings.Contains(text, "amdgcnspirv") }
	return c.hipSources() > 0 && (slices.ContainsFunc(c.args, names) || names(os.Getenv("HCC_AMDGPU_TARGET")))
}

// compileForGPU caches a compile by GPU target where it can be split, and as a whole where it cannot.
func (in *invocation) compileForGPU() outcome {
	if in.output == "" && len(in.sources) == 1 && slices.Contains(in.args, "-c") && !in.has(deviceOnly()...) && !in.has("-emit-llvm") {
		in.output = in.outputs()[0] // what the compiler would choose
		in.args = append(in.args, "-o", in.output)
	}
	if in.mode != compiling || in.special || in.verbose || len(in.sources) != 1 || len(in.inputs) > 0 || in.output == "" || len(in.outputs()) != 1 {
		in.whole = true
		return in.runInSlot()
	}
	if in.maySplit() {
		list := in.listJobsInSlot()
		if p, ok := in.plan(list); ok {
			return in.runSplit(p, list.driver)
		}
	}
	if in.whole = true; in.probe || in.config.CacheDir == "" { // probes have a cache of their own
		return in.runInSlot()
	}
	return in.throughDeviceCache()
}

func (in *invocation) maySplit() bool {
	return !in.config.Unsplit && (in.Family == HIPCC || in.Family == Clang) && in.hipSources() == 1 &&
		!in.has("-fgpu-rdc", "--cuda-host-only", "--offload-host-only") && !in.has(deviceOnly()...)
}

func deviceOnly() []string { return []string{"--genco", "--cuda-device-only", "--offload-device-only"} }

// throughDeviceCache runs the compile as one command, unless its result is remembered.
func (in *invocation) throughDeviceCache() outcome {
	cache := in.config.store(deviceDir)
	setting := append(environment(in, nil), "whole")
	if in.Family == NVCC && in.has("-G", "--device-debug", "-lineinfo", "--generate-line-info") { // they record the directory
		setting = append(setting, in.cwd)
	}
	key := in.key(in.args, setting...)
	if result, ok := in.recall(cache, key, in.output, nil); ok {
		return result
	}
	result := in.runInSlot()
	if result.code == 0 {
		in.remember(cache, key, in.output, &result)
	}
	return result
}

// hipDefaults returns what hipcc would add for a HIP source, and plain clang must be told: where HIP is, and the node's targets.
func (in *invocation) hipDefaults() (flags []string) {
	if len(in.HIPFlags) == 0 || in.hipSources() == 0 && !in.has("--hip-link") {
		return nil
	}
	for _, flag := range in.HIPFlags {
		name, _, _ := strings.Cut(flag, "=")
		if !in.has(name+"=", strings.Replace(name, "--hip-", "--rocm-", 1)+"=") { // the project's own choice stands
			flags = append(flags, flag)
		}
	}
	if targets := os.Getenv("HCC_AMDGPU_TARGET"); targets != "" && in.hipSources() > 0 && !in.has("--offload-arch=", "--cuda-gpu-arch=") {
		for target := range strings.SplitSeq(targets, ",") {
			flags = append(flags, "--offload-arch="+target)
		}
	}
	return flags
}
