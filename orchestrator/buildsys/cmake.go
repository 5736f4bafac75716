package buildsys

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/recipes"
	"rockbuild/stage"
	"rockbuild/toolchains"
)

type cmake struct{}

func (cmake) Tools(node *recipes.Node) []string { return []string{"cmake", buildTool(node)} }

func buildTool(node *recipes.Node) string {
	if UsesMake(node) {
		return "make"
	}
	return "ninja"
}

func (cmake) Configure(p *Project) (Step, error) {
	if !p.sourceHas("CMakeLists.txt") {
		return Step{}, p.lacks("CMakeLists.txt")
	}
	program := p.Tools["cmake"]
	err := toolchains.Essentials.Require(program, "rockbuild")
	if err == nil && p.Node.Generator == recipes.NinjaMultiConfig {
		err = toolchains.MultiConfig.Require(program, "the generator "+string(p.Node.Generator))
	}
	if err == nil && p.Toolchain.Kind == toolchains.CUDA {
		err = toolchains.CUDAArchitectures.Require(program, "a cuda toolchain")
	}
	if err != nil {
		return Step{}, fmt.Errorf("%s: %s: %w", p.Node.At, p.Node.Name, err)
	}
	settings := cmakeSettings(p)
	settings.Detection = p.Detections.open(p)
	for name, data := range p.Toolchain.CMakeFiles(settings) {
		if err := fsx.Update(p.Dir+"/"+name, data); err != nil {
			return Step{}, err
		}
	}
	defines, err := cmakeDefines(p, settings)
	args := []string{program.Path, "-G" + string(p.Node.Generator)}
	for _, name := range slices.Sorted(maps.Keys(defines)) {
		args = append(args, defineArg(name, defines[name]))
	}
	return Step{
		Commands: []Command{{p.Build, slices.Concat(args, p.Node.ConfigureArgs, []string{p.Source})}},
		Finish: func() (Findings, error) {
			asked, err := os.ReadFile(settings.SystemLog)
			if err != nil {
				return Findings{}, fmt.Errorf("%s: %s sets CMAKE_TOOLCHAIN_FILE or CMAKE_PROJECT_TOP_LEVEL_INCLUDES, "+
					"and so hides its build from rockbuild. Remove that with a patch", p.Node.At, p.Node.Name)
			}
			cached, err := p.Detections.used(settings)
			return Findings{cached, slices.Compact(slices.Sorted(strings.FieldsSeq(string(asked))))}, errors.Join(err, rewriteCompileCommands(p))
		},
	}, err
}

func cmakeDefines(p *Project, settings *toolchains.CMakeSettings) (map[string]string, error) {
	defines := map[string]string{
		"CMAKE_BUILD_TYPE":              p.Node.BuildType,
		"CMAKE_INSTALL_LIBDIR":          "lib",
		"CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
		"CMAKE_SUPPRESS_REGENERATION":   "ON", // rockbuild decides when to configure
		"CMAKE_MAKE_PROGRAM":            p.Tools[buildTool(p.Node)].Path,
	}
	if p.Node.Generator == recipes.NinjaMultiConfig {
		defines["CMAKE_CONFIGURATION_TYPES"] = p.Node.BuildType
	}
	if p.Toolchain.Kind == toolchains.HIP {
		defines["HIP_PLATFORM"] = "amd"
	}
	maps.Copy(defines, p.Node.Defines)
	for name, flags := range p.Toolchain.CMakeFlags(settings) {
		own, defined := defines[name]
		if !defined { // CMake would have taken this variable, had it been given no define
			variable := strings.ReplaceAll(strings.TrimPrefix(name, "CMAKE_"), "_", "")
			if strings.Contains(name, "_LINKER_") {
				variable = "LDFLAGS"
			} else if name == "CMAKE_Fortran_FLAGS" {
				variable = "FFLAGS"
			}
			own = recipeVariables(p.Node)[variable]
		}
		defines[name] = strings.TrimSpace(flags + " " + own)
	}
	reserved := map[string]string{
		"CMAKE_INSTALL_PREFIX": p.Prefix, "CMAKE_TOOLCHAIN_FILE": p.Dir + "/" + toolchains.CMakeToolchainFile, "ROCKBUILD_TOP_LEVEL": "ON",
	}
	if toolchains.Provider.In(settings.CMake) {
		reserved["CMAKE_PROJECT_TOP_LEVEL_INCLUDES"] = p.Dir + "/" + toolchains.CMakeInitFile
	}
	maps.Copy(defines, reserved)
	return defines, p.refuseDefines(slices.Sorted(maps.Keys(reserved))...)
}

// defineArg protects a value from CMake, which strips blanks at its end and one pair of single quotes.
func defineArg(name, value string) string {
	if strings.HasPrefix(value, "'") || strings.TrimRight(value, " \t\r") != value {
		value = "'" + value + "'"
	}
	return "-D" + name + "=" + value
}

