// Package toolchains finds compilers and build programs, identifies them by
// content, and generates the CMake files that make a project use them.
package toolchains

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/once"
)

// SystemPath ends every step's PATH, whatever the user's is.
const SystemPath = "/usr/local/bin:/usr/bin:/bin"

// A Finder looks for programs and toolchains. It remembers what they said about
// themselves, and so starts no process while their files stay the same.
// It is safe for concurrent use.
type Finder struct {
	Path     string       // the user's PATH
	Memo     *digest.Memo // of host files
	CacheDir string

	programs   once.Map[string, *Program]
	toolchains once.Map[string, *Toolchain]
}

// A MissingError names a program that is not installed.
type MissingError struct{ Program string }

func (e *MissingError) Error() string {
	if filepath.IsAbs(e.Program) {
		return fmt.Sprintf("there is no program %s", e.Program)
	} else if e.Program == "nvcc" {
		return "nvcc is neither on PATH nor in " + defaultCUDA + ". Install the CUDA toolkit, or set the toolchain's root"
	}
	if packages := e.Packages(); packages != "" {
		return fmt.Sprintf("%s is not installed. On Debian or Ubuntu: sudo apt-get install %s", e.Program, packages)
	}
	return fmt.Sprintf("%s is not installed, or is not on PATH", e.Program)
}

// Packages lists the Debian packages that supply the program, if they are known.
func (e *MissingError) Packages() string {
	switch name, release, _ := strings.Cut(e.Program, "-"); name {
	case "cc":
		return "gcc"
	case "c++":
		return "g++"
	case "clang++":
		return strings.TrimSuffix("clang-"+release, "-")
	case "gcc", "g++", "gfortran", "clang", "cmake", "make", "meson", "git", "patch", "ccache", "pkg", "python3", "m4", "perl":
		return e.Program
	case "ninja":
		return "ninja-build"
	case "hipcc":
		return "hipcc libamdhip64-dev rocm-device-libs"
	case "autoreconf":
		return "autoconf automake libtool"
	case "tclsh":
		return "tcl"
	case "objcopy":
		return "binutils"
	}
	return ""
}

// LookPath finds a program on the user's PATH, then on the system's. It passes
// over the links by which ccache poses as a compiler.
func (f *Finder) LookPath(name string) (string, error) {
	if filepath.IsAbs(name) {
		return lookIn(name, "/")
	}
	return lookIn(name, f.Path+":"+SystemPath)
}

func lookIn(name, path string) (string, error) {
	for _, dir := range filepath.SplitList(path) {
		candidate := filepath.Join(dir, name)
		if !filepath.IsAbs(candidate) || unix.Access(candidate, unix.X_OK) != nil || fsx.Exists(candidate+"/.") {
			continue
		}
		if real, _ := filepath.EvalSymlinks(candidate); filepath.Base(real) != "ccache" || name == "ccache" {
			return candidate, nil
		}
	}
	return "", &MissingError{name}
}

// remembered is an answer that holds while the files that gave it are unchanged.
type remembered[T any] struct {
	Files  map[string]digest.Digest
	Absent []string // files that would have had a say
	Answer T
}

// remember returns ask's answer to a question, with a digest of the content of the files that ask names.
// One that does not exist must stay so.
func remember[T any](f *Finder, question []string, ask func() (T, []string, error)) (T, digest.Digest, error) {
	const format = "toolchain answer 3"
	path := filepath.Join(f.CacheDir, digest.OfStrings(append(question, format)...).String())
	known, err := fsx.ReadJSON[remembered[T]](path)
	if err != nil || len(known.Files) == 0 || !f.unchanged(known.Files) || slices.ContainsFunc(known.Absent, fsx.Exists) {
		var files []string
		if known.Answer, files, err = ask(); err != nil {
			return known.Answer, digest.Digest{}, err
		}
		known.Absent = slices.DeleteFunc(slices.Clone(files), fsx.Exists)
		files = slices.DeleteFunc(files, func(path string) bool { return slices.Contains(known.Absent, path) })
		if known.Files, err = f.Memo.Files(files); err != nil {
			return known.Answer, digest.Digest{}, err
		}
		_ = fsx.WriteJSON(path, known) // with a read-only cache, the next run asks again
	}
	var sums []string
	for _, sum := range known.Files {
		sums = append(sums, string(sum[:]))
	}
	slices.Sort(sums)
	return known.Answer, digest.OfStrings(slices.Compact(sums)...), nil
}

func (f *Finder) unchanged(files map[string]digest.Digest) bool {
	for path, known := range files {
		if sum, err := f.Memo.File(path); err != nil || sum != known {
			return false
		}
	}
	return true
}

// ask runs a program in the environment of a step, and returns all that it prints.
func ask(env []string, args ...string) (string, error) {
	command := exec.Command(args[0], args[1:]...)
	command.Env = append([]string{"PATH=" + SystemPath, "LC_ALL=C"}, env...)
	output, err := command.CombinedOutput()
	if err != nil {
		return string(output), fmt.Errorf("%s does not work (%w): %s", args[0], err, firstError(output))
	}
	return string(output), nil
}

// firstError picks the line that says what went wrong out of a compiler's verbose output.
func firstError(output []byte) []byte {
	for line := range bytes.Lines(output) {
		if bytes.Contains(line, []byte("error:")) {
			return bytes.TrimSpace(line)
		}
	}
	return bytes.TrimSpace(output)
}
