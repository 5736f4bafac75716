package local

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/worktree"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

// A sorter turns the facts of a tree's commands into those of a result, which hold in any build directory.
type sorter struct {
	*builder
	stages action.Stages
	deps   map[string]*action.Action // by ID
	// written are the names in the tree, and the paths outside it, that some step wrote.
	written map[string]bool

	seen                              map[*facts.Fact]bool
	listed                            map[listedFact]bool
	host, source, inStages, generated facts.Builder
}

type listedFact struct {
	list *facts.Builder
	facts.Fact
}

func newSorter(b *builder) *sorter {
	s := &sorter{
		builder: b, stages: action.StagesOf(b.Action, b.runner.Disk), deps: map[string]*action.Action{}, written: b.tree.Written(),
		seen: map[*facts.Fact]bool{}, listed: map[listedFact]bool{},
	}
	for _, file := range b.tree.Elsewhere() {
		s.written[file] = true
	}
	for _, dep := range b.visible {
		s.deps[dep.Node.ID] = dep
	}
	return s
}

func (s *sorter) accesses() cache.Accesses {
	return cache.Accesses{Host: s.host.List(), Source: s.source.List(), Stages: s.inStages.List()}
}

func (s *sorter) add(list []*facts.Fact, reader string) {
	compiles := s.runner.cachePath(cache.Compiles)
	for _, fact := range list {
		if s.seen[fact] {
			continue
		}
		s.seen[fact] = true
		inside, isBuilt := strings.CutPrefix(fact.Path, string(s.runner.Dir)+"/")
		id, rest, _ := strings.Cut(inside, "/")
		name, inTree := worktree.Root(s.Dir).Name(fact.Path)
		switch dep := s.deps[id]; {
		case inTree:
			s.addFromTree(*fact, name, reader)
		case isBuilt && dep != nil && fsx.Within(rest, "stage"):
			name = path.Clean("." + rest[len("stage"):])
			if s.stages[dep.Node.Name].State(fact.Aspect, name) != fact.StateInManifest() {
				s.addUnsettled(*fact, reader)
			}
			s.addState(&s.inStages, s.stages[dep.Node.Name], fact.Aspect, dep.Node.Name+"/", name, reader)
		case isBuilt && id == s.Node.ID: // rockbuild's generated files follow from the key
		case isBuilt && (fact.State == facts.Absent || dep != nil && rest == ""), fact.IsWayTo(string(s.Dir)), fact.IsWayTo(compiles):
		case s.written[fact.Path] && !fact.HoldsIn(s.runner.Disk): // a temporary file of the steps' own
		default:
			s.host.Add(*fact, reader)
		}
	}
}

// addFromTree describes a path as it was before any step wrote to it, and as configure left it. The rest follows from those.
func (s *sorter) addFromTree(fact facts.Fact, name, reader string) {
	given := facts.Manifest{Files: s.given}
	if isSource(s.Node, name) {
		s.addState(&s.source, given, fact.Aspect, "", name, reader)
	}
	if entry, isGiven := s.given.Find(name); isGiven && fact.Aspect == facts.Content && !s.written[name] && fact.StateInManifest() != facts.StateOf(fact.Aspect, entry) {
		s.addUnsettled(fact, reader)
	}
	s.addState(&s.generated, facts.Manifest{Files: s.tree.Generated()}, fact.Aspect, "", name, reader)
}

// isSource reports whether a name in a node's tree is where files of its source are copied to.
func isSource(node *recipes.Node, name string) bool {
	_, inPlace := buildsys.BuiltInPlace(node, "")
	return fsx.Within(name, "src") || inPlace && fsx.Within(name, "build")
}

// addUnsettled makes the result match nothing: somebody changed a file by hand, and a step read it.
func (s *sorter) addUnsettled(fact facts.Fact, reader string) {
	fact.State = facts.Unsettled
	s.host.Add(fact, reader)
}

// addState lists the state of a name in a manifest. Of all that is absent below one folder, it lists the folder.
func (s *sorter) addState(list *facts.Builder, in facts.Manifest, aspect facts.Aspect, prefix, name, reader string) {
	fact := facts.Fact{Aspect: aspect, State: in.State(aspect, name)}
	if fact.State == facts.Absent || fact.State == facts.Unsettled { // the latter: a step has put a folder in a link's place
		fact.Aspect, name = facts.Presence, in.FirstMissing(name)
		fact.State = facts.Absent
	}
	fact.Path = prefix + name
	if key := (listedFact{list, fact}); !s.listed[key] {
		s.listed[key] = true
		list.Add(fact, reader)
	}
}

// declaredHostFiles returns facts about the files, folders and patterns of a recipe's host_files.
func declaredHostFiles(patterns []string, disk *facts.Disk) facts.List {
	var list facts.Builder
	add := func(aspect facts.Aspect, file string) {
		for _, file := range slices.Compact([]string{file, layout.RealPath(file)}) {
			list.Add(facts.Fact{Aspect: aspect, Path: file, State: disk.State(aspect, file)}, "the recipe's host_files")
		}
	}
	for _, pattern := range patterns {
		for at := pattern; strings.Contains(at, "*"); at = path.Dir(at) {
			folders, _ := filepath.Glob(path.Dir(at))
			for _, folder := range folders {
				add(facts.Names, folder)
			}
			add(facts.Presence, path.Dir(at))
		}
		matches, _ := filepath.Glob(pattern)
		add(facts.Presence, pattern)
		for _, match := range matches {
			add(facts.Presence, match)
			_ = filepath.WalkDir(layout.RealPath(match), func(file string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					add(facts.Names, file)
				} else if err == nil {
					add(facts.Content, file)
				}
				return nil
			})
		}
	}
	return list.List()
}
