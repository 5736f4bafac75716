package orchestrator

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/secret"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/proc"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
	"rockbuild/toolchains"
	"rockbuild/toolchains/launcher"
)

// sourceDateEpoch is the start of 1980, the earliest time that a zip file can
// hold. Were it a commit's time, every commit would change every output.
const sourceDateEpoch = "315532800"

// environment returns the variables that rockbuild and the recipe set. Nothing in it comes from the user's shell.
func (b *builder) environment() Environment {
	t := b.task
	env := Environment{
		"PATH": b.path(), "HOME": t.dir.temp(), "TMPDIR": t.dir.temp(),
		"LC_ALL": "C.UTF-8", "TZ": "UTC", "SOURCE_DATE_EPOCH": sourceDateEpoch,
		"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1", "PERL_HASH_SEED": "0",
		// `git describe` must not find a repository above the build directory.
		"GIT_CEILING_DIRECTORIES": string(t.dir),
		// CMake 4 refuses older projects otherwise. In the environment, nested runs see it too.
		"CMAKE_POLICY_VERSION_MINIMUM": "3.5",
		"PKG_CONFIG_PATH":              strings.Join(foldersOf(b.visible, func(l *stageLayout) []string { return l.pkgConfig }), ":"),
		"LD_LIBRARY_PATH":              libraryPath(b.visible, b.toolLibraries()),
	}
	if b.ccache != "" {
		env["CCACHE_DIR"] = b.run.machine.Cache.Path(cache.Ccache)
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	for _, variable := range t.toolchain.Env(t.node.GPUTargets) {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	maps.Copy(env, t.node.Env)
	return env
}

// A stepEnvironment is all that a step gets, in three layers of which each overrides the one before.
type stepEnvironment struct {
	base Environment
	// fromShell may hold credentials, so it is written nowhere.
	fromShell map[string]secret.Value
	own       []string // the step's, as NAME=VALUE
}

func (b *builder) environmentOf(step Step, own []string) stepEnvironment {
	env := stepEnvironment{b.environment(), buildsys.PassedVariables(b.task.node), own}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		wanted := name == "CCACHE_REMOTE_STORAGE" && b.ccache != "" || step == Test && isTestVariable(name)
		if _, taken := env.base[name]; wanted && !taken {
			env.fromShell[name] = secret.NewValue(value)
		}
	}
	return env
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
func (e stepEnvironment) reveal() []string { return append(e.revealShared().List(), e.own...) }

// path has the launcher, the dependencies' programs, the tools that the recipe names, and the system's.
func (b *builder) path() string {
	dirs := append([]string{b.task.dir.state("bin")}, foldersOf(b.visible, func(l *stageLayout) []string { return l.program })...)
	system := filepath.SplitList(toolchains.SystemPath)
	for _, name := range b.task.node.Tools {
		if dir := filepath.Dir(b.task.tools[name].Path); !slices.Contains(system, dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(append(dirs, system...), ":")
}

// toolLibraries names the shared libraries that the host's build tools load.
func (b *builder) toolLibraries() (names []string) {
	for _, tool := range b.task.tools {
		names = append(names, tool.Loads...)
	}
	for _, compiler := range b.task.toolchain.Compilers() {
		if !fsx.Within(compiler.Path, string(b.run.dir)) {
			names = append(names, compiler.Loads...)
		}
	}
	return names
}

// installLauncher fills the folder that starts the steps' PATH.
func (b *builder) installLauncher() error {
	t, bin := b.task, b.task.dir.state("bin")
	config := launcher.Config{
		Node: t.node.Name, ID: t.node.ID, BuildDir: string(b.run.dir), Aliases: map[string]string{},
		Compilers: t.toolchain.LauncherCompilers(), Toolchain: t.toolchain.Digest(), Journal: t.dir.state("journal"),
		Ccache: b.ccache, Unsplit: b.run.options.Unsplit, DropRPaths: t.node.System != recipes.CMake,
		CacheDir: b.project.CacheDir, CompileMemory: t.node.Resources.CompileMemory, Programs: map[string]digest.Stamp{},
	}
	for _, compiler := range t.toolchain.Compilers() {
		for _, path := range append([]string{compiler.Path}, compiler.Programs...) {
			config.Programs[path] = launcher.StampOf(path)
		}
	}
	for _, other := range append([]*task{t}, b.visible...) {
		if other.node.ID != other.node.Name {
			config.Aliases[other.node.ID] = other.node.Name
		}
	}
	err := errors.Join(fsx.Symlink(b.run.options.Binary, b.project.Launcher), fsx.WriteJSON(bin+"/"+launcher.ConfigName, config))
	if b.pkgConfig == "" {
		return errors.Join(err, os.RemoveAll(bin+"/pkg-config"))
	}
	// Whatever the build system, this notes which packages it asks the host for.
	script := fmt.Sprintf("#!/bin/sh\nprintf '%%s\\n' \"$@\" >>%s\nexec %s \"$@\"\n",
		shellquote.Join(t.dir.state("pkg-config.log")), shellquote.Join(b.pkgConfig))
	return errors.Join(err, fsx.Update(bin+"/pkg-config", []byte(script)), os.Chmod(bin+"/pkg-config", 0o755))
}

// confinement returns what a step may touch, or nil if that is not limited.
func (b *builder) confinement(step Step) *proc.Confinement {
	if step == Test || b.task.node.Unconfined || !proc.Enforced().Writes {
		return nil
	}
	c := &proc.Confinement{Writable: []string{string(b.task.dir), b.project.CacheDir}}
	if b.ccache != "" {
		c.Writable = append(c.Writable, b.run.machine.Cache.Path(cache.Ccache))
		allowRemoteStorage(c, os.Getenv("CCACHE_REMOTE_STORAGE"))
	}
	if port, err := strconv.ParseUint(os.Getenv("SCCACHE_SERVER_PORT"), 10, 16); err == nil {
		c.Ports = append(c.Ports, uint16(port))
	}
	// The Perl hipcc unpacks static libraries in /tmp, whatever TMPDIR says.
	if cxx := b.task.toolchain.Cxx; cxx.Family == launcher.HIPCC && fsx.Exists(cxx.Path+".pl") {
		c.Writable = append(c.Writable, "/tmp")
	}
	return c
}

// allowRemoteStorage opens the way to the servers and folders of ccache's remote_storage setting.
func allowRemoteStorage(c *proc.Confinement, setting string) {
	for storage := range strings.FieldsSeq(setting) {
		address, _, _ := strings.Cut(storage, "|")
		parsed, err := url.Parse(address)
		if err != nil {
			continue
		}
		if port, err := strconv.ParseUint(parsed.Port(), 10, 16); err == nil {
			c.Ports = append(c.Ports, uint16(port))
		} else if port, ok := map[string]uint16{"http": 80, "https": 443, "redis": 6379}[parsed.Scheme]; ok {
			c.Ports = append(c.Ports, port)
		} else if parsed.Scheme == "file" {
			c.Writable = append(c.Writable, parsed.Path)
		}
	}
}
