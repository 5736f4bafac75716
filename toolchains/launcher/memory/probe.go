package memory

import (
	"os"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/process"
)

// ThroughProbeCache answers a CMake probe that was run before, and otherwise calls run.
func ThroughProbeCache(in *cmdline.Invocation, run func() process.Outcome) process.Outcome {
	probes := Open(in.Config, probeDir)
	if in.ProbeName == "" || probes == "" || in.Special || in.Mode < cmdline.Compiling {
		return run()
	}
	// Nodes differ in their dependencies' folders, which most probes find nothing in. Those share a key without them.
	bare := withoutStages(in)
	shared, exact := Key(in, bare.args, bare.environment...), Key(in, in.Args, Environment(in, nil)...)
	if result, ok := Recall(in, probes, shared, in.Output, bare.answersAlike); ok {
		return result
	} else if result, ok := Recall(in, probes, exact, in.Output, nil); ok {
		return result
	}
	_ = os.Remove(in.Output)
	result := run()
	if result.Code != 0 && (result.Code != 1 || result.Accidental()) {
		return result
	}
	key := exact
	if result.Noted, _ = SeenOf(in, result.Children, in.Output); bare.answersAlike(result.Noted) {
		key, result.Noted = shared, result.Noted.Rewrite(func(path string) (string, bool) { return path, !bare.leftOut(in.Absolute(in.Named(path))) })
	}
	Remember(in, probes, key, in.Output, &result)
	return result
}

// A bareProbe is a probe less the search folders that lie in other nodes' stages.
type bareProbe struct {
	args, environment []string
	stages            []string // what was left out
}

func withoutStages(in *cmdline.Invocation) (bare bareProbe) {
	leaveOut := func(dir string) bool {
		if in.Verbose || !in.IsDependencies(dir) || !fsx.Exists(dir+"/.") {
			return false
		}
		bare.stages = append(bare.stages, in.Absolute(dir))
		return true
	}
	for i := 0; i < len(in.Args); i++ {
		switch arg := in.Args[i]; {
		case (arg == "-isystem" || arg == "-I" || arg == "-L") && i+1 < len(in.Args) && leaveOut(in.Args[i+1]):
			i++
		case !cmdline.HasPrefix(arg, "-I", "-L") || len(arg) == 2 || !leaveOut(arg[2:]):
			bare.args = append(bare.args, arg)
		}
	}
	bare.environment = Environment(in, leaveOut)
	return bare
}

func (b bareProbe) leftOut(path string) bool {
	return slices.ContainsFunc(b.stages, func(dir string) bool { return fsx.Within(path, dir) })
}

// answersAlike reports whether the folders that were left out hold nothing that the probe looked for.
// Every name that it sought ends a path in its facts, since the compiler has search folders of its own.
func (b bareProbe) answersAlike(seen facts.List) bool {
	holders := map[string][]string{} // the folders that have each name at their top
	for _, dir := range b.stages {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			holders[linkName(entry.Name())] = append(holders[linkName(entry.Name())], dir)
		}
	}
	for fact := range seen.All() {
		if fact.State == facts.StateOf(facts.Presence, tree.Entry{Kind: tree.Dir}) { // what it sought there has a fact of its own
			continue
		}
		for rest, more := fact.Path, true; more; _, rest, more = strings.Cut(rest, "/") {
			top, _, isBelow := strings.Cut(rest, "/")
			if slices.ContainsFunc(holders[linkName(top)], func(dir string) bool { return !isBelow || fsx.Exists(dir+"/"+rest) }) {
				return false
			}
		}
	}
	return true
}

// linkName drops what follows a library's name: libz.a can stand in for libz.so, which leads to libz.so.1.
func linkName(name string) string {
	stem, _, _ := strings.Cut(strings.TrimSuffix(name, ".a"), ".so")
	return stem
}
