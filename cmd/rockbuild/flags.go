package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rockbuild/internal/secret"
	"rockbuild/recipes"
)

// flags are the options that every command shares.
type flags struct {
	file          string
	json, verbose bool

	settings                                     recipes.Settings
	keepGoing, offline, push, trustUnobserved    bool
	sources, prebuilt, options, pins, toolchains []string
	buildTypes, defines                          []string
}

func (f *flags) register(set *pflag.FlagSet) {
	s := &f.settings
	set.StringVarP(&f.file, "file", "f", "", "recipe `file` (default: recipes.toml here or above, else the built-in catalogue)")
	set.StringVarP(&s.BuildDir, "build-dir", "B", "", "build `folder` (default: build beside the recipe file)")
	set.StringVar(&s.CacheDir, "cache-dir", "", "`folder` for sources, stages and compile results (default: the user's cache folder)")
	set.StringVar(&s.CacheSize, "cache-size", "", "`size` that the cache is held to (default 50GB)")
	set.StringVar(&s.RemoteCache, "remote-cache", "", "`URL` of a shared cache to read: file://, s3:// or oci://")
	set.BoolVar(&f.push, "push", false, "also write to the remote cache")
	set.StringVar(&s.Executor, "executor", "", "`where` steps run: local (default) or slurm")
	set.StringVar(&s.Slurm.Partition, "slurm-partition", "", "`partition` for Slurm jobs")
	set.StringVar(&s.Slurm.Account, "slurm-account", "", "`account` for Slurm jobs")
	set.StringVar(&s.Slurm.Constraint, "slurm-constraint", "", "`features` that a Slurm node must have")
	set.StringVar(&s.Slurm.Gres, "slurm-gres", "", "generic `resources` for Slurm jobs, such as gpu:1")
	set.IntVarP(&s.Jobs, "jobs", "j", 0, "compiles and other build commands at once, over all nodes (default: the CPUs available)")
	set.StringVar(&s.Memory, "memory", "", "`size` of memory that compiles may use together (default: what is available)")
	set.StringVar(&s.Timeout, "timeout", "", "longest `duration` of one step, such as 90m")
	set.BoolVarP(&f.keepGoing, "keep-going", "k", false, "build everything that does not need a failed node")
	set.BoolVar(&f.offline, "offline", false, "download nothing")
	set.BoolVar(&f.trustUnobserved, "trust-unobserved", false, "where ptrace is forbidden, reuse and share results all the same; they may be stale")
	set.StringSliceVar(&s.GPUTargets, "gpu-targets", nil, "GPU `targets` or families, separated by commas; native for this machine's")
	set.StringSliceVar(&f.buildTypes, "build-type", nil, "`[NAME=]TYPE`: Release (default), Debug, RelWithDebInfo or MinSizeRel, for all recipes or for one")
	set.StringArrayVarP(&f.defines, "define", "D", nil, "`[NAME:]KEY=VALUE`: a define for one recipe, or for those that you name")
	set.StringVar(&s.Generator, "generator", "", "CMake `generator`: Ninja (default), Ninja Multi-Config or Unix Makefiles")
	set.StringVar(&s.Profile, "profile", "", "use the settings of [profiles.`NAME`]")
	set.StringArrayVar(&f.sources, "source", nil, "`NAME=PATH`: use this folder or archive as NAME's source")
	set.StringArrayVar(&f.prebuilt, "prebuilt", nil, "`NAME=PATH`: use this installed tree in place of building NAME")
	set.StringSliceVar(&f.options, "option", nil, "`[NAME.]OPTION[=false]`: switch an option, in every recipe or in one")
	set.StringSliceVar(&f.pins, "pin", nil, "`NAME=VERSION`: use this release")
	set.StringSliceVar(&f.toolchains, "toolchain", nil, "`[OLD=]NEW`: use toolchain NEW in place of OLD (default: host)")
	set.BoolVar(&f.json, "json", false, "machine-readable output")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "show the steps' output as it comes")
}

