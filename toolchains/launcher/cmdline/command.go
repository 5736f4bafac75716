// Package cmdline takes a compiler's command line apart, and rewrites it so that the output is the same in any build directory.
package cmdline

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// A mode is how far a command takes its inputs. An earlier one overrides a later one.
type mode int

const (
	Asking        mode = iota // --version, ar: there is nothing to control
	foreign                   // it may compile, but is not understood
	Listing                   // -M
	Preprocessing             // -E
	checking                  // -fsyntax-only
	translating               // -S
	Compiling                 // -c
	Linking
)

// A source is a file to compile, and its language as -x names it.
type source struct{ Path, Language string }

func (s source) preprocessed() bool {
	return s.isFortran() || s.Language == "assembler" || strings.HasSuffix(s.Language, "cpp-output")
}

func (s source) isFortran() bool { return HasPrefix(s.Language, "f77", "f95") }

func (s source) isHeader() bool { return strings.HasSuffix(s.Language, "-header") }

// A command is a compiler's command line, taken apart. Its paths are as the compiler gets them.
type command struct {
	Compiler
	Args    []string // without the options that ask for a depfile
	Mode    mode
	Sources []source
	Inputs  []string // other files that it names: objects, libraries, scripts, profiles
	Output  string
	Depfile depfileRequest

	libraries int // -l

	Verbose bool
	// Special is set if it has inputs or outputs that the caches do not know.
	Special bool
}

// Has reports whether an argument starts with one of the prefixes.
func (c *command) Has(prefixes ...string) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool { return HasPrefix(arg, prefixes...) })
}

// HIPSources counts the sources in that language.
func (c *command) HIPSources() (n int) {
	for _, s := range c.Sources {
		if s.Language == "hip" {
			n++
		}
	}
	return n
}

// HasPrefix reports whether s starts with any of the prefixes.
func HasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// IsFile reports whether path leads to a regular file.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// Preprocesses reports whether any source goes through the preprocessor.
func (c *command) Preprocesses() bool {
	return slices.ContainsFunc(c.Sources, func(s source) bool { return !s.preprocessed() })
}

// Parallelism finds the option by which the command starts several processes, and how many it asks for.
func (c *command) Parallelism(args []string) (index, jobs int) {
	for i, arg := range slices.Backward(args) {
		name, value, _ := strings.Cut(arg, "=")
		if name == "-parallel-jobs" || name == "--offload-jobs" || name == "-flto-jobs" ||
			name == "-flto" && c.Family == GCC && c.Mode == Linking {
			if jobs, _ = strconv.Atoi(value); jobs < 1 {
				jobs = runtime.NumCPU()
			}
			return i, jobs
		}
	}
	return -1, 1
}

// CompilesForGPU reports whether the command compiles HIP or CUDA sources.
func (c *command) CompilesForGPU() bool {
	return c.Mode >= Compiling && slices.ContainsFunc(c.Sources, func(s source) bool {
		return s.Language == "hip" || s.Language == "cuda" || s.Language == "cu"
	})
}

// TargetsSPIRV reports whether SPIR-V may be among a HIP compile's targets.
func (c *command) TargetsSPIRV() bool {
	names := func(text string) bool { return strings.Contains(text, "amdgcnspirv") }
	return c.HIPSources() > 0 && (slices.ContainsFunc(c.Args, names) || names(os.Getenv("HCC_AMDGPU_TARGET")))
}

// Outputs returns the files that a successful command writes.
func (c *command) Outputs() (paths []string) {
	switch {
	case c.Output == "-" || c.Output == os.DevNull:
	case c.Output != "" || c.Mode == Linking:
		paths = append(paths, cmp.Or(c.Output, "a.out"))
	case c.Mode == Compiling || c.Mode == translating:
		for _, s := range c.Sources {
			paths = append(paths, withSuffix(filepath.Base(s.Path), map[mode]string{Compiling: ".o", translating: ".s"}[c.Mode]))
		}
	}
	return paths
}
