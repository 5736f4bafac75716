package toolchains

// Finding a ROCm installation, and the compiler in it.

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"rockbuild/internal/fsx"
)

const (
	defaultROCm = "/opt/rocm"
	systemRoot  = "/usr"
)

// locateHIP finds the C++ compiler of a HIP toolchain, and the root of the ROCm that it belongs to.
func (f *Finder) locateHIP(spec Spec) (compiler, root string, err error) {
	if spec.Root != "" {
		if root, err = f.behindROCmSDK(filepath.Join(spec.Stage, spec.Root)); err != nil {
			return "", "", err
		}
	}
	switch {
	case spec.CXX != "":
		if compiler = programIn(root, spec.CXX); compiler == "" {
			compiler, err = f.locate(spec, spec.CXX, true)
		}
	case root != "":
		compiler, err = compilerIn(root)
	case spec.Stage != "":
		if compiler, err = f.locate(spec, "hipcc", true); err != nil {
			compiler, err = compilerIn(spec.Stage)
		}
	default:
		return f.searchHIP()
	}
	if err != nil || root != "" {
		return compiler, root, err
	}
	return f.withRoot(compiler)
}

// searchHIP looks on PATH, and then in the usual place.
func (f *Finder) searchHIP() (compiler, root string, err error) {
	for _, dir := range filepath.SplitList(f.Path + ":" + SystemPath) {
		if hipcc, err := lookIn("hipcc", dir); err == nil {
			return f.withRoot(hipcc)
		}
		for _, name := range []string{"amdclang++", "clang++"} {
			clang, err := lookIn(name, dir)
			if err != nil {
				continue
			}
			if _, root, err = f.withRoot(clang); err != nil {
				return "", "", err
			}
			// Any machine has a clang++. Only one inside a ROCm installation was put on PATH for HIP.
			if name == "amdclang++" || root != systemRoot && holdsHIP(root) {
				preferred, _ := compilerIn(root)
				return cmp.Or(preferred, clang), root, nil
			}
		}
	}
	if compiler, err = compilerIn(defaultROCm); err != nil {
		return "", "", &MissingError{"hipcc"}
	}
	return f.withRoot(compiler)
}

// compilerIn picks a root's compiler. hipcc comes first, because older ROCm libraries accept no other.
func compilerIn(root string) (string, error) {
	for _, name := range []string{"hipcc", "amdclang++", "clang++"} {
		if path := programIn(root, name); path != "" {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no program %s/bin/hipcc, nor an amdclang++ or clang++ in that root. Set the toolchain's root or cxx", root)
}

// programIn returns the path of a root's program, or nothing.
func programIn(root, name string) string {
	if root == "" || strings.Contains(name, "/") {
		return ""
	}
	for _, dir := range []string{"bin", "lib/llvm/bin", "llvm/bin"} {
		if path, err := lookIn(filepath.Join(root, dir, name), "/"); err == nil {
			return path
		}
	}
	return ""
}

// withRoot returns a compiler with its root. A Python wrapper gives way to the program of the same name behind it.
func (f *Finder) withRoot(compiler string) (_, root string, err error) {
	real, err := filepath.EvalSymlinks(compiler)
	if err != nil {
		return "", "", err
	}
	prefix := filepath.Dir(filepath.Dir(real))
	if root, err = f.behindROCmSDK(prefix); err != nil {
		return "", "", err
	}
	name := filepath.Base(compiler)
	switch {
	case root != prefix && name == "hipcc":
		compiler, err = compilerIn(root)
		return compiler, root, err
	case root != prefix:
		return cmp.Or(programIn(root, name), compiler), root, nil
	case name == "hipcc":
		return compiler, prefix, nil
	}
	return compiler, cmp.Or(rootAbove(append(linkChain(compiler), real)), prefix), nil
}

// rootAbove finds the ROCm that holds one of a clang's names, in bin, llvm/bin or lib/llvm/bin.
// The system's own comes last, since other installations put links in /usr/bin.
func rootAbove(names []string) (found string) {
	for _, name := range names {
		for _, up := range []string{"../..", "../../..", "../../../.."} {
			root, _ := filepath.EvalSymlinks(filepath.Join(name, up))
			if root == "" || !holdsHIP(root) {
				continue
			}
			if found = root; root != systemRoot {
				return root
			}
		}
	}
	return found
}

func holdsHIP(root string) bool { return fsx.Exists(root + "/include/hip/hip_runtime.h") }

// linkChain lists path and each name that its symbolic links lead through.
func linkChain(path string) (names []string) {
	const mostLinks = 40
	for range mostLinks {
		names = append(names, path)
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return names
}

// behindROCmSDK returns the real root if prefix is a Python environment with TheRock's packages, and otherwise prefix.
// The programs in its bin are wrappers, which are slow and say nothing of the compiler's content.
func (f *Finder) behindROCmSDK(prefix string) (string, error) {
	sdk := filepath.Join(prefix, "bin/rocm-sdk")
	if !fsx.Exists(sdk) {
		return prefix, nil
	}
	question := []string{"rocm-sdk", sdk, os.Getenv("HOME"), os.Getenv("PYTHONPATH"), os.Getenv("PYTHONUSERBASE")}
	root, _, err := remember(f, question, func() (string, []string, error) {
		var complaint strings.Builder
		command := exec.Command(sdk, "path", "--root") // in the user's environment, where Python finds its packages
		command.Stderr = &complaint
		output, err := command.Output()
		if err != nil {
			return "", nil, fmt.Errorf("`%s path --root` failed (%w): %s. Install the package rocm[devel] with pip", sdk, err, lastLine(complaint.String()))
		}
		root := lastLine(string(output))
		compiler, err := compilerIn(root)
		return root, []string{sdk, compiler}, err
	})
	return root, err
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
