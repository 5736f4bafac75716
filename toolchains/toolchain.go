package toolchains

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"rockbuild/internal/digest"
	"rockbuild/toolchains/launcher"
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
	CFlags    []string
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
	var common []string
	if s.Bits != 0 {
		common = append(common, fmt.Sprintf("-m%d", s.Bits))
	}
	if len(s.Sanitizer) > 0 {
		common = append(common, "-fsanitize="+strings.Join(s.Sanitizer, ","), "-fno-omit-frame-pointer")
	}
	if s.Sysroot != "" {
		common = append(common, "--sysroot="+s.Sysroot)
	}
	return slices.Concat(common, s.CFlags), slices.Concat(common, s.CXXFlags), slices.Concat(common, s.LDFlags)
}

// A Toolchain is a Spec with its compilers found and identified.
type Toolchain struct {
	Spec
	C, Cxx Compiler
	// Version is that of HIP or CUDA, or of the C++ compiler for a host toolchain.
	Version string
	// Memo has the digests of the host's files.
	Memo *digest.Memo
}

// Digest identifies all compilers by content.
func (t *Toolchain) Digest() digest.Digest {
	return digest.OfStrings(t.C.Digest.String(), t.Cxx.Digest.String())
}

// Compilers lists the drivers.
func (t *Toolchain) Compilers() []Compiler { return []Compiler{t.C, t.Cxx} }

// LauncherCompilers describes the drivers as the launcher wants them.
func (t *Toolchain) LauncherCompilers() map[string]launcher.Compiler {
	compilers := map[string]launcher.Compiler{}
	for _, compiler := range t.Compilers() {
		compilers[compiler.Path] = compiler.Compiler
	}
	return compilers
}

// Env is what the compilers need in their environment to build for targets.
func (t *Toolchain) Env(targets []string) []string {
	if t.Kind == HIP {
		return t.hipEnv(targets)
	}
	return nil
}

// Find locates and identifies a toolchain's compilers.
func (f *Finder) Find(spec Spec) (*Toolchain, error) {
	return f.toolchains.Do(fmt.Sprintf("%q", fmt.Sprint(spec)), func() (*Toolchain, error) {
		t := &Toolchain{Spec: spec, Memo: f.Memo}
		cxxName, language := cmp.Or(spec.CXX, "c++"), "c++"
		if spec.Kind == HIP {
			cxxName, language = f.hipCompiler(spec), "hip"
		}
		cxx, err := f.locate(spec, cxxName, spec.CXX != "" || spec.Kind == HIP)
		if err != nil {
			return nil, err
		}
		cc, err := f.locate(spec, cmp.Or(spec.CC, "cc"), spec.CC != "")
		if err != nil {
			return nil, err
		}
		if spec.Kind == HIP {
			t.Root = hipRoot(spec, cxx)
		}
		cFlags, cxxFlags, linkFlags := spec.Flags()
		var group errgroup.Group
		group.Go(func() (err error) {
			t.C, err = f.compiler(cc, "c", slices.Concat(cFlags, linkFlags), t.probeEnv())
			return err
		})
		group.Go(func() (err error) {
			t.Cxx, err = f.compiler(cxx, language, slices.Concat(cxxFlags, linkFlags), t.probeEnv())
			return err
		})
		if err := group.Wait(); err != nil {
			return nil, err
		}
		if t.Version = t.Cxx.Version; spec.Kind == HIP {
			t.Version, err = f.hipVersion(t)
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

func (t *Toolchain) probeEnv() []string {
	return append(t.Env(nil), "LD_LIBRARY_PATH="+t.LibraryPath)
}
