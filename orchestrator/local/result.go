package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/observe"
	"rockbuild/recipes"
	"rockbuild/stage"
	"rockbuild/stage/cache"
	"rockbuild/stage/gpucode"
)

// finishInstall makes a stage of the folder that a project has just installed into, and describes it.
func finishInstall(b *builder, fresh string, install *observe.Accesses) (outcome action.Outcome, _ error) {
	if stray := strayInstall(b.Dir.Install()); stray != "" {
		return outcome, fmt.Errorf("%s installs %s, which is outside its prefix. Give that destination a relative path, by a define or a patch", b.Node.Name, stray)
	}
	installed := &stage.Install{
		Dir: fresh, Prefix: b.project.Prefix, BuildDir: string(b.runner.Dir), Folders: []string{b.Node.ID}, Stages: b.project.Stages(),
		RuntimeLibraries: action.RuntimeLibraries(b.Action), Only: b.Node.Install.Only, Exclude: b.Node.Install.Exclude,
	}
	for _, dep := range b.visible {
		installed.Folders = append(installed.Folders, dep.Node.ID)
	}
	files, leaks, err := installed.Finish()
	if err != nil {
		return outcome, err
	}
	if err := checkGPUCode(b.Node, fresh, files); err != nil {
		return outcome, err
	}
	result := &cache.Result{
		Inputs: b.Inputs, Family: b.Family(), Output: files.Digest(), Configure: configureAccesses(b), SystemPackages: b.tree.SystemPackages,
		Leaks: leaks, Unobserved: b.tree.Unobserved != "", Duration: b.progress.Cost.Duration,
	}
	configure, tool, commands := b.tree.Commands()
	sorter, isLocal := newSorter(b), configure.Inherited
	for _, c := range commands {
		sorter.add(c.Facts, c.Name())
		isLocal = isLocal || c.Inherited
	}
	sorter.add(install.Facts, "the install step")
	sorter.add(tool.Facts, "the build tool")
	result.Build, result.Generated = sorter.accesses(), sorter.generated.List()
	if result.Build.Host += b.declared; !isLocal {
		b.runner.Machine.Costs().Set(b.Node, b.progress.Cost)
	}
	return action.Outcome{Result: result, Fresh: fresh, Files: files, Local: isLocal}, os.RemoveAll(b.Dir.State(progressName))
}

func configureAccesses(b *builder) cache.Accesses {
	configure, _, _ := b.tree.Commands()
	sorter := newSorter(b)
	sorter.add(configure.Facts, "the configure step")
	return sorter.accesses()
}

// standingResult returns an earlier result if configure, as it has run here, generated the same for it. It gives nil for none.
func standingResult(b *builder) *cache.Result {
	if len(b.Targets) > 0 || b.tree.Unobserved != "" {
		return nil
	}
	for _, earlier := range b.Standing {
		if len(earlier.Generated.Changes(facts.Manifest{Files: b.tree.Generated()})) == 0 {
			result := *earlier
			result.Inputs, result.Configure, result.SystemPackages = b.Inputs, configureAccesses(b), b.tree.SystemPackages
			return &result
		}
	}
	return nil
}

// checkGPUCode fails if the files in dir have device code, but not for all of the node's targets.
func checkGPUCode(node *recipes.Node, dir string, files tree.Manifest) error {
	if len(node.GPUTargets) == 0 {
		return nil
	}
	var names, faults []string
	for _, entry := range files {
		if entry.Kind.HasContent() && !tree.Matches(node.PartialGPUCode, entry.Path) {
			names = append(names, entry.Path)
		}
	}
	gaps, err := gpucode.FindGaps(dir, names, node.GPUTargets)
	if len(gaps) == 0 {
		return err
	}
	for _, gap := range gaps[:min(len(gaps), 5)] {
		faults = append(faults, gap.String())
	}
	return &event.Failure{Message: strings.Join(faults, "; "), Hint: fmt.Sprintf(
		`The project chooses its own GPU targets. Give it these in the recipe (%s), as in defines.NAME = { each_gpu_target = "{}" }. `+
			"If a file is meant for only some GPUs, list it in gpu.partial.", node.At)}
}

// strayInstall returns a path that was installed into destdir, but not below the prefix.
func strayInstall(destdir string) string {
	for prefix := stage.Prefix; prefix != "/"; prefix = filepath.Dir(prefix) {
		entries, _ := os.ReadDir(destdir + filepath.Dir(prefix))
		for _, entry := range entries {
			if path := filepath.Join(filepath.Dir(prefix), entry.Name()); path != prefix {
				return path
			}
		}
	}
	return ""
}