func cmakeSettings(p *Project) *toolchains.CMakeSettings {
	settings := &toolchains.CMakeSettings{
		CMake: p.Tools["cmake"], Node: p.Node.Name, Dir: p.Dir, Launcher: p.Launcher, GPUTargets: p.Node.GPUTargets,
		IncludeDirs: p.IncludeDirs(), LibraryDirs: p.LibraryDirs(), Stages: p.Stages(),
		Absent: p.Node.AbsentPackages, RPathReserve: stage.RPathReserve(), SystemLog: p.Build + "/CMakeFiles/system-packages.txt",
		DetectionLog: p.Build + "/CMakeFiles/detections.txt",
	}
	settled := map[string]bool{}
	for _, name := range slices.Concat(p.Node.SystemPackages, p.Node.AbsentPackages, p.Node.Provides) {
		settled[strings.ToLower(name)] = true
	}
	add := func(found toolchains.Package) {
		if name := strings.ToLower(found.Name); !settled[name] {
			settled[name] = true
			settings.Packages = append(settings.Packages, found)
		}
	}
	for _, dep := range p.Deps {
		settings.Prefixes = append(settings.Prefixes, searchPrefixes(dep)...)
		access := toolchains.Indirect
		if dep.Declared {
			access = toolchains.Declared
		}
		for _, name := range dep.Node.Provides {
			add(toolchains.Package{Name: name, Recipe: dep.Node.Name, Access: access, Stage: dep.Stage, ConfigDir: configDir(dep, name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Providers)) {
		add(toolchains.Package{Name: name, Recipe: p.Providers[name], Access: toolchains.Undeclared})
	}
	return settings
}

// searchPrefixes lists where CMake must look in a stage. On Debian it passes over lib64, but it searches a prefix's
// own folder too. As prefixes, such folders keep the dependency's rank, ahead of the toolchain's root and the system.
func searchPrefixes(dep Dependency) []string {
	prefixes := []string{dep.Stage}
	for _, dir := range dep.LibraryDirs {
		if dir == dep.Stage+"/lib" {
			continue
		}
		prefixes = append(prefixes, dir)
		if _, ok := dep.Files.Find(strings.TrimPrefix(dir, dep.Stage+"/") + "/cmake"); ok {
			prefixes = append(prefixes, dir+"/cmake")
		}
	}
	return prefixes
}

// configDir finds the folder of a package's file in a stage. Of several, it takes the one nearest the top.
func configDir(dep Dependency, name string) (dir string) {
	for _, entry := range dep.Files {
		if !strings.HasSuffix(entry.Path, "onfig.cmake") {
			continue
		}
		base, candidate := path.Base(entry.Path), path.Join(dep.Stage, path.Dir(entry.Path))
		if (strings.EqualFold(base, name+"Config.cmake") || strings.EqualFold(base, name+"-config.cmake")) &&
			(dir == "" || strings.Count(candidate, "/") < strings.Count(dir, "/")) {
			dir = candidate
		}
	}
	return dir
}

// Build runs the build tool itself. Its job count is only a ceiling: the budget shares out the cores.
func (cmake) Build(p *Project, targets []string) Step {
	args := []string{p.Tools[buildTool(p.Node)].Path, "-j" + strconv.Itoa(p.Jobs)}
	if len(targets) > 0 {
		args = append(append(args, "--"), targets...)
	}
	return Step{Commands: []Command{{p.Build, args}}}
}

// Install runs the install script, because the install target would first build everything.
func (cmake) Install(p *Project) Step {
	args := []string{p.Tools["cmake"].Path, "-DCMAKE_INSTALL_CONFIG_NAME=" + p.Node.BuildType, "-P", "cmake_install.cmake"}
	step := Step{Commands: []Command{{p.Build, args}}, Env: []string{"DESTDIR=" + p.Destdir}}
	step.Env = append(step.Env, "CMAKE_INSTALL_ALWAYS=1") // comparing times costs a third of its calls
	if !toolchains.OriginRPath.In(p.Tools["cmake"]) {
		step.Finish = func() (Findings, error) { return Findings{}, cutBuildRPaths(p.Destdir + p.Prefix) }
	}
	return step
}

// cutBuildRPaths ends each installed RPATH at the reserve. What follows that served the build tree.
func cutBuildRPaths(dir string) error {
	reserve := []byte(stage.RPathReserve() + ":")
	return filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(file)
		at := bytes.Index(data, reserve)
		if err != nil || at < 0 || !bytes.HasPrefix(data, []byte("\x7fELF")) {
			return err
		}
		data[at+len(reserve)-1] = 0
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return errors.Join(os.Chmod(file, info.Mode()|0o200), os.WriteFile(file, data, 0))
	})
}
