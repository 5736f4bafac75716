package suite

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"rockbuild/orchestrator/buildsys"
)

// A Selection says which tests run, and how. The zero value runs all, with no limit.
type Selection struct {
	Include, Exclude, Label *regexp.Regexp
	// Targets, if any, are built, and only the tests of their programs run.
	Targets []string
	// Shard counts from 0. Shards is 0 for no division.
	Shard, Shards int
	// Only, unless empty, names the tests exactly.
	Only []string

	Timeout time.Duration // for each test
	Args    []string      // for the runner
}

// IsPartial reports whether some tests may be left out.
func (s Selection) IsPartial() bool {
	return s.Include != nil || s.Exclude != nil || s.Label != nil || s.picksByHand()
}

// picksByHand reports whether the choice is beyond what a runner's filters can say.
func (s Selection) picksByHand() bool { return len(s.Targets) > 0 || s.Shards > 1 || len(s.Only) > 0 }

// passes reports whether the filters let a test through.
func (s Selection) passes(name string, labels []string) bool {
	return (s.Include == nil || s.Include.MatchString(name)) && (s.Exclude == nil || !s.Exclude.MatchString(name)) &&
		(s.Label == nil || slices.ContainsFunc(labels, s.Label.MatchString))
}

// WantsWhole reports whether to run a suite that counts as one test.
func (s Selection) WantsWhole(name string) bool { return s.Shard == 0 && s.passes(name, nil) }

// A listed test is one that a runner knows of.
type listed struct {
	number   int // ctest's
	name     string
	programs []string // the targets that its command names
}

// pick applies all but the filters. Tests of one program stay together, so that a shard builds few programs.
func (s Selection) pick(tests []listed, targets []buildsys.Target) []listed {
	wanted := withNeeds(s.Targets, targets)
	tests = slices.DeleteFunc(slices.Clone(tests), func(test listed) bool {
		isOfTarget := len(targets) == 0 || len(wanted) == 0 || wanted[buildsys.All] ||
			slices.ContainsFunc(test.programs, func(name string) bool { return wanted[name] })
		return !isOfTarget || len(s.Only) > 0 && !slices.Contains(s.Only, test.name)
	})
	if s.Shards < 2 {
		return tests
	}
	slices.SortStableFunc(tests, func(a, b listed) int { return slices.Compare(a.programs, b.programs) })
	start := func(shard int) int { return (shard*len(tests) + s.Shards - 1) / s.Shards }
	return tests[start(s.Shard):start(s.Shard+1)]
}

// withNeeds returns some targets, and those that any custom ones among them stand for.
func withNeeds(names []string, targets []buildsys.Target) map[string]bool {
	found := map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		i := slices.IndexFunc(targets, func(target buildsys.Target) bool { return target.Name == queue[0] })
		if i >= 0 && targets[i].File == "" && !found[queue[0]] {
			queue = append(queue, targets[i].Needs...)
		}
		found[queue[0]] = true
	}
	return found
}

// programFinder returns the function that says which targets' files some arguments name.
// A command may give a path relative to any folder, so the last name decides unless the whole path fits.
func programFinder(targets []buildsys.Target) func(args ...string) []string {
	named := map[string][]string{}
	for _, target := range targets {
		if target.File != "" {
			for _, key := range []string{target.File, path.Base(target.File), target.ID} {
				named[key] = append(named[key], target.Name)
			}
		}
	}
	delete(named, "")
	return func(args ...string) (names []string) {
		for _, arg := range args {
			if exact := named[arg]; exact != nil {
				names = append(names, exact...)
				continue
			}
			for word := range strings.FieldsFuncSeq(arg, func(r rune) bool { return strings.ContainsRune(" \n\"':=,", r) }) {
				names = append(names, named[path.Base(word)]...)
			}
		}
		return names
	}
}

func needsOf(tests []listed) (needs []string) {
	for _, test := range tests {
		if needs = append(needs, test.programs...); len(test.programs) == 0 {
			needs = append(needs, buildsys.All)
		}
	}
	return needs
}
