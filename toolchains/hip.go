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

	"rockbuild/internal/fsx"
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

// askHIP remembers what the HIP compiler prints for some arguments, whether it succeeds or not.
func (f *Finder) askHIP(t *Toolchain, args ...string) (string, error) {
	question := slices.Concat([]string{"hip", t.Cxx.Digest.String(), t.Cxx.Path}, args)
	output, _, err := remember(f, question, func() (string, []string, error) {
		output, _ := ask(t.probeEnv(), slices.Concat([]string{t.Cxx.Path}, t.CXXFlags, args)...)
		lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return strings.HasPrefix(line, " ") })
		return strings.Join(lines, "\n"), []string{t.Cxx.Path}, nil
	})
	return output, err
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

// CheckGPUTarget reports why the toolchain cannot build for a target.
func (f *Finder) CheckGPUTarget(t *Toolchain, target string) error {
	output, err := f.askHIP(t, "--offload-arch="+target, "-###", "-c", "-x", "hip", os.DevNull)
	if _, complaint, failed := strings.Cut(output, "error: "); failed {
		complaint, _, _ = strings.Cut(complaint, "\n")
		complaint, _, _ = strings.Cut(complaint, ";")
		return fmt.Errorf("HIP %s says: %s", t.Version, complaint)
	}
	return err
}

// NativeGPUTargets lists the targets of this machine's GPUs, from what the kernel's driver publishes.
func (f *Finder) NativeGPUTargets(string) ([]string, error) {
	return amdTargets(os.DirFS("/sys/class/kfd/kfd/topology/nodes"))
}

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
