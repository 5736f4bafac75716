package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rockbuild"
	"rockbuild/cmd/rockbuild/output"
	"rockbuild/internal/budget"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/machine"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

const (
	recipeFileName = "recipes.toml"
	localFileName  = "recipes.local.toml"
)

// app is the state that the commands share.
type app struct {
	flags, variables   flags
	given, environment *pflag.FlagSet
	started            bool

	// Set by open.
	file     *recipes.File
	filePath string // empty for the built-in catalogue
	settings recipes.Settings
	// local is from recipes.local.toml, and typed from variables and flags.
	local, typed recipes.Settings
	buildDir     layout.Dir
	machine      *machine.Machine

	display output.Display // set by withOutput
}

// open reads the recipe file and settles the settings.
func (a *app) open() (err error) {
	// A short run should hardly collect garbage, and a large one should leave the memory to the compilers.
	debug.SetGCPercent(800)
	debug.SetMemoryLimit(224 << 20)
	// Bookkeeping is mostly system calls, and spare threads keep a small machine's cores busy with them.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 4))
	a.filePath = cmp.Or(a.flags.file, findRecipeFile())
	if a.file, err = recipes.Load(a.filePath, rockbuild.Catalogue); err != nil {
		return usageError{err}
	}
	home := absolute(filepath.Dir(a.filePath))
	local, localErr := recipes.LoadLocal(filepath.Join(home, localFileName))
	variables, variablesErr := a.variables.layer(a.environment)
	given, givenErr := a.flags.layer(a.given)
	if err := errors.Join(localErr, variablesErr, givenErr); err != nil {
		return usageError{err}
	}
	a.local, a.typed = local, variables.Override(given)
	if a.settings, err = a.settingsOf(a.file); err != nil {
		return usageError{err}
	}
	if a.buildDir, err = layout.Resolve(cmp.Or(a.settings.BuildDir, filepath.Join(home, "build"))); err != nil {
		return usageError{err}
	}
	a.machine = machine.Open(cache.Open(cmp.Or(a.settings.CacheDir, a.defaultCacheDir()), ""))
	return nil
}

// settingsOf lays the profile and the user's own choices over a file's settings.
func (a *app) settingsOf(file *recipes.File) (recipes.Settings, error) {
	settings := file.Settings
	if name := cmp.Or(a.typed.Profile, a.local.Profile, settings.Profile); name != "" {
		profile, err := file.Profile(name)
		if err != nil {
			return settings, err
		}
		settings = settings.Override(profile)
	}
	return settings.Override(a.local).Override(a.typed), nil
}

// turnTestsOn turns on the option "test" of some recipes, unless a flag or a variable says otherwise.
func (a *app) turnTestsOn(names []string) {
	a.typed = a.file.TestsOn(names).Override(a.typed)
	a.settings = a.settings.Override(a.typed)
}

func (a *app) close() {
	if a.machine != nil {
		a.machine.Close()
	}
}

// findRecipeFile looks here and in the folders above. It returns a relative path, which reads better in errors.
func findRecipeFile() string {
	for dir := "."; ; dir = filepath.Join(dir, "..") {
		if path := filepath.Join(dir, recipeFileName); fsx.Exists(path) {
			return path
		} else if absolute(dir) == "/" {
			return ""
		}
	}
}

// defaultCacheDir falls back to the build directory for a user with no home to write to, as in many containers.
func (a *app) defaultCacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil && fsx.Writable(filepath.Join(dir, "rockbuild")) {
		return filepath.Join(dir, "rockbuild")
	}
	return filepath.Join(string(a.buildDir), fsx.OwnerMark, "cache")
}

// resolve opens the recipe file and returns the graph of the named recipes, or of the default ones.
func (a *app) resolve(names []string) (*recipes.Graph, error) {
	names, err := a.openFor(names)
	if err != nil {
		return nil, err
	}
	return a.file.Resolve(names, a.settings, a.machine)
}

