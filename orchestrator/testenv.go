package orchestrator

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"rockbuild/toolchains"
)

// isTestVariable reports whether tests get a variable from the user's shell:
// it chooses or tunes the GPU, a sanitizer or a test runner.
func isTestVariable(name string) bool {
	return slices.ContainsFunc([]string{
		"HIP_", "ROCR_", "HSA_", "AMD_", "GPU_", "CUDA_", "NVIDIA_", "NCCL_", "RCCL_", "OCL_ICD_",
		"ASAN_", "LSAN_", "MSAN_", "TSAN_", "UBSAN_", "GTEST_", "CTEST_PARALLEL_LEVEL",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// testEnvironment returns what tests get beyond, or in place of, what other steps do.
func (b *builder) testEnvironment() Environment {
	t, env := b.task, Environment{}
	env["PATH"], env[libraryPathVariable] = b.environmentOf(Build, nil).revealShared()["PATH"], libraryPath(b.visible, nil)
	if t.node.Test.FromDist {
		// With no library path of ours, the tests also show that the dist works by itself.
		dist := Environment{}
		dist.addDist(t)
		env["PATH"] = joinPaths(dist["PATH"], env["PATH"])
		env["CMAKE_PREFIX_PATH"], env["PKG_CONFIG_PATH"] = dist["CMAKE_PREFIX_PATH"], dist["PKG_CONFIG_PATH"]
	}
	// The user's folders come last. They may hold the GPU's driver.
	env[libraryPathVariable] = joinPaths(env[libraryPathVariable], t.node.Env[libraryPathVariable], os.Getenv(libraryPathVariable))
	env["PATH"] = joinPaths(env["PATH"], os.Getenv("PATH"))
	return env
}

// A gpuVendor says how to tell whether a process could use one maker's GPUs.
type gpuVendor struct {
	name, kind string
	devices    string   // a pattern of the files that its runtime opens
	selectors  []string // variables that can hide every device
}

func gpuVendors() []gpuVendor {
	return []gpuVendor{
		{"AMD", toolchains.HIP, "/dev/kfd", []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"}},
		{"NVIDIA", toolchains.CUDA, "/dev/nvidia[0-9]*", []string{"CUDA_VISIBLE_DEVICES"}},
	}
}

// missingGPU says why a task's tests cannot run here, if they need a GPU. A
// node with a host toolchain needs that of its dependencies, or else any.
func (r *run) missingGPU(t *task) string {
	if !t.node.Test.NeedsGPU {
		return ""
	}
	vendors := gpuVendors()
	for _, user := range append([]*task{t}, t.visible()...) {
		if i := slices.IndexFunc(vendors, func(v gpuVendor) bool { return v.kind == user.node.Toolchain.Kind }); i >= 0 {
			vendors = vendors[i : i+1]
			break
		}
	}
	var reasons []string
	for _, vendor := range vendors {
		reason := vendor.obstacle()
		if reason == "" && vendor.kind == toolchains.HIP { // the driver can be loaded with no device
			if _, err := r.machine.Finder.NativeGPUTargets(vendor.kind); err != nil {
				reason = err.Error()
			}
		}
		if reason == "" {
			return ""
		}
		reasons = append(reasons, reason)
	}
	return "needs a GPU: " + strings.Join(reasons, ", and ")
}

func (v gpuVendor) obstacle() string {
	for _, name := range v.selectors {
		if value, ok := os.LookupEnv(name); ok && (value == "-1" || value == "" && v.kind == toolchains.CUDA) {
			return fmt.Sprintf("%s=%s hides every %s GPU", name, value, v.name)
		}
	}
	devices, _ := filepath.Glob(v.devices)
	if len(devices) == 0 {
		return fmt.Sprintf("this machine has no %s GPU", v.name)
	} else if !slices.ContainsFunc(devices, func(path string) bool { return unix.Access(path, unix.R_OK|unix.W_OK) == nil }) {
		return fmt.Sprintf("you may not open %s", devices[0])
	}
	return ""
}
