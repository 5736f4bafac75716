package local

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/observe"
	"rockbuild/orchestrator/worktree"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/toolchains/launcher/cmdline"
)

// observation returns the options for observing a step as one command, or nil if steps cannot be observed.
func observation(b *builder) *observe.Options {
	if !b.observes {
		return nil
	}
	options := b.tree.Observation()
	options.Zone = zones(b)
	return &options
}

// supervision is observation for a build tool, whose commands are recorded, skipped and given slots one by one.
func supervision(b *builder, pass *worktree.Pass) *observe.Options {
	options, salt := observation(b), b.salt()
	if options != nil {
		options.ChoresReadIdly = !slices.ContainsFunc(b.tree.Generated(), buildsys.ShowsScannedModules)
		options.Begin = func(start observe.Start) (observe.Command, bool) {
			running, skip := pass.Begin(identifyCommand(salt, start.Dir, start.Args, start.Env), start)
			return command{running, b, start.Args}, skip
		}
	}
	return options
}

// A command is one that a build tool has started.
type command struct {
	*worktree.Running
	builder *builder
	args    []string
}

// TakeSlot implements observe.Command.
func (c command) TakeSlot(granted func()) func(int64) {
	b := c.builder
	key := b.Node.Name + ":" + digest.OfStrings(strings.ReplaceAll(strings.Join(c.args, " "), string(b.runner.Dir), "")).Short()
	return b.runner.budget.Take(budget.Request{Key: key}, b.Priority, func(int) { granted() })
}

// unreadFiles are opened by most programs, and change with packages that have no say in any output.
// Of the loader's cache and settings, the libraries that are then opened count. Who builds must not matter.
var unreadFiles = []string{
	"/etc/ld.so.cache", "/etc/ld.so.conf", "/usr/lib/locale/locale-archive", "/etc/localtime",
	"/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", "/etc/machine-id",
}

// zones says how a node's steps' accesses to a path count.
func zones(b *builder) func(path string) observe.Zone {
	root, buildDir, state := worktree.Root(b.Dir), string(b.runner.Dir), filepath.Clean(b.Dir.State(""))
	own := append([]string{
		b.Dir.Install(), b.Dir.State("journal"), filepath.Dir(b.Dir.State(traceName)), b.project.Launcher, b.Dir.State("bin/" + cmdline.ConfigName), b.runner.Binary,
		b.runner.cachePath(cache.Compiles),
	}, b.caches.remote.Writable...)
	isIn := func(path string, dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return fsx.Within(path, dir) })
	}
	return func(path string) observe.Zone {
		switch _, inTree := root.Name(path); {
		case inTree:
			return observe.Owned
		case isIn(path, own...), path == string(root), path == state: // find_package lists the folder above each on PATH
			return observe.Ignored
		case isIn(path, buildDir, "/dev/shm"):
			return observe.Foreign
		case isIn(path, stage.Prefix):
			return observe.Forbidden
		case isIn(path, "/proc", "/sys", "/dev", "/etc/ld.so.conf.d") || slices.Contains(unreadFiles, path):
			return observe.Ignored
		}
		return observe.Foreign
	}
}

// traitsOf knows programs by name. One that it does not know depends on more, and never on less.
func traitsOf(program string, args []string) observe.Traits {
	name := filepath.Base(program)
	traits := observe.Traits{Name: filepath.Base(args[0])}
	hasArgument := func(test func(string) bool) bool { return slices.ContainsFunc(args[1:], test) }
	isLinker := name == "lld" || name == "mold" || strings.HasPrefix(name, "ld.") || strings.HasSuffix(name, "-ld") || name == "ld" ||
		strings.Contains(name, "-ld.")
	switch {
	case traits.Name == cmdline.ProgramName && len(args) > 1:
		if traits.Name = filepath.Base(args[1]); traits.Name == cmdline.ProgramName {
			traits.Name = filepath.Base(args[min(2, len(args)-1)])
		}
		traits.Launches, traits.Links, traits.Compiles = true, true, true
	case slices.Contains([]string{"sh", "dash", "bash", "env"}, traits.Name):
		if traits.Name = ""; len(args) > 1 && !strings.HasPrefix(args[1], "-") {
			traits.Name = filepath.Base(args[1])
		}
		traits.DefersSlot = hasArgument(func(arg string) bool { return strings.Contains(arg, cmdline.ProgramName) })
	case slices.Contains([]string{"ninja", "ninja-build", "samu"}, name):
		traits.Schedules = true
	case name == "make" || name == "gmake":
		traits.Schedules, traits.Captures, traits.IsChore = true, true, isCMakeChore
		// CMake's Makefiles have no wildcard.
		traits.ListsIdly = hasArgument(func(arg string) bool { return strings.Contains(arg, "CMakeFiles/") })
	case isLinker:
		// Told the format of its inputs, a linker may embed a library as data.
		traits.Compiles = true
		traits.Links = !hasArgument(func(arg string) bool { return strings.HasPrefix(arg, "-b") || strings.Contains(arg, "-format") })
	case slices.Contains([]string{"sccache", "distcc", "icecc"}, name):
		traits.Delegates = len(args) > 2
	case hasArgument(func(arg string) bool {
		return strings.HasPrefix(arg, buildsys.TraceFlag) && strings.HasSuffix(arg, "/"+traceName)
	}):
		traits.MayIgnoreSizes = true
	case name == "nvcc": // it looks through the temporary folder for its own files
		traits.ListsIdly = true
	case strings.HasPrefix(name, "clang"):
		traits.Compiles, traits.SeeksSDKsIn = true, []string{"/opt", "/usr", "/usr/lib", "/usr/local"}
	default:
		traits.Compiles = strings.HasPrefix(name, "cc1") || name == "f951"
	}
	for i, arg := range args {
		traits.Native = traits.Native || strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "-D") && strings.HasSuffix(arg, "=native")
		dir, isJoined := strings.CutPrefix(strings.Replace(arg, "-isystem", "-I", 1), "-I")
		if traits.Compiles && filepath.IsAbs(dir) && (isJoined || i > 0 && (args[i-1] == "-I" || args[i-1] == "-isystem")) {
			traits.HeaderDirs = append(traits.HeaderDirs, filepath.Clean(dir))
		}
	}
	return traits
}

// isCMakeChore picks the commands by which CMake's Makefiles print their progress and keep their own lists of headers.
// A command line that may do anything else is none.
func isCMakeChore(args []string) bool {
	if len(args) == 3 && args[1] == "-c" {
		if strings.ContainsAny(args[2], "$`\n") {
			return false
		}
		args, _ = shellquote.Split(args[2])
	}
	if len(args) > 3 && args[0] == "cd" && args[2] == "&&" {
		args = args[3:]
	}
	return len(args) > 2 && args[1] == "-E" && slices.Contains([]string{"cmake_echo_color", "cmake_progress_start", "cmake_depends"}, args[2]) &&
		!slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsAny(arg, "&|;<>") })
}
