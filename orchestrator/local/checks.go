package local

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/worktree"
	"rockbuild/recipes"
)

// An offer is a header or library that a dependency has for compilers and linkers to find.
type offer struct {
	dep  *action.Action
	name string // as it is searched for
	file tree.Entry
}

// searchName returns what a header or library is filed under: libz.so and libz.a answer the same search.
func searchName(file string) string {
	name := path.Base(file)
	if stem, isStatic := strings.CutSuffix(name, ".a"); isStatic {
		return stem + ".so"
	}
	return name
}

func offersOf(b *builder) map[string][]offer {
	offers := map[string][]offer{}
	for _, dep := range b.visible {
		isLeftToSystem := slices.ContainsFunc(b.Node.SystemPackages, func(name string) bool {
			return slices.ContainsFunc(dep.Node.Provides, func(provided string) bool { return strings.EqualFold(name, provided) })
		})
		for _, entry := range dep.Stage {
			header, isHeader := strings.CutPrefix(entry.Path, "include/")
			switch name := searchName(entry.Path); {
			case isLeftToSystem || entry.Kind == tree.Dir:
			case isHeader:
				offers[name] = append(offers[name], offer{dep, header, entry})
			case strings.HasSuffix(name, ".so") && slices.Contains(dep.Layout().Linkable, dep.InStage(entry)):
				offers[name] = append(offers[name], offer{dep, "", entry})
			}
		}
	}
	return offers
}

// isReplacedBy reports whether a command took a host file in the place of the offer.
func (o offer) isReplacedBy(fact *facts.Fact, c *worktree.Command) bool {
	if fact.StateInManifest() == facts.StateOf(facts.Content, o.file) && o.file.Kind.HasContent() {
		return false // the same bytes
	}
	if o.name != "" {
		dir, hasName := strings.CutSuffix(fact.Path, "/"+o.name)
		isSearched := path.Base(dir) == "include" || strings.HasSuffix(dir, "-linux-gnu") && path.Base(path.Dir(dir)) == "include" ||
			slices.ContainsFunc(c.HeaderDirs, func(searched string) bool { return layout.RealPath(searched) == dir })
		if !hasName || !isSearched {
			return false
		}
	}
	// With #include_next, a command uses both.
	own := o.dep.InStage(o.file)
	return o.name == "" || !slices.ContainsFunc(c.Facts, func(other *facts.Fact) bool { return other.Path == own })
}

// checkForeignFiles fails if a compile or link took a file of the host's where a dependency has one of that name.
func checkForeignFiles(b *builder) error {
	offers := offersOf(b)
	_, _, commands := b.tree.Commands()
	cleared := map[*facts.Fact]bool{}
	for _, c := range commands {
		if !c.Compiles || len(offers) == 0 {
			continue
		}
		for _, fact := range c.Facts {
			if cleared[fact] {
				continue
			}
			isUsed := fact.Aspect == facts.Content || fact.Aspect == facts.Presence && fact.State[0] == byte(tree.Symlink)
			rivals := offers[searchName(fact.Path)]
			if cleared[fact] = !isUsed || len(rivals) == 0 || b.runner.Disk.IsBuilt(fact.Path) || isDeclared(b.Node, fact.Path); cleared[fact] {
				continue
			}
			for _, rival := range rivals {
				if rival.isReplacedBy(fact, c) {
					return &event.Failure{
						Message: fmt.Sprintf("%s used the host's %s in place of %s, which recipe %s installs",
							c.Name(), fact.Path, rival.dep.InStage(rival.file), rival.dep.Node.Name),
						Hint: fmt.Sprintf("Make the project use the dependency's file. To allow the host's, add %q to the host_files of %s (%s).",
							fact.Path, b.Node.Name, b.Node.At),
					}
				}
			}
		}
	}
	return nil
}

// isDeclared reports whether a recipe's host_files name a file, or a folder above it.
func isDeclared(node *recipes.Node, file string) bool {
	return slices.ContainsFunc(node.HostFiles, func(pattern string) bool {
		return tree.Matches([]string{pattern, layout.RealPath(pattern)}, file)
	})
}

// warnOfLeftOut names the files that a step looked for in vain, and that the user's own folder has.
func warnOfLeftOut(b *builder) {
	if b.source.Origin == "" {
		return
	}
	_, inSource := action.Mount(b.Node, nil, b.source.Subdir)
	files, exists := facts.Manifest{Files: b.source.Files}, map[string]bool{}
	isInOrigin := func(name string) bool {
		if _, known := exists[name]; !known {
			exists[name] = fsx.Exists(b.source.Origin + "/" + name)
		}
		return exists[name]
	}
	var missed []string
	written := b.tree.Written()
	for fact := range b.tree.Observation().Table {
		name, inTree := worktree.Root(b.Dir).Name(fact.Path)
		if !inTree || fact.State != facts.Absent || written[name] || !isSource(b.Node, name) || !strings.Contains(name, "/") {
			continue
		}
		name = inSource(tree.Entry{Path: name}).Path
		if _, isCopied := files.Files.Find(name); isCopied || !isInOrigin(files.FirstMissing(name)) || !isInOrigin(name) {
			continue
		}
		// A checkout that was once built by hand has these, and nobody misses them.
		if parts := strings.Split(name, "/"); !slices.Contains(parts, ".git") && !slices.Contains(parts, "__pycache__") {
			missed = append(missed, b.source.Origin+"/"+name)
		}
	}
	if slices.Sort(missed); len(missed) > 0 {
		b.warn("a step looked for " + event.Summarize(slices.Compact(missed)) + ", which the source copy leaves out. " +
			"If git ignores it, track it with `git add -f`; if it is in another folder, list that in source.folders")
	}
}