// readEnvironment reads the ROCKBUILD_* variables into flags of their own, which rank below the real ones.
func (a *app) readEnvironment(given *pflag.FlagSet) (err error) {
	a.given, a.environment = given, pflag.NewFlagSet("environment", pflag.ContinueOnError)
	a.variables.register(a.environment)
	a.environment.VisitAll(func(flag *pflag.Flag) {
		name := "ROCKBUILD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		values := []string{os.Getenv(name)}
		if flag.Name == "define" { // its values hold colons
			var splitErr error
			if values, splitErr = shellquote.Split(values[0]); splitErr != nil {
				err = usagef("%s takes words as a shell does: %v", name, splitErr)
			}
		} else if flag.Value.Type() == "stringArray" {
			values = filepath.SplitList(values[0])
		}
		for _, value := range values {
			if value != "" && a.environment.Set(flag.Name, value) != nil {
				err = usagef("%s=%s is not a valid value for --%s", name, value, flag.Name)
			}
		}
	})
	if !given.Changed("file") {
		a.flags.file = a.variables.file
	}
	if !given.Changed("json") {
		a.flags.json = a.variables.json
	}
	if !given.Changed("verbose") {
		a.flags.verbose = a.variables.verbose
	}
	return err
}

// layer returns the settings that were given in set, with paths made absolute.
func (f *flags) layer(set *pflag.FlagSet) (s recipes.Settings, err error) {
	s = f.settings
	s.BuildDir, s.CacheDir = absolute(s.BuildDir), absolute(s.CacheDir)
	if set.Changed("keep-going") {
		s.KeepGoing = &f.keepGoing
	}
	if set.Changed("push") {
		s.Push = &f.push
	}
	if set.Changed("trust-unobserved") {
		s.TrustUnobserved = &f.trustUnobserved
	}
	if set.Changed("offline") {
		s.Offline = &f.offline
	}
	if set.Changed("jobs") && s.Jobs < 1 {
		return s, usagef("--jobs must be at least 1")
	}
	pairs := func(flag string, list []string, convert func(string) string) map[string]string {
		table := map[string]string{}
		for _, item := range list {
			name, value, _ := strings.Cut(item, "=")
			if name == "" || value == "" {
				err = usagef("--%s takes NAME=VALUE, not %q", flag, secret.NewAddress(item))
			} else if strings.Contains(value, "://") {
				err = usagef("--%s takes no address such as %s. Download it, or put it in the recipe", flag, secret.NewAddress(value))
			}
			table[name] = convert(value)
		}
		return table
	}
	for i, item := range f.toolchains {
		if !strings.Contains(item, "=") {
			f.toolchains[i] = "host=" + item
		}
	}
	s.Sources, s.Prebuilt = pairs("source", f.sources, absolute), pairs("prebuilt", f.prebuilt, absolute)
	s.Pins, s.Toolchains = pairs("pin", f.pins, strings.TrimSpace), pairs("toolchain", f.toolchains, strings.TrimSpace)
	var ofOne []string
	for _, item := range f.buildTypes {
		if strings.Contains(item, "=") {
			ofOne = append(ofOne, item)
		} else {
			s.BuildType = item
		}
	}
	s.BuildTypes = pairs("build-type", ofOne, strings.TrimSpace)
	for _, item := range f.defines {
		if defineErr := s.Define(item); defineErr != nil {
			err = usageError{defineErr}
		}
	}
	s.Options = map[string]bool{}
	for _, item := range f.options {
		name, value, given := strings.Cut(item, "=")
		on, parseErr := strconv.ParseBool(strings.NewReplacer("on", "true", "off", "false").Replace(strings.ToLower(value)))
		if s.Options[name] = on || !given; given && parseErr != nil {
			err = usagef("--option %s takes true or false, not %q", name, value)
		}
	}
	return s, err
}

// absolute resolves a path from the command line. No shell expands the ~ in --source NAME=~/checkout.
func absolute(path string) string {
	if path == "" {
		return ""
	}
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	path, _ = filepath.Abs(path)
	return path
}

// parseShard reads I/N. Its index counts from 0, and no text gives no shards.
func parseShard(text string) (index, count int, _ error) {
	if text == "" {
		return 0, 0, nil
	}
	first, second, _ := strings.Cut(text, "/")
	i, indexErr := strconv.ParseInt(first, 10, 32)
	n, countErr := strconv.ParseInt(second, 10, 32)
	if indexErr != nil || countErr != nil || i < 1 || i > n {
		return 0, 0, usagef("--shard takes I/N with I from 1 to N, such as 2/4, not %q", text)
	}
	return int(i - 1), int(n), nil
}

// splitAtDash returns the arguments before and after "--".
func splitAtDash(command *cobra.Command, args []string) (before, after []string) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}
