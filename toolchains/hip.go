package toolchains

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
)

// anyTarget is known to every HIP release. Naming a target keeps hipcc from looking at the machine's GPUs.
const anyTarget = "gfx906"

func (t *Toolchain) hipEnv(targets []string) []string {
	env := []string{"HIP_PLATFORM=amd", "HCC_AMDGPU_TARGET=" + cmp.Or(strings.Join(targets, ","), anyTarget)}
	if t.Root != "/usr" { // Debian's hipcc finds its device libraries only without it
		env = append(env, "ROCM_PATH="+t.Root)
	}
	return env
}

// clangHIPFlags tells a plain clang where HIP is. Left alone it guesses, and may take another installation.
func clangHIPFlags(root string) (flags []string) {
	if version := installedHIPVersion(root); version != "" {
		flags = append(flags, "--hip-version="+version)
	}
	// Debian 12 has the device libraries in lib/ARCHITECTURE, and TheRock in lib/llvm.
	for _, pattern := range []string{"amdgcn/bitcode", "lib/*/amdgcn/bitcode", "lib/llvm/lib/clang/*/lib/amdgcn/bitcode"} {
		if dirs, _ := fs.Glob(os.DirFS(root), pattern); len(dirs) > 0 {
			return append(flags, "--rocm-path="+root, "--hip-device-lib-path="+filepath.Join(root, dirs[0]))
		}
	}
	return append(flags, "--hip-path="+root) // with --rocm-path, it would not look for them among its own files
}

// installedHIPVersion reads the version file of a root, if it has one.
func installedHIPVersion(root string) string {
	for _, name := range []string{"share/hip/version", "bin/.hipVersion"} {
		data, _ := os.ReadFile(filepath.Join(root, name))
		var parts []string
		for _, part := range []string{"MAJOR", "MINOR", "PATCH"} {
			_, rest, _ := strings.Cut(string(data), "HIP_VERSION_"+part+"=")
			number, _, _ := strings.Cut(rest, "\n")
			parts = append(parts, strings.TrimSpace(number))
		}
		if version := versionIn(strings.Join(parts, ".")); version != "" {
			return version
		}
	}
	return ""
}

// offloadPrograms lists the programs beside a clang that either offload driver may run. The new one starts some out of sight.
func offloadPrograms(clang string) (programs []string) {
	for _, name := range []string{"lld", "ld.lld", "clang-offload-bundler", "clang-linker-wrapper", "llvm-offload-binary", "clang-offload-packager"} {
		if path, err := lookIn(name, filepath.Dir(clang)); err == nil {
			programs = append(programs, path)
		}
	}
	return programs
}

// hipFiles lists what a HIP compiler reads beyond the files of one job: the
// scripts behind hipcc, the bitcode of every target, and HIP's headers.
func hipFiles(root string, jobFiles []string) (files []string) {
	dirs := []string{filepath.Join(root, "include/hip")}
	for _, file := range jobFiles {
		if strings.HasSuffix(file, ".bc") && !slices.Contains(dirs, filepath.Dir(file)) {
			dirs = append(dirs, filepath.Dir(file))
		}
	}
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files = append(files, path)
			}
			return nil
		})
	}
	for _, name := range []string{"bin/hipcc.pl", "bin/hipcc.bin", "bin/hipvars.pm", "bin/.hipVersion", "share/hip/version"} {
		if path := filepath.Join(root, name); fsx.Exists(path) {
			files = append(files, path)
		}
	}
	return files
}

func (f *Finder) askHIP(t *Toolchain, args ...string) (string, error) {
	return f.askCompiler(t, t.Cxx, slices.Concat(t.Cxx.HIPFlags, t.CXXFlags, args)...)
}

// findHIPClang completes a toolchain with its version and the clang behind hipcc, because CMake's language HIP refuses hipcc.
func (f *Finder) findHIPClang(t *Toolchain) (err error) {
	if t.Version, err = f.hipVersion(t); err != nil || t.Cxx.Family != cmdline.HIPCC {
		t.GPU = t.Cxx
		return err
	}
	path, lookErr := lookIn("clang++", filepath.Dir(t.Cxx.Backend))
	if lookErr != nil {
		return nil //nolint:nilerr // hipcc itself still works
	}
	t.GPU = t.Cxx
	t.GPU.Path, t.GPU.Family = path, cmdline.Clang
	output, err := f.askHIP(t, "-###", "-c", "-x", "hip", os.DevNull)
	_, command, _ := strings.Cut(output, "hipcc-cmd: ")
	command, _, _ = strings.Cut(command, "\n")
	words, _ := shellquote.Split(command)
	t.GPU.HIPFlags = slices.DeleteFunc(words, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return !slices.Contains([]string{"--rocm-path", "--hip-path", "--hip-version", "--hip-device-lib-path"}, name)
	})
	return err
}

func (f *Finder) hipVersion(t *Toolchain) (string, error) {
	question := "-v" // with --version, clang does not name its HIP
	if t.Cxx.Family == cmdline.HIPCC {
		question = "--version"
	}
	output, err := f.askHIP(t, question)
	for _, label := range []string{"HIP version: ", "Found HIP installation: "} {
		if _, rest, ok := strings.Cut(output, label); ok {
			line, _, _ := strings.Cut(rest, "\n")
			return versionIn(line[strings.LastIndex(line, " ")+1:]), err
		}
	}
	return "", errors.Join(err, fmt.Errorf("%s names no HIP installation. Set the toolchain's root", t.Cxx.Path))
}

func (f *Finder) checkHIPTarget(t *Toolchain, target string) error {
	output, err := f.askHIP(t, "--offload-arch="+target, "-###", "-c", "-x", "hip", os.DevNull)
	if _, complaint, failed := strings.Cut(output, "error: "); failed {
		complaint, _, _ = strings.Cut(complaint, "\n")
		complaint, _, _ = strings.Cut(complaint, ";")
		return fmt.Errorf("HIP %s says: %s", t.Version, complaint)
	}
	if err == nil && target == "amdgcnspirv" {
		return t.checkSPIRV()
	}
	return err
}

// checkSPIRV tries a compile, because clang accepts the target whether or not the translator is installed.
// The answer is not remembered: installing the translator changes no file of the compiler's.
func (t *Toolchain) checkSPIRV() error {
	args := []string{"--offload-arch=amdgcnspirv", "-nogpuinc", "-c", "-x", "hip", os.DevNull, "-o", os.DevNull}
	if _, err := ask(t.probeEnv(), slices.Concat([]string{t.Cxx.Path}, t.Cxx.HIPFlags, t.CXXFlags, args)...); err != nil {
		return fmt.Errorf("%w. SPIR-V needs the llvm-spirv that belongs to clang %s", err, t.Cxx.Version)
	}
	return nil
}

// amdTargets reads what the kernel's driver publishes.
func amdTargets(topology fs.FS) (targets []string, _ error) {
	files, _ := fs.Glob(topology, "*/properties")
	for _, file := range files {
		data, _ := fs.ReadFile(topology, file)
		_, rest, _ := strings.Cut(string(data), "gfx_target_version ")
		number, _, _ := strings.Cut(rest, "\n")
		if version, _ := strconv.Atoi(number); version != 0 { // CPUs are nodes too
			targets = append(targets, fmt.Sprintf("gfx%d%x%x", version/10000, version/100%100, version%100))
		}
	}
	if len(targets) == 0 {
		return nil, errors.New("this machine has no AMD GPU")
	}
	slices.Sort(targets)
	return slices.Compact(targets), nil
}
