package toolchains

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/digest"
	"rockbuild/toolchains/launcher/cmdline"
)

// A Compiler is one driver of a toolchain.
type Compiler struct {
	cmdline.Compiler
	Path    string
	Version string
	Backend string   // the first program that the driver runs: cc1plus, or the clang behind hipcc
	Loads   []string // names of the shared libraries that its programs need
	// Digest covers the content of the driver, the programs and start files
	// behind it, and for HIP the device bitcode and headers.
	Digest digest.Digest
}

// A driverQuery says which driver to identify, and how it is run.
type driverQuery struct {
	path, language string
	flags, env     []string
	hipRoot        string // for the language hip
}

// compiler identifies a driver by asking what it would run for a language.
func (f *Finder) compiler(q driverQuery) (Compiler, error) {
	var hipFlags []string
	if q.language == "hip" && filepath.Base(q.path) != "hipcc" {
		hipFlags = clangHIPFlags(q.hipRoot)
		q.flags = slices.Concat(hipFlags, q.flags)
	}
	// clang takes its C++ library from the newest GCC that it sees.
	installedGCCs, _ := filepath.Glob("/usr/lib/gcc/*/*/crtbegin.o")
	question := slices.Concat([]string{"compiler", q.path, q.language, q.hipRoot}, q.flags, q.env, installedGCCs)
	compiler, sum, err := remember(f, question, q.interrogate)
	if compiler.Digest = sum; compiler.Family == cmdline.Clang {
		compiler.HIPFlags = hipFlags
	}
	return compiler, err
}

func (q driverQuery) interrogate() (Compiler, []string, error) {
	path, language, flags, env := q.path, q.language, q.flags, q.env
	driver := func(args ...string) (string, error) {
		return ask(env, slices.Concat([]string{path}, flags, args)...)
	}
	jobs, err := driver("-###", "-x", language, os.DevNull, "-o", os.DevNull)
	if err != nil {
		return Compiler{}, nil, err
	}
	compiler := Compiler{Path: path}
	compiler.Family, compiler.Version = identify(jobs)
	major, _ := strconv.Atoi(strings.Split(compiler.Version, ".")[0])
	compiler.NoMacroMap = major > 0 && (major < 8 || major < 10 && compiler.Family == cmdline.Clang)
	programs, files := jobFiles(jobs)
	if linker, _ := driver("-print-prog-name=ld"); linker != "" {
		if linker, err := lookFrom(strings.TrimSpace(linker)); err == nil {
			programs = append(programs, linker)
		}
	}
	if len(programs) > 0 {
		compiler.Backend = programs[0]
	}
	if language == "hip" {
		programs = append(programs, offloadPrograms(compiler.Backend)...)
	}
	programs = slices.Compact(slices.Sorted(slices.Values(programs)))
	libraries := sharedLibraries(env, programs...)
	compiler.Loads = baseNames(libraries)
	files = slices.Concat(files, programs, slices.DeleteFunc(libraries, isGeneralLibrary), defaultConfigFiles(jobs), []string{path})
	if language == "hip" {
		if filepath.Base(path) == "hipcc" {
			compiler.Family = cmdline.HIPCC
		}
		files = append(files, hipFiles(q.hipRoot, files)...)
	}
	return compiler, files, nil
}

// defaultConfigFiles lists the configuration files that the clang with this banner reads if they exist.
func defaultConfigFiles(banner string) (paths []string) {
	var triple string
	for line := range strings.Lines(banner) {
		switch label, value, _ := strings.Cut(strings.TrimSpace(line), ": "); label {
		case "Target":
			triple = value
		case "InstalledDir", "System configuration file directory", "User configuration file directory":
			for _, name := range []string{"clang", "clang++", triple, triple + "-clang", triple + "-clang++"} {
				paths = append(paths, filepath.Join(value, name+".cfg"))
			}
		}
	}
	return paths
}

// identify reads a driver's banner.
func identify(banner string) (cmdline.Family, string) {
	if _, rest, ok := strings.Cut(banner, "clang version "); ok {
		return cmdline.Clang, versionIn(rest)
	}
	_, rest, _ := strings.Cut(banner, "gcc version ")
	return cmdline.GCC, versionIn(rest)
}

// jobFiles reads the output of -###: the programs that the driver runs, and the files that it hands them.
func jobFiles(output string) (programs, files []string) {
	for line := range strings.Lines(output) {
		if driver, ok := strings.CutPrefix(line, "COLLECT_GCC="); ok {
			if path, err := lookFrom(strings.TrimSpace(driver)); err == nil {
				files = append(files, path)
			}
		}
		if config, ok := strings.CutPrefix(line, "Configuration file: "); ok { // which may include those beside it
			beside, _ := filepath.Glob(filepath.Join(filepath.Dir(config), "*.cfg"))
			files = append(append(files, beside...), strings.TrimSpace(config))
		}
		words, err := shellquote.Split(line)
		if err != nil || len(words) == 0 || line[0] != ' ' {
			continue
		}
		if program, err := lookFrom(words[0]); err == nil {
			programs = append(programs, program)
		}
		for _, word := range words[1:] {
			if info, err := os.Stat(word); filepath.IsAbs(word) && err == nil && info.Mode().IsRegular() {
				files = append(files, word)
			}
		}
	}
	return programs, files
}

// lookFrom finds a program as a compiler in a step would.
func lookFrom(name string) (string, error) { return (&Finder{}).LookPath(name) }

// isGeneralLibrary reports whether a library that a compiler loads has no say
// in the code that it makes. An upgrade of zlib must not rebuild the world.
func isGeneralLibrary(path string) bool {
	parts := []string{"libLLVM", "libclang", "liblld", "libbfd", "libopcodes", "libctf", "libgmp", "libmpfr", "libmpc", "libisl"}
	return !slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(filepath.Base(path), part) })
}
