package launcher

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// recogniseProbe finds the configure checks of CMake, Autoconf and Meson.
func (in *invocation) recogniseProbe() {
	in.probe = slices.ContainsFunc([]string{"/CMakeFiles/CMakeScratch/", "/CMakeFiles/CMakeTmp/", "/meson-private/"}, func(part string) bool {
		return strings.Contains(in.cwd+"/", part)
	}) || slices.ContainsFunc(in.args, func(arg string) bool {
		return strings.HasPrefix(filepath.Base(arg), "conftest.") || strings.Contains(arg, "meson-private/")
	})
	const prefix, digits = "cmTC_", 5
	if _, rest, ok := strings.Cut(in.output, prefix); ok && len(rest) >= digits {
		in.probe, in.probeName = true, prefix+rest[:digits]
	}
}

// throughProbeCache answers a CMake probe that was run before, and otherwise calls run.
func (in *invocation) throughProbeCache(run func() outcome) outcome {
	probes := in.config.store(probeDir)
	if in.probeName == "" || probes == "" || in.special || in.mode < compiling {
		return run()
	}
	// Nodes differ in their dependencies' folders, which most probes find nothing in. Those share a key without them.
	bare := in.withoutStages()
	shared, exact := in.key(bare.args, bare.environment...), in.key(in.args, environment(in, nil)...)
	if result, ok := in.recall(probes, shared, in.output, bare.answersAlike); ok {
		return result
	} else if result, ok := in.recall(probes, exact, in.output, nil); ok {
		return result
	}
	_ = os.Remove(in.output)
	result := run()
	if result.code != 0 && (result.code != 1 || result.accidental()) {
		return result
	}
	key := exact
	if result.noted, _ = in.seenOf(result.children, in.output); bare.answersAlike(result.noted) {
		key, result.noted = shared, result.noted.Rewrite(func(path string) (string, bool) { return path, !bare.leftOut(in.absolute(in.named(path))) })
	}
	in.remember(probes, key, in.output, &result)
	return result
}

// A bareProbe is a probe less the search folders that lie in other nodes' stages.
type bareProbe struct {
	args, environment []string
	stages            []string // what was left out
}

// isDependencies reports whether a path is in a stage, or among the links to those.
func (l *layout) isDependencies(path string) bool {
	path = l.absolute(path)
	inside, ok := strings.CutPrefix(path, l.config.BuildDir+"/")
	_, rest, _ := strings.Cut(inside, "/")
	return ok && (fsx.Within(rest, "stage") || l.config.Mirror != "" && fsx.Within(path, l.config.Mirror))
}

func (in *invocation) withoutStages() (bare bareProbe) {
	leaveOut := func(dir string) bool {
		if in.verbose || !in.isDependencies(dir) || !fsx.Exists(dir+"/.") {
			return false
		}
		bare.stages = append(bare.stages, in.absolute(dir))
		return true
	}
	for i := 0; i < len(in.args); i++ {
		switch arg := in.args[i]; {
		case (arg == "-isystem" || arg == "-I" || arg == "-L") && i+1 < len(in.args) && leaveOut(in.args[i+1]):
			i++
		case !hasPrefix(arg, "-I", "-L") || len(arg) == 2 || !leaveOut(arg[2:]):
			bare.args = append(bare.args, arg)
		}
	}
	bare.environment = environment(in, leaveOut)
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

// accidental reports whether a failure came from the machine's state, and so answers nothing.
func (o *outcome) accidental() bool {
	return o.killed() || o.says("No space left", "quota exceeded", "Permission denied", "Read-only file system", "Input/output error",
		"out of memory", "memory exhausted", "Cannot allocate", "temporarily unavailable", "Too many open files", "File too large",
		"internal compiler error", "cannot execute", "unable to execute", "ignal", "temporary file", "output file", "while loading shared")
}