// openFor opens the recipe file, and returns names, or else the default ones.
func (a *app) openFor(names []string) ([]string, error) {
	if err := a.open(); err != nil || len(names) > 0 {
		return names, err
	}
	if names = a.defaultNames(); len(names) == 0 {
		return nil, usagef("Name a recipe, as in `rockbuild run hiprand_tests`. These are known:\n  %s", strings.Join(a.file.Names(), "\n  "))
	}
	return names, nil
}

func (a *app) defaultNames() []string {
	if len(a.settings.Default) > 0 {
		return a.settings.Default
	}
	return a.file.DefaultNames()
}

// options turns the settings into the orchestrator's options.
func (a *app) options() (orchestrator.Options, error) {
	s := a.settings
	options := orchestrator.Options{
		BuildDir: a.buildDir, Settings: describeSettings(s),
		KeepGoing: s.KeepGoing != nil && *s.KeepGoing, Offline: s.Offline != nil && *s.Offline,
	}
	options.Limits, options.Output, options.TrustUnobserved = budget.Detect(), a.flags.verbose, s.TrustUnobserved != nil && *s.TrustUnobserved
	memory, memoryErr := parseSize("--memory", s.Memory)
	cacheLimit, cacheErr := parseSize("--cache-size", s.CacheSize)
	timeout, timeoutErr := time.ParseDuration(cmp.Or(s.Timeout, "0"))
	if timeoutErr != nil {
		timeoutErr = usagef("--timeout takes a duration such as 90m, not %q", s.Timeout)
	}
	options.Limits = budget.Limits{Jobs: cmp.Or(s.Jobs, options.Limits.Jobs), Memory: cmp.Or(memory, options.Limits.Memory)}
	options.CacheLimit, options.Timeout = cacheLimit, timeout
	clusterErr := a.addClusterOptions(&options)
	binary, binaryErr := os.Executable()
	options.Binary = binary
	return options, errors.Join(binaryErr, clusterErr, memoryErr, cacheErr, timeoutErr)
}

func parseSize(flag, text string) (int64, error) {
	size, err := humanize.ParseBytes(cmp.Or(text, "0"))
	if err != nil {
		return 0, usagef("%s takes a size such as 20GB, not %q", flag, text)
	}
	return int64(size), nil
}

// describeSettings names the settings that decide what is built, as their flags do.
func describeSettings(s recipes.Settings) map[string]string {
	described := map[string]string{
		"--build-type": s.BuildType, "--generator": s.Generator, "--profile": s.Profile,
		"--gpu-targets": strings.Join(s.GPUTargets, ","), "--cache-dir": s.CacheDir,
	}
	for flag, table := range map[string]map[string]string{
		"--source": s.Sources, "--prebuilt": s.Prebuilt, "--pin": s.Pins, "--toolchain": s.Toolchains,
		"--build-type": s.BuildTypes, "-D": s.DefineTexts(),
	} {
		for name, value := range table {
			described[flag+" "+name] = value
		}
	}
	for name, on := range s.Options {
		described["--option "+name] = strconv.FormatBool(on)
	}
	return described
}

// prepareToWrite fixes the umask, on which nothing that is built may depend. The
// user's own still guards the two top folders, which are made first.
func (a *app) prepareToWrite() error {
	if err := a.buildDir.Create(); err != nil {
		return err
	}
	a.machine.Cache.Create()
	syscall.Umask(0o022)
	return nil
}

// completeRecipes offers recipe names to the shell.
func (a *app) completeRecipes(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	if a.readEnvironment(command.Flags()) != nil || a.open() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.file.Names(), cobra.ShellCompDirectiveNoFileComp
}

func printJSON(value any) error { return output.JSON(os.Stdout, value, "  ") }

// nodeIDs returns the folders of the build directory that a name means: the node's own, or those of its matrix variants.
func (a *app) nodeIDs(name string) (ids []string, _ error) {
	for _, id := range a.buildDir.Nodes() {
		if recipe, _, _ := strings.Cut(id, "@"); strings.EqualFold(recipe, name) || strings.EqualFold(id, name) {
			ids = append(ids, id)
		}
	}
	if len(ids) > 0 {
		return ids, nil
	}
	if _, err := a.file.Lookup(name); err != nil {
		return nil, usageError{err}
	}
	return nil, nil
}
