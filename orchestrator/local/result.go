package local

import (
	"os"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/compiledb"
	"rockbuild/stage/cache"
)

// outcomeOf describes what the steps have made of a node.
func outcomeOf(b *builder, installed installation) (action.Outcome, error) {
	result := &cache.Result{
		Inputs: b.Inputs, Family: b.Family(), Output: installed.output, Configure: configureAccesses(b), SystemPackages: b.tree.SystemPackages,
		Leaks: installed.leaks, Unobserved: b.tree.Unobserved != "", Duration: b.progress.Cost.Duration, CompileCommands: shareCompileCommands(b),
	}
	configure, tool, commands := b.tree.Commands()
	sorter, isLocal := newSorter(b), configure.Inherited
	for _, c := range commands {
		sorter.add(c.Facts, c.Name())
		isLocal = isLocal || c.Inherited
	}
	for fact := range installed.facts.All() {
		sorter.add([]*facts.Fact{&fact}, "the install step")
	}
	sorter.add(tool.Facts, "the build tool")
	result.Build, result.Generated = sorter.accesses(), sorter.generated.List()
	if result.Build.Host += b.declared; !isLocal {
		b.runner.Machine.Costs().Set(b.Node, b.progress.Cost)
	}
	return action.Outcome{Result: result, Local: isLocal}, os.RemoveAll(b.Dir.State(progressName))
}

func shareCompileCommands(b *builder) digest.Digest {
	if !b.runner.NoCache {
		compiledb.Share(b.Dir, b.runner.Machine.Cache)
	}
	return compiledb.OfTree(b.Dir)
}

func configureAccesses(b *builder) cache.Accesses {
	configure, _, _ := b.tree.Commands()
	sorter := newSorter(b)
	sorter.add(configure.Facts, "the configure step")
	return sorter.accesses()
}

// standingResult returns an earlier result if configure, as it has run here, generated the same for it. It gives nil for none.
func standingResult(b *builder) *cache.Result {
	if b.tree.Unobserved != "" {
		return nil
	}
	for _, earlier := range b.Standing {
		if len(earlier.Generated.Changes(facts.Manifest{Files: b.tree.Generated()})) == 0 {
			result := *earlier
			result.Inputs, result.Configure, result.SystemPackages = b.Inputs, configureAccesses(b), b.tree.SystemPackages
			result.CompileCommands = shareCompileCommands(b)
			return &result
		}
	}
	return nil
}
