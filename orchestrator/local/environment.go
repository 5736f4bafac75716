package local

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
	"rockbuild/internal/secret"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/event"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
)

const libraryPathVariable = "LD_LIBRARY_PATH"

// An Environment is variables by name.
type Environment map[string]string

// environmentOf returns the variables that rockbuild and the recipe set. Nothing in it comes from the user's shell.
func environmentOf(b *builder, libraryPath string) Environment {
	env := Environment{
		"PATH": searchPath(b), "HOME": b.Dir.Temp(), "TMPDIR": b.Dir.Temp(), "TZ": "UTC",
		// The other categories of that locale equal the default, and loading them would cost every process two dozen calls.
		"LC_CTYPE": "C.UTF-8",
		// Were it a commit's time, every commit would change every output.
		"SOURCE_DATE_EPOCH": strconv.FormatInt(tree.Epoch.Unix(), 10),
		"PYTHONHASHSEED":    "0", "PYTHONDONTWRITEBYTECODE": "1", "PERL_HASH_SEED": "0",
		// `git describe` must not find a repository above the build directory.
		"GIT_CEILING_DIRECTORIES": string(b.Dir),
		// CMake 4 refuses older projects otherwise. In the environment, nested runs see it too.
		"CMAKE_POLICY_VERSION_MINIMUM": "3.5",
		"PKG_CONFIG_PATH":              strings.Join(action.FoldersOf(b.visible, func(l *action.Layout) []string { return l.PkgConfig }), ":"),
		libraryPathVariable:            libraryPath,
		// A hit of the project's own ccache would hide what the compile reads.
		"CCACHE_DISABLE": "1",
		// LeakSanitizer aborts under ptrace.
		leakVariable: "detect_leaks=0",
	}
	if b.caches.ccache != "" {
		env["CCACHE_DIR"] = b.runner.cachePath(cache.Ccache)
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	for _, variable := range b.Toolchain.Env(b.Node.GPUTargets) {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	maps.Copy(env, b.Node.Env)
	return env
}

const leakVariable = "LSAN_OPTIONS"

// searchPath has the launcher, the dependencies' programs, the tools that the recipe names, and the system's.
func searchPath(b *builder) string {
	dirs := append([]string{b.Dir.State("bin")}, action.FoldersOf(b.visible, func(l *action.Layout) []string { return l.Program })...)
	system := filepath.SplitList(toolchains.SystemPath)
	for _, name := range b.Node.Tools {
		if dir := filepath.Dir(b.Tools[name].Path); !slices.Contains(system, dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(append(dirs, system...), ":")
}

// A stepEnvironment is all that a step gets, in three layers of which each overrides the one before.
type stepEnvironment struct {
	base Environment
	// fromShell may hold credentials, so it is written nowhere.
	fromShell map[string]secret.Value
	own       []string // the step's, as NAME=VALUE
}

func stepEnvironmentOf(base Environment, node *recipes.Node, step event.Step, own []string, withCcache bool) stepEnvironment {
	env := stepEnvironment{base, buildsys.PassedVariables(node), own}
	if _, isRecipes := node.Env[leakVariable]; step == event.Test && !isRecipes {
		env.base = maps.Clone(base)
		delete(env.base, leakVariable)
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		wanted := name == remoteStorageVariable && withCcache || step == event.Test && isTestVariable(name)
		if _, taken := env.base[name]; wanted && !taken {
			env.fromShell[name] = secret.NewValue(value)
		}
	}
	return env
}

// isTestVariable reports whether tests get a variable from the user's shell:
// it chooses or tunes the GPU, a sanitizer or a test runner.
func isTestVariable(name string) bool {
	return slices.ContainsFunc([]string{
		"HIP_", "ROCR_", "HSA_", "AMD_", "GPU_", "CUDA_", "NVIDIA_", "NCCL_", "RCCL_", "OCL_ICD_",
		"ASAN_", "LSAN_", "MSAN_", "TSAN_", "UBSAN_", "GTEST_", "CTEST_PARALLEL_LEVEL",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// revealShared returns what all steps get: the first two layers.
func (e stepEnvironment) revealShared() Environment {
	env := maps.Clone(e.base)
	for name, value := range e.fromShell {
		env[name] = value.Reveal()
	}
	return env
}

// reveal returns the variables for a process.
func (e stepEnvironment) reveal() []string {
	env := e.revealShared()
	for _, variable := range e.own {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env.List()
}

// identifyCommand leaves out the variables that only say how many jobs may run, and where caches are.
func identifyCommand(salt, dir string, args, env []string) digest.Digest {
	parts := slices.Concat([]string{salt, dir, strconv.Itoa(len(args))}, args)
	for _, variable := range slices.Sorted(slices.Values(env)) {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case budget.Variable, remoteStorageVariable, "CCACHE_DIR", "MFLAGS", "MAKE_RESTARTS":
		case "MAKEFLAGS":
			parts = append(parts, slices.DeleteFunc(strings.Fields(value), func(word string) bool {
				return strings.HasPrefix(word, "-j") || strings.HasPrefix(word, "--jobserver")
			})...)
		default:
			parts = append(parts, variable)
		}
	}
	return digest.OfStrings(parts...)
}

// List returns the variables as NAME=VALUE, sorted.
func (e Environment) List() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// LookPath finds a program as a shell in the folder dir would.
func (e Environment) LookPath(name, dir string) (string, error) {
	dirs := filepath.SplitList(e["PATH"])
	if filepath.IsAbs(name) {
		dirs = []string{"/"}
	} else if strings.Contains(name, "/") {
		dirs = []string{dir}
	}
	for _, dir := range dirs {
		if program, err := exec.LookPath(dir + "/" + name); err == nil && filepath.IsAbs(dir) {
			return filepath.Clean(program), nil
		}
	}
	return "", exec.ErrNotFound
}

// joinPaths joins search paths. It drops repeats, and empty entries, which would mean the working directory.
func joinPaths(lists ...string) string {
	var dirs []string
	for dir := range strings.SplitSeq(strings.Join(lists, ":"), ":") {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
