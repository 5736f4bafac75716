package toolchains

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/toolchains/launcher/cmdline"
)

const defaultCUDA = "/usr/local/cuda"

// findNVCC completes a toolchain whose host compilers are known.
func (f *Finder) findNVCC(t *Toolchain) error {
	name := filepath.Join(t.Root, "bin/nvcc")
	if t.Root == "" {
		name = "nvcc"
		if _, err := f.LookPath(name); t.Stage == "" && err != nil && fsx.Exists(defaultCUDA+"/bin/nvcc") {
			name = defaultCUDA + "/bin/nvcc"
		}
	}
	path, err := f.locate(t.Spec, name, true)
	if err != nil {
		return err
	}
	if real, _ := filepath.EvalSymlinks(path); filepath.Base(real) == "nvcc" {
		path = real // it looks for the rest of CUDA beside itself
	}
	t.Root = filepath.Dir(filepath.Dir(path))
	nvcc, sum, err := remember(f, []string{"nvcc", path, t.Cxx.Path, t.Cxx.Digest.String()}, func() (Compiler, []string, error) {
		return interrogateNVCC(path, t.Cxx, []string{"LD_LIBRARY_PATH=" + t.LibraryPath})
	})
	nvcc.Digest = sum
	t.GPU, t.Version = nvcc, nvcc.Version
	return err
}

func interrogateNVCC(path string, host Compiler, env []string) (Compiler, []string, error) {
	banner, versionErr := ask(env, path, "--version")
	jobs, err := ask(env, path, "--dryrun", "-ccbin", host.Path, "-x", "cu", os.DevNull, "-o", os.DevNull)
	if err = cmp.Or(versionErr, err); err != nil {
		return Compiler{}, nil, err
	}
	_, release, _ := strings.Cut(banner, ", V")
	nvcc := Compiler{Path: path, Version: versionIn(release)}
	nvcc.Family, nvcc.NoMacroMap = cmdline.NVCC, host.NoMacroMap
	settings := map[string]string{}
	for line := range strings.Lines(jobs) {
		name, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "#$ ")), "=")
		settings[name] = value
	}
	files := []string{path}
	for _, name := range []string{"nvcc", "cicc", "cudafe++", "ptxas", "fatbinary", "nvlink"} {
		if program, err := lookIn(name, settings["_HERE_"]+":"+settings["CICC_PATH"]+":"+settings["PATH"]); err == nil {
			files = append(files, program)
		}
	}
	nvcc.Loads = baseNames(sharedLibraries(env, files...))
	for dir, pattern := range map[string]string{"_HERE_": "nvcc.profile", "_THERE_": "crt/*.stub", "NVVMIR_LIBRARY_DIR": "*.bc"} {
		matches, _ := filepath.Glob(filepath.Join(settings[dir], pattern))
		files = append(files, matches...)
	}
	return nvcc, files, nil
}

func (t *Toolchain) cudaEnv() []string {
	return []string{"CUDA_PATH=" + t.Root, "CUDACXX=" + t.GPU.Path, "CUDAHOSTCXX=" + t.Cxx.Path, "NVCC_CCBIN=" + t.Cxx.Path}
}

// forHostCompiler wraps flags so that nvcc passes them on.
func forHostCompiler(flags []string) []string {
	wrapped := make([]string, len(flags))
	for i, flag := range flags {
		wrapped[i] = "-Xcompiler=" + strings.ReplaceAll(flag, ",", `\,`)
	}
	return wrapped
}

func (f *Finder) checkCUDATarget(t *Toolchain, target string) error {
	output, err := f.askCompiler(t, t.GPU, "--dryrun", "-arch="+target, "-c", "-x", "cu", os.DevNull)
	if _, complaint, failed := strings.Cut(output, "nvcc fatal"); failed {
		complaint, _, _ = strings.Cut(complaint, "\n")
		return fmt.Errorf("CUDA %s says: %s", t.Version, strings.TrimLeft(complaint, " :"))
	}
	return err
}

func (f *Finder) nvidiaTargets() (targets []string, _ error) {
	none := errors.New("this machine has no NVIDIA GPU that nvidia-smi can see")
	program, err := f.LookPath("nvidia-smi")
	if err != nil {
		return nil, none
	}
	// In containers, the driver's libraries are often found only by this variable.
	output, err := ask([]string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}, program, "--query-gpu=compute_cap", "--format=csv,noheader")
	for capability := range strings.FieldsSeq(output) {
		if versionIn(capability) == capability {
			targets = append(targets, "sm_"+strings.ReplaceAll(capability, ".", ""))
		}
	}
	if err != nil || len(targets) == 0 {
		return nil, none
	}
	slices.Sort(targets)
	return slices.Compact(targets), nil
}
