package toolchains

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-version"
)

// A CMakeFeature is something that not every CMake has. No other code compares
// CMake versions: the generated files see each feature as ROCKBUILD_HAS_<name>.
type CMakeFeature string

// The features.
const (
	Essentials        CMakeFeature = "ESSENTIALS"
	OriginRPath       CMakeFeature = "ORIGIN_RPATH"
	TraceFile         CMakeFeature = "TRACE_FILE"
	MultiConfig       CMakeFeature = "MULTI_CONFIG"
	CUDAArchitectures CMakeFeature = "CUDA_ARCHITECTURES"
	Defer             CMakeFeature = "DEFER"
	LinkerLauncher    CMakeFeature = "LINKER_LAUNCHER"
	Provider          CMakeFeature = "PROVIDER"
	GPULinkerLauncher CMakeFeature = "GPU_LINKER_LAUNCHER"
)

func firstReleases() map[CMakeFeature]string {
	return map[CMakeFeature]string{
		Essentials: "3.10", OriginRPath: "3.14", TraceFile: "3.16", MultiConfig: "3.17", CUDAArchitectures: "3.18", Defer: "3.19",
		LinkerLauncher: "3.21", Provider: "3.24", GPULinkerLauncher: "4.1",
	}
}

// In reports whether a CMake has the feature.
func (f CMakeFeature) In(cmake *Program) bool {
	release, err := version.NewVersion(cmake.Version)
	return err == nil && release.GreaterThanOrEqual(version.Must(version.NewVersion(firstReleases()[f])))
}

// Require returns an error if a CMake lacks the feature, which user needs.
func (f CMakeFeature) Require(cmake *Program, user string) error {
	if f.In(cmake) {
		return nil
	}
	return fmt.Errorf("%s needs CMake %s or later, but %s is version %q. Name a newer one in the toolchain's cmake",
		user, firstReleases()[f], cmake.Path, cmake.Version)
}

func (f *cmakeFile) setFeatures(cmake *Program) {
	for _, feature := range slices.Sorted(maps.Keys(firstReleases())) {
		if feature.In(cmake) {
			f.set("ROCKBUILD_HAS_"+string(feature), "ON")
		}
	}
}
