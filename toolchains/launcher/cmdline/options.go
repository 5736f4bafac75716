package cmdline

// What the launcher knows of compilers' options and file names.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func modeOf(arg string, family Family) (mode, bool) {
	switch arg {
	case "-c", "--compile":
		return Compiling, true
	case "-S":
		return translating, true
	case "-fsyntax-only":
		return checking, true
	case "-E", "--preprocess":
		return Preprocessing, true
	case "-M", "-MM":
		return Listing, true
	case "--":
		return foreign, true
	case "--genco":
		return Compiling, family == HIPCC
	case "-dc", "-dw", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin":
		return Compiling, family == NVCC
	case "-###", "--version", "-dumpversion", "-dumpfullversion", "-dumpmachine", "-dumpspecs":
		return Asking, true
	}
	if HasPrefix(arg, "-cc1", "--output", "--language", "--include", "-fdeps-", "--options-file", "-optf") {
		return foreign, true
	}
	return Asking, HasPrefix(arg, "-print-", "--print-", "--help")
}

// pathOptionName returns the option that arg starts with, if its value is a path.
func pathOptionName(arg string, family Family) string {
	if family == NVCC && strings.HasPrefix(arg, "-isystem=") {
		return "-isystem="
	}
	if HasPrefix(arg, "-isystem-", "-obj", "-odir", "-opt", "-offload", "-openmp", "-Bs", "-Bd", "-Tt", "-Td", "-Tb") {
		return ""
	}
	for _, name := range [...]string{
		"-o", "-I", "-L", "-J", "-isystem", "-iquote", "-idirafter", "-include-pch", "-include", "-imacros",
		"-isysroot", "--sysroot=", "--sysroot", "-specs=", "--specs=", "-T",
	} {
		if strings.HasPrefix(arg, name) {
			return name
		}
	}
	return ""
}

// takesValue reports whether the next argument belongs to arg, and is nothing to rewrite.
func takesValue(arg string, family Family) bool {
	switch arg {
	case "-D", "-U", "-A", "-B", "-u", "-e", "-z", "-mllvm", "-target", "-arch", "--param", "-rpath", "-MJ", "-aux-info",
		"-iprefix", "-iwithprefix", "-iwithprefixbefore", "-imultilib", "-isystem-after", "-cxx-isystem", "-ivfsoverlay",
		"-dumpbase", "-dumpbase-ext", "-dumpdir", "-wrapper", "-resource-dir", "-gcc-toolchain", "--config",
		"--serialize-diagnostics", "-fdebug-compilation-dir":
		return true
	case "-ccbin", "--compiler-bindir", "-gencode", "--generate-code", "-code", "--compiler-options", "--linker-options",
		"-std", "--std", "-rdc", "-cudart", "--cudart", "-odir", "--keep-dir", "-Werror", "--Werror", "-t", "--threads":
		return family == NVCC
	}
	return strings.HasPrefix(arg, "-X") && !strings.Contains(arg, "=") || strings.HasPrefix(arg, "-Xopenmp-target=")
}

// isSpecial reports whether arg adds inputs or outputs, or ties the result to this machine or moment.
func isSpecial(arg string) bool {
	return isNative(arg) || isProfiling(arg) || HasPrefix(arg,
		"-save-", "--save-", "-gsplit-dwarf", "-ftime-", "-fstack-usage", "-fdump-", "-fcallgraph-info", "-fopt-info",
		"-fsave-optimization-record", "-foptimization-record", "--serialize-diagnostics", "-MJ", "-aux-info", "-fproc-stat-report",
		"-fprofile-", "-fauto-profile", "-fbranch-probabilities", "-fplugin", "-fpass-plugin", "-fmodule", "-fcxx-modules", "-fprebuilt-",
		"-frecord-command-line", "-grecord-command-line", "-Xclang", "-Xpreprocessor", "-Xassembler", "-Xoffload-", "-Wa,-a", "-Wa,-I", "-Wp,-I", "-Wp,-i",
		"-B", "-iprefix", "-iwithprefix", "-isystem-after", "-cxx-isystem", "-ivfsoverlay", "-wrapper", "--config", "-resource-dir", "--ld-path", "--gcc-")
}

// isPlainFlag reports whether a flag that the driver only passes on is sure to name no file, and is not special.
func isPlainFlag(flag string) bool {
	_, value, _ := strings.Cut(flag, "=")
	return HasPrefix(flag, "-O", "-g", "-D", "-U", "-W", "-w", "-f", "-m", "-std=", "-pthread", "-pedantic") &&
		!HasPrefix(flag, "-Wa,", "-Wp,") && !isSpecial(flag) && !IsFile(value)
}

// isSpecialToNVCC is isSpecial for nvcc's own options, and for the flags that it passes to the host compiler.
func isSpecialToNVCC(arg string) bool {
	name, value, _ := strings.Cut(arg, "=")
	if name == "-Xcompiler" || name == "--compiler-options" {
		flags := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`, "'`, r) })
		return slices.ContainsFunc(flags, func(flag string) bool { return !isPlainFlag(flag) })
	}
	return isNative(arg) || HasPrefix(arg, "-keep", "--keep", "-time", "--time", "-odir", "-fdevice-time-trace", "--fdevice-time-trace", "--pre-include")
}

func isNative(arg string) bool {
	return strings.HasSuffix(arg, "=native") && !strings.HasPrefix(arg, "-D")
}

// isProfiling reports whether arg makes a program write counts beside its objects, by their absolute path.
func isProfiling(arg string) bool {
	return HasPrefix(arg, "--coverage", "-coverage", "-fprofile-arcs", "-ftest-coverage", "-fprofile-generate", "-fprofile-use")
}

// languageOf returns the language of a file with no -x before it, or nothing for an input of the linker.
func languageOf(path string, family Family) string {
	if path == "-" {
		return "c"
	}
	suffix := filepath.Ext(path)
	if family == HIPCC && os.Getenv("HIP_COMPILE_CXX_AS_HIP") != "0" &&
		slices.Contains([]string{".cpp", ".cxx", ".cc", ".C", ".cu", ".cuh"}, suffix) {
		return "hip"
	}
	switch suffix {
	case ".c":
		return "c"
	case ".cpp", ".cxx", ".cc", ".C", ".cp", ".c++", ".CPP":
		return "c++"
	case ".h", ".hpp", ".hxx", ".hh", ".H":
		return "c-header"
	case ".hip":
		return "hip"
	case ".cu":
		return "cuda"
	case ".cl":
		return "cl"
	case ".S", ".sx":
		return "assembler-with-cpp"
	case ".s":
		return "assembler"
	case ".f", ".for", ".f90", ".f95", ".f03", ".f08", ".F", ".FOR", ".fpp", ".F90", ".F95", ".F03", ".F08":
		return "f95"
	case ".i", ".ii":
		return "cpp-output"
	}
	return ""
}

func isKnownLanguage(language string) bool {
	return strings.HasSuffix(language, "cpp-output") || HasPrefix(language, "f77", "f95") || slices.Contains([]string{
		"c", "c++", "c-header", "c++-header", "hip", "cuda", "cu", "cl", "assembler", "assembler-with-cpp",
	}, language)
}

// foreignSuffixes are those of sources that a driver compiles, but whose commands the launcher does not understand.
func foreignSuffixes() []string {
	return []string{".f77", ".m", ".mm", ".d", ".go", ".adb", ".cppm"}
}
