package toolchains

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
	"rockbuild/toolchains/launcher/cmdline"
)

// The kinds of toolchain.
const (
	Host = "host"
	HIP  = "hip"
	CUDA = "cuda"
)

// A Spec is a toolchain as a recipe file defines it.
type Spec struct {
	Kind      string
	Root      string // the ROCm or CUDA installation; empty to search
	CC, CXX   string // a name on PATH or a path; empty for the kind's default
	FC        string // for Fortran; empty for gfortran, if the system has it
	CFlags    []string
	FFlags    []string
	CXXFlags  []string
	LDFlags   []string
	Sysroot   string
	Bits      int
	Sanitizer []string

	// Stage holds the compilers if a node built them, and LibraryPath is what they need to run.
	Stage, LibraryPath string
}

// Flags returns the flags for compiling C and C++, and for linking.
func (s Spec) Flags() (c, cxx, link []string) {
	common := s.commonFlags()
	return slices.Concat(common, s.CFlags), slices.Concat(common, s.CXXFlags), slices.Concat(common, s.LDFlags)
}

// FortranFlags returns those for compiling Fortran.
func (s Spec) FortranFlags() []string { return append(s.commonFlags(), s.FFlags...) }

func (s Spec) commonFlags() (common []string) {
	if s.Bits != 0 {
		common = append(common, fmt.Sprintf("-m%d", s.Bits))
	}
	if len(s.Sanitizer) > 0 {
		common = append(common, "-fsanitize="+strings.Join(s.Sanitizer, ","), "-fno-omit-frame-pointer")
	}
	if s.Sysroot != "" {
		common = append(common, "--sysroot="+s.Sysroot)
	}
	return common
}

// A Toolchain is a Spec with its compilers found and identified.
type Toolchain struct {
	Spec
	C, Cxx Compiler
	// GPU compiles CMake's languages HIP and CUDA: the clang behind hipcc, or nvcc. A host toolchain has none.
	GPU Compiler
	// Version is that of HIP or CUDA, or of the C++ compiler for a host toolchain.
	Version string
	// Fortran is the path of that compiler, or empty. Few nodes use it, so only observation identifies it.
	Fortran string
}

// Digest identifies all compilers by content.
func (t *Toolchain) Digest() digest.Digest {
	sums := []string{t.C.Digest.String(), t.Cxx.Digest.String()}
	if t.Kind == CUDA { // hipcc's digest covers its clang
		sums = append(sums, t.GPU.Digest.String())
	}
	return digest.OfStrings(sums...)
}

// Compilers lists the drivers.
func (t *Toolchain) Compilers() []Compiler {
	if t.GPU.Path == "" || t.GPU.Path == t.Cxx.Path {
		return []Compiler{t.C, t.Cxx}
	}
	return []Compiler{t.C, t.Cxx, t.GPU}
}

// LauncherCompilers describes the drivers as the launcher wants them.
func (t *Toolchain) LauncherCompilers() map[string]cmdline.Compiler {
	compilers := map[string]cmdline.Compiler{}
	for _, compiler := range t.Compilers() {
		compilers[compiler.Path] = compiler.Compiler
	}
	return compilers
}

// Env is what the compilers need in their environment to build for targets.
func (t *Toolchain) Env(targets []string) []string {
	switch {
	case t.Kind == HIP:
		return t.hipEnv(targets)
	case t.Kind == CUDA && t.GPU.Path != "":
		return t.cudaEnv()
	}
	return nil
}

// Find locates and identifies a toolchain's compilers.
func (f *Finder) Find(spec Spec) (*Toolchain, error) {
	return f.toolchains.Do(fmt.Sprintf("%q", fmt.Sprint(spec)), func() (*Toolchain, error) {
		t := &Toolchain{Spec: spec}
		var cxx string
		var err error
		language := "c++"
		if spec.Kind == HIP {
			language = "hip"
			cxx, t.Root, err = f.locateHIP(spec)
		} else {
			cxx, err = f.locate(spec, cmp.Or(spec.CXX, "c++"), spec.CXX != "")
		}
		if err != nil {
			return nil, err
		}
		cc, err := f.locate(spec, cmp.Or(spec.CC, "cc"), spec.CC != "")
		if err != nil {
			return nil, err
		}
		if spec.FC == "" {
			t.Fortran, _ = lookIn("gfortran", SystemPath)
		} else if t.Fortran, err = f.locate(spec, spec.FC, true); err != nil {
			return nil, err
		}
		cFlags, cxxFlags, linkFlags := spec.Flags()
		var group errgroup.Group
		group.Go(func() (err error) {
			t.C, err = f.compiler(driverQuery{cc, "c", slices.Concat(cFlags, linkFlags), t.probeEnv(), ""})
			return err
		})
		group.Go(func() (err error) {
			t.Cxx, err = f.compiler(driverQuery{cxx, language, slices.Concat(cxxFlags, linkFlags), t.probeEnv(), t.Root})
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		switch t.Version = t.Cxx.Version; spec.Kind {
		case HIP:
			err = f.findHIPClang(t)
		case CUDA:
			err = f.findNVCC(t)
		}
		return t, err
	})
}

// locate finds a compiler. One that the definition names comes from the stage, if a node builds the toolchain.
func (f *Finder) locate(spec Spec, name string, named bool) (string, error) {
	if spec.Stage == "" || !named || filepath.IsAbs(name) {
		return f.LookPath(name)
	}
	return lookIn(name, spec.Stage+":"+spec.Stage+"/bin")
}

// CheckGPUTarget reports why the toolchain cannot build for a target.
func (f *Finder) CheckGPUTarget(t *Toolchain, target string) error {
	if t.Kind == CUDA {
		return f.checkCUDATarget(t, target)
	}
	return f.checkHIPTarget(t, target)
}

// NativeGPUTargets lists the targets of this machine's GPUs, for a kind of toolchain.
func (f *Finder) NativeGPUTargets(kind string) ([]string, error) {
	if kind == CUDA {
		return f.nvidiaTargets()
	}
	return amdTargets(os.DirFS("/sys/class/kfd/kfd/topology/nodes"))
}

// askCompiler remembers what a compiler prints for some arguments, whether it succeeds or not, less the jobs that it lists.
func (f *Finder) askCompiler(t *Toolchain, compiler Compiler, args ...string) (string, error) {
	env := append(t.probeEnv(), "HIPCC_VERBOSE=1")
	output, _, err := remember(f, slices.Concat([]string{"ask", compiler.Digest.String(), compiler.Path}, args, env), func() (string, []string, error) {
		output, _ := ask(env, append([]string{compiler.Path}, args...)...)
		lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return strings.IndexAny(line, " #") == 0 })
		return strings.Join(lines, "\n"), []string{compiler.Path}, nil
	})
	return output, err
}

func (t *Toolchain) probeEnv() []string {
	return append(t.Env(nil), "LD_LIBRARY_PATH="+t.LibraryPath)
}
