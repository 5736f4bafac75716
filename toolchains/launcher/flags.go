package launcher

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"rockbuild/internal/digest"
)

// preprocesses reports whether any source goes through the preprocessor.
func (c *command) preprocesses() bool {
	return slices.ContainsFunc(c.sources, func(s source) bool { return !s.preprocessed() })
}

// identity names the command's output in any build directory and for any GPU target list.
func (in *invocation) identity() string {
	name := in.output
	if name == "" && len(in.sources) > 0 {
		name = in.sources[0].path
	}
	if in.probeName != "" {
		return in.anonymous(name)
	}
	return in.config.Node + ":" + in.publicCwd() + ":" + name
}

// debugCwd is the compilation folder in debug information. A probe's real one is random.
func (in *invocation) debugCwd() string {
	if in.probeName != "" {
		return "."
	}
	return in.publicCwd()
}

// mapFlags keep the build directory out of the output. They are no part of a cache key.
func (in *invocation) mapFlags() (flags []string) {
	if len(in.sources) == 0 && in.Family != GCC { // only GCC's LTO compiles while it links
		return nil
	}
	// GCC 12 does not pass -ffile-prefix-map on to the assembler.
	for _, pair := range in.prefixMaps() {
		flags = append(flags, "-fdebug-prefix-map="+pair)
		if in.preprocesses() && !in.NoMacroMap {
			flags = append(flags, "-fmacro-prefix-map="+pair)
		}
	}
	flags = append(flags, "-fdebug-prefix-map="+anyCwd+"="+in.debugCwd())
	if in.Family == NVCC {
		for i, flag := range flags {
			flags[i] = `-Xcompiler="` + flag + `"`
		}
	}
	return flags
}

// stabilise adds the options that replace what a compiler would take from chance or the clock.
func (in *invocation) stabilise() {
	var flags []string
	seed := digest.OfStrings(in.identity()).String()[:16]
	if in.Family == GCC && in.has("-flto") && !in.has("-frandom-seed") {
		flags = append(flags, "-frandom-seed=0x"+seed)
	}
	if in.Family == GCC && in.preprocesses() {
		// Otherwise GCC uses a system header's real path where that is shorter, and its depfile lacks what a precompiled header read.
		flags = append(flags, "-fno-canonical-system-headers", "-fpch-deps")
	}
	switch hip := in.hipSources(); {
	case in.Family == GCC || in.Family == NVCC || in.has("-cuid=", "-fuse-cuid="):
	case hip == 1:
		flags = append(flags, "-cuid="+seed)
	case hip > 1 && !in.has("-fgpu-rdc"): // one value would not be unique, and none is needed
		flags = append(flags, "-fuse-cuid=none")
	}
	epoch, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64)
	if err == nil && in.preprocesses() && in.Family != NVCC {
		// clang before 16 ignores the variable, and GCC ignores it for __TIMESTAMP__.
		now := time.Unix(epoch, 0).UTC()
		flags = append(flags, "-Wno-builtin-macro-redefined", now.Format(`-D__TIMESTAMP__="Mon Jan _2 15:04:05 2006"`))
		if in.Family != GCC {
			flags = append(flags, now.Format(`-D__DATE__="Jan _2 2006"`), now.Format(`-D__TIME__="15:04:05"`))
		}
	}
	in.args = append(in.args, flags...)
	if in.Family == NVCC && len(in.sources) == 1 && in.mode >= compiling {
		in.stabiliseCUDA(seed)
	}
}

// stabiliseCUDA deals with nvcc's two habits: it names symbols after the source's
// real path, and its temporary files, whose names reach the object, after its process.
func (in *invocation) stabiliseCUDA(seed string) {
	name := "--orig_src_path_name=" + seed + ".cu"
	in.args = append(in.args, "-Xcudafe", name, "-Xcicc", name)
	if dir := ".nvcc-" + seed; !in.has("--keep", "-keep", "--save-temps", "-save-temps") && os.MkdirAll(dir, 0o777) == nil {
		in.scratch = append(in.scratch, dir)
		in.args = append(in.args, "--keep", "--keep-dir", dir)
	}
}

// parallelism finds the option by which the command starts several processes, and how many it asks for.
func (c *command) parallelism(args []string) (index, jobs int) {
	for i, arg := range slices.Backward(args) {
		name, value, _ := strings.Cut(arg, "=")
		if name == "-parallel-jobs" || name == "--offload-jobs" || name == "-flto-jobs" ||
			name == "-flto" && c.Family == GCC && c.mode == linking {
			if jobs, _ = strconv.Atoi(value); jobs < 1 {
				jobs = runtime.NumCPU()
			}
			return i, jobs
		}
	}
	return -1, 1
}
