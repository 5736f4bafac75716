package toolchains

import (
	"embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/fsx"
)

//go:embed cmake/*.cmake
var templates embed.FS

// CMakeSettings is what the generated CMake files say about one node.
type CMakeSettings struct {
	CMake      *Program
	Node       string
	Dir        string // the node's folder in the build directory, which holds the generated files
	Launcher   string
	GPUTargets []string
	// The folders of every stage that the node sees, nearest dependency first.
	Prefixes, IncludeDirs, LibraryDirs []string
	// Stages maps each visible recipe to its stage, for package files that name another recipe's files.
	Stages   map[string]string
	Packages []Package
	Absent   []string // find_package names that are never found
	// RPathReserve is an RPATH entry that only holds space; the stage gets the real entries.
	RPathReserve string
	// SystemLog is the file that lists the packages looked for on the system. It exists if the generated files were used.
	SystemLog string
	// Detection is the folder of shared compiler descriptions, or empty. DetectionLog lists the descriptions used.
	Detection, DetectionLog string
}

// A Package is a find_package name that some recipe provides.
type Package struct {
	Name, Recipe string
	Access       Access
	Stage        string // empty for Undeclared
	ConfigDir    string // empty if the stage has no package file, so that a Find module must do
}

// Access says who may find a package.
type Access string

// The kinds of access.
const (
	Declared   Access = "declared"   // the project itself
	Indirect   Access = "indirect"   // only a dependency's package file
	Undeclared Access = "undeclared" // nobody
)

// CMakeTemplates returns the fixed text of the generated files, for keys.
func CMakeTemplates() []string {
	return []string{template("toolchain"), template("detect"), template("init"), template("provider")}
}

func template(name string) string {
	data, _ := templates.ReadFile("cmake/" + name + ".cmake")
	return string(data)
}

// The generated files that CMake's command line names.
const (
	CMakeToolchainFile = "_toolchain.cmake" // probes read it too
	CMakeInitFile      = "_init.cmake"      // runs inside the project's first project() call
	detectFile         = "_detect.cmake"    // the other two include it
)

// GeneratedNames lists the files and folders that CMakeFiles may put at the top of a node's folder.
func GeneratedNames() []string {
	return []string{CMakeToolchainFile, CMakeInitFile, detectFile, hipStandIn}
}

// CMakeFiles returns the files to generate in the node's folder, by name.
func (t *Toolchain) CMakeFiles(s *CMakeSettings) map[string][]byte {
	files := map[string][]byte{CMakeToolchainFile: t.toolchainFile(s), CMakeInitFile: t.initFile(s), detectFile: t.detectFile(s)}
	if real := t.misplacedHIPPackage(); real != "" {
		var f cmakeFile
		// The packages that it needs are beside it, and its -isystem /usr/include would break #include_next.
		f.set("CMAKE_LIBRARY_ARCHITECTURE", filepath.Base(strings.TrimSuffix(real, hipPackage)))
		f.WriteString("list(APPEND CMAKE_HIP_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)\n")
		files[hipStandIn+"/lib/"+hipPackage] = f.finish("include(" + quote(real) + ")\n")
	}
	return files
}

const (
	hipPackage = "cmake/hip-lang/hip-lang-config.cmake"
	hipStandIn = "_rocm"
)

// misplacedHIPPackage returns the package file of the language HIP, if it is Debian's, which CMake cannot use as it is.
func (t *Toolchain) misplacedHIPPackage() string {
	if t.Kind != HIP || fsx.Exists(t.Root+"/lib/"+hipPackage) {
		return ""
	}
	matches, _ := filepath.Glob(t.Root + "/lib/*-linux-gnu/" + hipPackage)
	return append(matches, "")[0]
}

func (t *Toolchain) toolchainFile(s *CMakeSettings) []byte {
	var f cmakeFile
	f.setFeatures(s.CMake)
	f.set("CMAKE_C_COMPILER", t.C.Path)
	f.set("CMAKE_CXX_COMPILER", t.Cxx.Path)
	if t.FC != "" {
		f.set("CMAKE_Fortran_COMPILER", t.Fortran)
	}
	f.set("ROCKBUILD_LAUNCHER", s.Launcher)
	f.set("ROCKBUILD_LIBRARY_DIRS", s.LibraryDirs...)
	if t.Sysroot != "" {
		f.set("CMAKE_SYSROOT", t.Sysroot)
	}
	if t.GPU.Path != "" {
		f.set("CMAKE_"+strings.ToUpper(t.Kind)+"_COMPILER", t.GPU.Path)
	}
	targets, variables := s.GPUTargets, []string{"GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"}
	if t.Kind == CUDA {
		f.set("CMAKE_CUDA_HOST_COMPILER", t.Cxx.Path)
		targets, variables = []string{strings.ReplaceAll(strings.Join(targets, ";"), "sm_", "")}, []string{"CMAKE_CUDA_ARCHITECTURES"}
	} else if t.misplacedHIPPackage() != "" {
		f.set("ROCKBUILD_HIP_STAND_IN", s.Dir+"/"+hipStandIn)
		f.set("CMAKE_HIP_COMPILER_ROCM_ROOT", s.Dir+"/"+hipStandIn)
	}
	if len(s.GPUTargets) > 0 {
		for _, name := range variables {
			f.force(name, targets...)
		}
	}
	return f.finish(template("toolchain"))
}

