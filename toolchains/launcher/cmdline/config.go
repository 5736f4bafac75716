package cmdline

import (
	"os"
	"path/filepath"
	"strings"

	"rockbuild/internal/digest"
)

// The names by which the launcher is recognised and finds its configuration.
const (
	ProgramName = "rockbuild-launch"
	ConfigName  = "launch.json"
)

// Config is what the launcher knows about the node that it compiles for.
type Config struct {
	Node string // the recipe's name
	ID   string // the name of the node's folder in BuildDir
	// BuildDir is absolute and free of symbolic links. No output may hold it.
	BuildDir string
	// Aliases maps each folder of BuildDir that is not named after its recipe
	// (a matrix variant, NAME@VARIANT) to that name, which outputs hold in its place.
	Aliases map[string]string
	// Compilers describes the toolchain's compilers, by the path that the build system runs.
	Compilers map[string]Compiler
	// Toolchain identifies the compilers and all that they read, device bitcode included.
	Toolchain digest.Digest
	// Journal is the file that each command appends its record to.
	Journal string
	// CacheDir holds the caches of compiles and probes. Empty turns them off.
	CacheDir string
	// Ccache is the path of ccache if it has remote storage, and else empty.
	Ccache string
	// Mirror is one folder with links to the libraries in all of Mirrored. It saves the linker many looks.
	Mirror   string
	Mirrored []string
	// Unsplit runs HIP compiles as one command.
	Unsplit bool
	// DropRPaths removes absolute RPATH entries below BuildDir from links. It is
	// off for CMake, whose install step insists on finding what it asked for.
	DropRPaths bool
	// CompileMemory is the recipe's estimate in bytes for a compile with no record yet.
	CompileMemory int64

	Dir string // of the launcher
}

// A Compiler is one driver of a toolchain.
type Compiler struct {
	Family Family
	// NoMacroMap is set for GCC before 8 and clang before 10, which lack -fmacro-prefix-map.
	NoMacroMap bool
	// HIPFlags tell a clang where HIP is. hipcc needs none.
	HIPFlags []string
}

// A Family is a kind of compiler command line.
type Family string

// The families.
const (
	GCC   Family = "gcc"
	Clang Family = "clang"
	HIPCC Family = "hipcc" // the wrapper around clang
	NVCC  Family = "nvcc"
)

// compiler describes program, which may be another name of a known compiler. Its Family is empty if it is none.
func (c *Config) compiler(program string) Compiler {
	if compiler, ok := c.Compilers[program]; ok {
		return compiler
	}
	if real, _ := filepath.EvalSymlinks(program); strings.Contains(filepath.Base(real), "gfortran") {
		return Compiler{Family: GCC}
	}
	var same Compiler
	info, _ := os.Stat(program)
	for path, compiler := range c.Compilers {
		// clang and clang++ are one file, with different search paths.
		if other, err := os.Stat(path); err == nil && os.SameFile(info, other) &&
			(same.Family == "" || strings.Contains(filepath.Base(path), "++") == strings.Contains(filepath.Base(program), "++")) {
			same = compiler
		}
	}
	return same
}
