package cmdline

import (
	"os"
	"strconv"
	"strings"
	"time"

	"rockbuild/internal/digest"
)

// Identity names the command's output in any build directory and for any GPU target list.
func (in *Invocation) Identity() string {
	name := in.Output
	if name == "" && len(in.Sources) > 0 {
		name = in.Sources[0].Path
	}
	if in.ProbeName != "" {
		return in.Anonymous(name)
	}
	return in.Config.Node + ":" + in.publicCwd() + ":" + name
}

// DebugCwd is the compilation folder in debug information. A probe's real one is random.
func (in *Invocation) DebugCwd() string {
	if in.ProbeName != "" {
		return "."
	}
	return in.publicCwd()
}

// MapFlags keep the build directory out of the output. They are no part of a cache key.
func (in *Invocation) MapFlags() (flags []string) {
	if len(in.Sources) == 0 && in.Family != GCC { // only GCC's LTO compiles while it links
		return nil
	}
	// GCC 12 does not pass -ffile-prefix-map on to the assembler.
	for _, pair := range in.prefixMaps(DebugRoot+"/", DebugRoot+"/") {
		flags = append(flags, "-fdebug-prefix-map="+pair)
	}
	for _, pair := range in.prefixMaps("./", in.Up) {
		if in.Preprocesses() && !in.NoMacroMap {
			flags = append(flags, "-fmacro-prefix-map="+pair)
		}
	}
	flags = append(flags, "-fdebug-prefix-map="+anyCwd+"="+in.DebugCwd())
	if in.Family == NVCC {
		for i, flag := range flags {
			flags[i] = `-Xcompiler="` + flag + `"`
		}
	}
	return flags
}

// stabilise adds the options that replace what a compiler would take from chance or the clock.
func (in *Invocation) stabilise() {
	var flags []string
	seed := digest.OfStrings(in.Identity()).String()[:16]
	if in.Family == GCC && in.Has("-flto") && !in.Has("-frandom-seed") {
		flags = append(flags, "-frandom-seed=0x"+seed)
	}
	if in.Family == GCC && in.Preprocesses() {
		// Otherwise GCC uses a system header's real path where that is shorter, and its depfile lacks what a precompiled header read.
		flags = append(flags, "-fno-canonical-system-headers", "-fpch-deps")
	}
	switch hip := in.HIPSources(); {
	case in.Family == GCC || in.Family == NVCC || in.Has("-cuid=", "-fuse-cuid="):
	case hip == 1:
		flags = append(flags, "-cuid="+seed)
	case hip > 1 && !in.Has("-fgpu-rdc"): // one value would not be unique, and none is needed
		flags = append(flags, "-fuse-cuid=none")
	}
	epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	if err == nil && in.Preprocesses() && in.Family != NVCC {
		// clang before 16 ignores the variable, and GCC ignores it for __TIMESTAMP__.
		now := time.Unix(epoch, 0).UTC()
		flags = append(flags, "-Wno-builtin-macro-redefined", now.Format(`-D__TIMESTAMP__="Mon Jan _2 15:04:05 2006"`))
		if in.Family != GCC {
			flags = append(flags, now.Format(`-D__DATE__="Jan _2 2006"`), now.Format(`-D__TIME__="15:04:05"`))
		}
	}
	in.Args = append(in.Args, flags...)
	if in.Family == NVCC && len(in.Sources) == 1 && in.Mode >= Compiling {
		in.stabiliseCUDA(seed)
	}
}

// stabiliseCUDA deals with nvcc's two habits: it names symbols after the source's
// real path, and its temporary files, whose names reach the object, after its process.
func (in *Invocation) stabiliseCUDA(seed string) {
	name := "--orig_src_path_name=" + seed + ".cu"
	in.Args = append(in.Args, "-Xcudafe", name, "-Xcicc", name)
	if dir := ".nvcc-" + seed; !in.Has("--keep", "-keep", "--save-temps", "-save-temps") && os.MkdirAll(dir, 0o777) == nil {
		in.Scratch = append(in.Scratch, dir)
		in.Args = append(in.Args, "--keep", "--keep-dir", dir)
	}
}

// hipDefaults returns what hipcc would add for a HIP source, and plain clang must be told: where HIP is, and the node's targets.
func (in *Invocation) hipDefaults() (flags []string) {
	if len(in.HIPFlags) == 0 || in.HIPSources() == 0 && !in.Has("--hip-link") {
		return nil
	}
	for _, flag := range in.HIPFlags {
		name, _, _ := strings.Cut(flag, "=")
		if !in.Has(name+"=", strings.Replace(name, "--hip-", "--rocm-", 1)+"=") { // the project's own choice stands
			flags = append(flags, flag)
		}
	}
	if targets := os.Getenv("HCC_AMDGPU_TARGET"); targets != "" && in.HIPSources() > 0 && !in.Has("--offload-arch=", "--cuda-gpu-arch=") {
		for target := range strings.SplitSeq(targets, ",") {
			flags = append(flags, "--offload-arch="+target)
		}
	}
	return flags
}
