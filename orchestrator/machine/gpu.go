package machine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"rockbuild/toolchains"
)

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

// MissingGPU says why tests that need a GPU cannot run here, if so. They need
// the maker's of the first GPU toolchain among kinds, or else any.
func (m *Machine) MissingGPU(kinds []string) string {
	vendors := gpuVendors()
	for _, kind := range kinds {
		if i := slices.IndexFunc(vendors, func(v gpuVendor) bool { return v.kind == kind }); i >= 0 {
			vendors = vendors[i : i+1]
			break
		}
	}
	var reasons []string
	for _, vendor := range vendors {
		reason := vendor.obstacle()
		if reason == "" && vendor.kind == toolchains.HIP { // the driver can be loaded with no device
			if _, err := m.Finder.NativeGPUTargets(vendor.kind); err != nil {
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
