package launcher

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

// recogniseProbe finds the configure checks of CMake, Autoconf and Meson.
func (in *invocation) recogniseProbe() {
	in.probe = slices.ContainsFunc([]string{"/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp/", "/meson-private/"}, func(part string) bool {
		return strings.Contains(in.cwd+"/", part)
	}) || slices.ContainsFunc(in.args, func(arg string) bool {
		return strings.HasPrefix(filepath.Base(arg), "conftest.") || strings.Contains(arg, "meson-private/")
	})
	const prefix, digits = "cmTC_", 5
	if _, rest, ok := strings.Cut(in.output, prefix); ok && len(rest) >= digits {
		in.probe, in.probeName = true, prefix+rest[:digits]
	}
}

// throughProbeCache answers a CMake probe that was run before, and otherwise calls run.
func (in *invocation) throughProbeCache(run func() outcome) outcome {
	probes := in.config.store(probeDir)
	if in.probeName == "" || probes == "" || in.special || in.mode < compiling || in.linkDepfile != "" {
		return run()
	}
	start := time.Now()
	// Nodes differ in their dependencies' folders, which most probes find nothing in. Those share a key without them.
	bare := in.withoutStages()
	shared, exact := in.probeKey(bare.args, bare.libraryPath), in.probeKey(in.args, pathList("LD_LIBRARY_PATH"))
	if result, ok := in.recall(probes, shared, in.output); ok && bare.answersAlike(result.facts) {
		return result
	} else if result, ok := in.recall(probes, exact, in.output); ok {
		return result
	}
	_ = os.Remove(in.output)
	result := run()
	if result.code == 0 || result.code == 1 && !result.accidental() {
		key := exact
		if bare.answersAlike(in.factsOf(&result)) {
			key = shared
		}
		in.remember(probes, key, in.output, &result, start)
	}
	return result
}

// A bareProbe is a probe less the search folders that lie in other nodes' stages.
type bareProbe struct {
	args, libraryPath []string
	stages            []string // what was left out
}

func (in *invocation) withoutStages() (bare bareProbe) {
	leaveOut := func(dir string) bool {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(in.cwd, dir)
		}
		inside, ok := strings.CutPrefix(dir, in.config.BuildDir+"/")
		if _, rest, _ := strings.Cut(inside, "/"); !ok || in.verbose || !strings.HasPrefix(rest, "stage/") {
			return false
		}
		bare.stages = append(bare.stages, dir)
		return true
	}
	for i := 0; i < len(in.args); i++ {
		switch arg := in.args[i]; {
		case (arg == "-isystem" || arg == "-I" || arg == "-L") && i+1 < len(in.args) && leaveOut(in.args[i+1]):
			i++
		case !hasPrefix(arg, "-I", "-L") || len(arg) == 2 || !leaveOut(arg[2:]):
			bare.args = append(bare.args, arg)
		}
	}
	if in.mode == linking {
		bare.libraryPath = slices.DeleteFunc(pathList("LD_LIBRARY_PATH"), leaveOut)
	}
	return bare
}

// answersAlike reports whether the folders that were left out hold nothing that the probe looked for.
// Every name that it sought is part of a path in its facts. Suffixes do not count: libz.a can stand in for libz.so.
func (b bareProbe) answersAlike(found *facts) bool {
	stem := func(name string) string {
		before, _, _ := strings.Cut(name, ".")
		return before
	}
	offered := map[string]bool{}
	for _, dir := range b.stages {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			offered[stem(entry.Name())] = true
		}
	}
	for _, path := range slices.Concat(found.reads, found.passed, found.absent) {
		for part := range strings.SplitSeq(path[1:], "/") {
			if offered[stem(part)] {
				return false
			}
		}
	}
	return true
}

// accidental reports whether a failure came from the machine's state, and so answers nothing.
func (o *outcome) accidental() bool {
	return o.killed() || o.says("No space left", "quota exceeded", "Permission denied", "Read-only file system", "Input/output error",
		"out of memory", "memory exhausted", "Cannot allocate", "temporarily unavailable", "Too many open files", "File too large",
		"internal compiler error", "cannot execute", "unable to execute", "ignal", "temporary file", "output file", "while loading shared")
}

// driverVariables lists the variables by which a compiler's driver can be told to do something else.
func (in *invocation) driverVariables() (variables []string) {
	for _, variable := range os.Environ() {
		switch name, _, _ := strings.Cut(variable, "="); {
		case name == "HCC_AMDGPU_TARGET" && (in.Family != HIPCC || in.has("--offload-arch=", "--amdgpu-target=")):
		case hasPrefix(name, "HIP", "HCC_", "ROCM_", "HSA_", "DEVICE_LIB_", "CUDA", "NVCC_", "PTXAS_", "CCC_", "GCC_",
			"OFFLOAD_BUNDLER_", "COMPRESSED_BUNDLE_", "COMPILER_PATH", "LD_RUN_PATH"):
			variables = append(variables, variable)
		}
	}
	slices.Sort(variables)
	return variables
}

func (in *invocation) probeKey(args, libraryPath []string) digest.Digest {
	setting := in.driverVariables()
	if in.mode == linking {
		setting = append(setting,
			"LD_LIBRARY_PATH="+strings.Join(mapped(libraryPath, in.portable), ":"),
			"LIBRARY_PATH="+strings.Join(mapped(pathList("LIBRARY_PATH"), in.portable), ":"))
	}
	if in.verbose { // it prints the search folders that exist
		search := in.searchPath()
		for _, dir := range slices.Concat(search.quoted, search.user, search.system, in.libraryDirs, in.LibraryDirs) {
			if fsx.Exists(dir) {
				setting = append(setting, dir)
			}
		}
	}
	return in.key(args, setting...)
}

// studyFailure finds out what a failed probe read. Compilers that miss a header, and linkers that fail, write no depfile.
func (in *invocation) studyFailure(result *outcome) {
	again := *in
	again.args = slices.Clone(in.args)
	if at := slices.Index(again.args, "-o"); at >= 0 {
		again.args = slices.Delete(again.args, at, at+2)
	}
	switch {
	case len(missingHeaders(result)) > 0 && in.Family == GCC:
		result.headers = again.withHeaders("-M", "-MG").headers
	case len(missingHeaders(result)) > 0 && in.Family != NVCC:
		result.headers = again.withHeaders("-MD", "-fsyntax-only", "-Xclang", "-MG").headers
	case in.mode == linking && len(result.linked) == 0 && result.says("ld returned", "linker command failed"):
		trace := in.spawn(context.Background(), again.argv("-o", in.scratchFile("out"), "-Xlinker", "--verbose"))
		for line := range strings.Lines(string(trace.stdout) + string(trace.stderr)) {
			line = strings.TrimSpace(line)
			if _, attempt, ok := strings.Cut(line, "ttempt to open "); ok {
				result.linked = append(result.linked, strings.TrimSuffix(strings.TrimSuffix(attempt, " succeeded"), " failed"))
			} else if _, path, ok := strings.Cut(line, " at "); ok && strings.HasPrefix(line, "found ") {
				result.linked = append(result.linked, path)
			}
		}
	}
}
