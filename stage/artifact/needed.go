package artifact

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/stage"
)

// Suppliers are the places that a package's binaries could load libraries from.
type Suppliers struct {
	Runtime   []*stage.Stage // its own stage and those that its dist holds
	BuildOnly []*stage.Stage // the others that it saw when it was built
	Sysroot   string
	// Toolchains are the installations of its compilers and GPU runtime.
	Toolchains []string
}

// CheckNeeded reports each library that one of the package's binaries would not find once installed.
func (p *Package) CheckNeeded(binaries Binaries, s Suppliers) error {
	shipped, buildOnly, host := librariesOf(s.Runtime), librariesOf(s.BuildOnly), s.hostFolders()
	var faults []error
	settled := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(binaries)) {
		binary := binaries[name]
		for _, library := range binary.needed {
			if shipped[library] != "" || settled[library] {
				continue
			}
			fault := ""
			// The host's library of that name is not the one that the binary was linked against.
			if owner := buildOnly[library]; owner != "" {
				fault = fmt.Sprintf("which comes from %s, and that is not in its dist. Put %[1]s in runtime_deps, or link it statically", owner)
			} else if !binary.findsOnHost(library, host) && !s.isDriver(library) {
				fault = "which neither its dist, the system nor the toolchain supplies. Install it with the recipe, or put the recipe that does in runtime_deps"
			}
			if settled[library] = fault != ""; fault != "" {
				faults = append(faults, fmt.Errorf("%s: %s of %s needs %s, %s", p.At, name, p.Name, library, fault))
			}
		}
	}
	return errors.Join(faults...)
}

// librariesOf maps the name of each shared library to a stage that has it.
func librariesOf(stages []*stage.Stage) map[string]string {
	owners := map[string]string{}
	for _, s := range slices.Backward(stages) {
		for name := range stage.SharedLibraries(s.Files) {
			owners[name] = s.Name
		}
	}
	return owners
}

// hostFolders lists those that the loader searches, and the toolchains' own.
func (s Suppliers) hostFolders() (dirs []string) {
	for _, root := range append([]string{s.Sysroot, s.Sysroot + "/usr"}, s.Toolchains...) {
		for _, pattern := range []string{"/lib", "/lib32", "/lib64", "/lib/*-linux-gnu*", "/llvm/lib", "/lib/llvm/lib", "/targets/*/lib", "/lib/clang/*/lib/*"} {
			found, _ := filepath.Glob(root + pattern)
			dirs = append(dirs, found...)
		}
	}
	configs, _ := filepath.Glob(s.Sysroot + "/etc/ld.so.conf.d/*.conf")
	for _, config := range append(configs, s.Sysroot+"/etc/ld.so.conf") {
		text, _ := os.ReadFile(config)
		for line := range strings.Lines(string(text)) {
			if dir := strings.TrimSpace(line); filepath.IsAbs(dir) {
				dirs = append(dirs, s.Sysroot+dir)
			}
		}
	}
	return dirs
}

// isDriver recognises a library that comes with the GPU's driver, by the toolchain's stub of it.
func (s Suppliers) isDriver(library string) bool {
	stem, _, _ := strings.Cut(library, ".so")
	return slices.ContainsFunc(s.hostFolders(), func(dir string) bool {
		_, err := os.Stat(dir + "/stubs/" + stem + ".so")
		return err == nil
	})
}

func (b *Binary) findsOnHost(library string, dirs []string) bool {
	if strings.Contains(library, "/") {
		return false // the loader would look only at that path of the build machine
	}
	return slices.ContainsFunc(slices.Concat(b.runPath, dirs), func(dir string) bool {
		if !filepath.IsAbs(dir) {
			return false
		}
		found, _ := readBinary(dir + "/" + library)
		return found != nil && found.class == b.class && found.machine == b.machine
	})
}
