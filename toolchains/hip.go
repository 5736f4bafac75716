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
	"rockbuild/toolchains/launcher"
)

const (
	defaultROCm = "/opt/rocm"
	// anyTarget is known to every HIP release. Naming a target keeps hipcc from looking at the machine's GPUs.
	anyTarget = "gfx906"
)

// hipCompiler names the C++ compiler of a HIP toolchain.
func (f *Finder) hipCompiler(spec Spec) string {
	switch _, err := f.LookPath("hipcc"); {
	case spec.CXX != "":
		return spec.CXX
	case spec.Root != "":
		return filepath.Join(spec.Root, "bin/hipcc")
	case spec.Stage == "" && err != nil && fsx.Exists(defaultROCm+"/bin/hipcc"):
		return defaultROCm + "/bin/hipcc"
	}
	return "hipcc"
}

func hipRoot(spec Spec, compiler string) string {
	if spec.Root != "" {
		return filepath.Join(spec.Stage, spec.Root)
	}
	real, _ := filepath.EvalSymlinks(compiler)
	return filepath.Dir(filepath.Dir(cmp.Or(real, compiler)))
}

func (t *Toolchain) hipEnv(targets []string) []string {
	env := []string{"HIP_PLATFORM=amd", "HCC_AMDGPU_TARGET=" + cmp.Or(strings.Join(targets, ","), anyTarget)}
	if t.Root != "/usr" { // Debian's hipcc finds its device libraries only without it
		env = append(env, "ROCM_PATH="+t.Root)
	}
	return env
}

// hipFiles lists what a HIP compiler reads beyond the files of one job: the
// scripts behind hipcc, the bitcode of every target, and HIP's headers.
func hipFiles(compiler string, jobFiles []string) (files []string) {
	root := hipRoot(Spec{}, compiler)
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
	return f.askCompiler(t, t.Cxx, slices.Concat(t.CXXFlags, args)...)
}

// findHIPClang completes a toolchain with its version and the clang behind hipcc, because CMake's language HIP refuses hipcc.
func (f *Finder) findHIPClang(t *Toolchain) (err error) {
	if t.Version, err = f.hipVersion(t); err != nil || t.Cxx.Family != launcher.HIPCC {
		t.GPU = t.Cxx
		return err
	}
	path, lookErr := lookIn("clang++", filepath.Dir(t.Cxx.Backend))
	if lookErr != nil {
		return nil //nolint:nilerr // hipcc itself still works
	}
	t.GPU = t.Cxx
	t.GPU.Path, t.GPU.Family = path, launcher.Clang
	output, err := f.askHIP(t, "-###", "-c", "-x", "hip", os.DevNull)
	_, command, _ := strings.Cut(output, "hipcc-cmd: ")
	command, _, _ = strings.Cut(command, "\n")
	words, _ := shellquote.Split(command)
	t.GPU.Flags = slices.DeleteFunc(words, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return !slices.Contains([]string{"--rocm-path", "--hip-path", "--hip-version", "--hip-device-lib-path"}, name)
	})
	return err
}

func (f *Finder) hipVersion(t *Toolchain) (string, error) {
	output, err := f.askHIP(t, "--version", "-v")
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
	return err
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
