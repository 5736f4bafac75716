package launcher

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"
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
	jobs := sync.OnceValue(in.listJobsInSlot)
	if in.maySplit() {
		if p, ok := in.plan(jobs()); ok {
			return in.runSplit(p, jobs().driver)
		}
	}
	if in.whole = true; in.probe || in.config.CacheDir == "" { // probes have a cache of their own
		return in.runInSlot()
	}
	return in.throughDeviceCache(jobs)
}

func (in *invocation) maySplit() bool {
	return !in.config.Unsplit && (in.Family == HIPCC || in.Family == Clang) && in.hipSources() == 1 &&
		!in.has("-fgpu-rdc", "--cuda-host-only", "--offload-host-only") && !in.has(deviceOnly()...)
}

func deviceOnly() []string { return []string{"--genco", "--cuda-device-only", "--offload-device-only"} }

// throughDeviceCache runs the compile as one command, unless its result is remembered.
func (in *invocation) throughDeviceCache(list func() jobList) outcome {
	start, cache := time.Now(), in.config.store(deviceDir)
	setting := append(in.driverVariables(), "whole")
	if in.Family == NVCC && in.has("-G", "--device-debug", "-lineinfo", "--generate-line-info") { // they record the directory
		setting = append(setting, in.cwd)
	}
	key := in.key(in.args, setting...)
	if result, ok := in.recall(cache, key, in.output); ok {
		return result
	}
	result := in.runInSlot()
	if result.code != 0 {
		return result
	}
	if in.Family == HIPCC || in.Family == Clang {
		// Only the jobs name the device libraries, and the folders that the driver adds to the search.
		jobs := list().jobs
		if len(jobs) == 0 {
			return result
		}
		result.linked = in.otherPrograms(jobs)
		for _, j := range jobs {
			if j.isCompile() {
				result.linked, result.search = append(result.linked, j.bitcode()...), j.searchPath()
			}
		}
	}
	in.remember(cache, key, in.output, &result, start)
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