func (t *Toolchain) detectFile(s *CMakeSettings) []byte {
	var f cmakeFile
	f.set("ROCKBUILD_BUILD_DIR", filepath.Dir(s.Dir))
	f.set("ROCKBUILD_DETECTION", s.Detection)
	f.set("ROCKBUILD_DETECTION_LOG", s.DetectionLog)
	f.set("ROCKBUILD_DEPENDENCY_FLAGS", searchFlags(s.LibraryDirs))
	f.set("ROCKBUILD_TOOLCHAIN_STAGE", t.Stage)
	return f.finish(template("detect"))
}

func (t *Toolchain) initFile(s *CMakeSettings) []byte {
	var f cmakeFile
	prefixes := s.Prefixes
	if t.Kind != Host && t.Root != "/usr" {
		prefixes = append(slices.Clip(prefixes), t.Root)
	}
	f.setFeatures(s.CMake)
	f.set("ROCKBUILD_NODE", s.Node)
	f.set("ROCKBUILD_NODE_DIR", s.Dir)
	f.set("ROCKBUILD_PREFIXES", prefixes...)
	f.set("ROCKBUILD_INCLUDE_DIRS", s.IncludeDirs...)
	f.set("ROCKBUILD_RPATH_RESERVE", s.RPathReserve)
	f.set("ROCKBUILD_SYSTEM_LOG", s.SystemLog)
	for _, recipe := range slices.Sorted(maps.Keys(s.Stages)) {
		f.set("ROCKBUILD_STAGE_"+recipe, s.Stages[recipe])
	}
	var visible []string
	for _, p := range s.Packages {
		prefix := "ROCKBUILD_PACKAGE_" + strings.ToLower(p.Name)
		f.set(prefix+"_recipe", p.Recipe)
		if p.Access != Undeclared { // one line must do for those: there may be thousands
			f.set(prefix+"_access", string(p.Access))
			f.set(prefix+"_stage", p.Stage)
			f.set(prefix+"_config", p.ConfigDir)
			visible = append(visible, p.Name)
		}
	}
	for _, name := range s.Absent {
		f.set("ROCKBUILD_PACKAGE_"+strings.ToLower(name)+"_access", "absent")
		for _, spelling := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
			f.set("CMAKE_DISABLE_FIND_PACKAGE_"+spelling, "TRUE")
		}
	}
	f.set("ROCKBUILD_ABSENT", s.Absent...)
	f.set("ROCKBUILD_PACKAGES", visible...)
	builtIn := "find_package"
	if !Provider.In(s.CMake) {
		builtIn = "__find_package"
	}
	return f.finish(template("init"), strings.ReplaceAll(template("provider"), "@FIND@", builtIn))
}

// CMakeFlags returns the toolchain's flags as CMake variables. They add to what the recipe defines.
func (t *Toolchain) CMakeFlags(s *CMakeSettings) map[string]string {
	c, cxx, link := t.Flags()
	flags := map[string]string{"CMAKE_C_FLAGS": shellquote.Join(c...), "CMAKE_CXX_FLAGS": shellquote.Join(cxx...)}
	flags["CMAKE_Fortran_FLAGS"] = shellquote.Join(t.FortranFlags()...)
	switch t.Kind {
	case HIP:
		flags["CMAKE_HIP_FLAGS"] = shellquote.Join(slices.Concat(t.GPU.HIPFlags, cxx)...)
	case CUDA:
		flags["CMAKE_CUDA_FLAGS"] = shellquote.Join(forHostCompiler(cxx)...)
	}
	for _, kind := range []string{"EXE", "SHARED", "MODULE"} {
		flags["CMAKE_"+kind+"_LINKER_FLAGS"] = strings.TrimSpace(shellquote.Join(link...) + " " + searchFlags(s.LibraryDirs))
	}
	maps.DeleteFunc(flags, func(_, value string) bool { return value == "" })
	return flags
}

func searchFlags(libraryDirs []string) string {
	flags := make([]string, len(libraryDirs))
	for i, dir := range libraryDirs {
		flags[i] = "-L" + shellquote.Join(dir) // CMake would strip quotes around the whole from its cache
	}
	return strings.Join(flags, " ")
}

type cmakeFile struct{ strings.Builder }

func (f *cmakeFile) set(name string, list ...string) {
	fmt.Fprintf(f, "set(%s %s)\n", quote(name), quote(list...))
}

// force sets a cache entry, which a project's own default does not replace.
func (f *cmakeFile) force(name string, list ...string) {
	fmt.Fprintf(f, "set(%s %s CACHE STRING \"From rockbuild\" FORCE)\n", name, quote(list...))
}

func (f *cmakeFile) finish(bodies ...string) []byte {
	return []byte("# Generated by rockbuild.\n" + f.String() + "\n" + strings.Join(bodies, "\n"))
}

// quote makes one CMake argument of a list, in which nothing is expanded.
func quote(list ...string) string {
	return "[==[" + strings.Join(list, ";") + "]==]"
}
