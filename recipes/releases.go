package recipes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

const (
	maxDeadEnds = 100_000 // choosing releases is NP-complete, so the search has an end
	maxFacts    = 20      // in the story of one conflict
)

// A choice is a release that the search has taken.
type choice struct {
	*variant
	needs []demand
	user  *choice // the first that needed it; nil for a root
}

// A demand is what one choice asks of a recipe.
type demand struct {
	need
	by     *choice
	of     *Recipe
	follow bool // by shares the source of of, and so its release
}

func (d demand) allows(v *variant) bool {
	if d.follow {
		return v.release == d.by.release
	}
	return d.need.allows(v.version, d.by.version)
}

func (d demand) rulesOut(v *variant) string {
	if d.follow {
		return fmt.Sprintf("%s: %s shares its source with %s, which rules out %s", d.At, d.by.chain(), d.of.Name, v)
	}
	return fmt.Sprintf("%s: %s needs %s, which rules out %s", d.At, d.by.chain(), d.need, v)
}

// chain shows how the search came to a choice.
func (c *choice) chain() string {
	text := c.String()
	for links := 0; c.user != nil; links, c = links+1, c.user {
		if links == 5 {
			return "... -> " + text
		}
		text = c.user.String() + " -> " + text
	}
	return text
}

// A conflict is a dead end of the search.
type conflict struct {
	culprits map[*Recipe]bool // only another release of one of these can help
	facts    []string
}

func (c *conflict) absorb(other *conflict) {
	maps.Copy(c.culprits, other.culprits)
	for _, fact := range other.facts {
		if len(c.facts) < maxFacts && !slices.Contains(c.facts, fact) {
			c.facts = append(c.facts, fact)
		}
	}
}

func blame(fact string, culprits ...*Recipe) *conflict {
	c := &conflict{map[*Recipe]bool{}, []string{fact}}
	for _, r := range culprits {
		c.culprits[r] = true
	}
	return c
}

// A search picks releases breadth first, newest first. At a dead end it jumps
// back to the last choice that had a part in it.
type search struct {
	*resolver
	agenda     []*Recipe
	listed     map[*Recipe]*choice // the agenda's recipes, and who put them there
	demands    map[*Recipe][]demand
	candidates map[*Recipe]*candidates
	deadEnds   int
}

// candidates are the releases of a recipe that the search may still take.
type candidates struct {
	releases []*variant // newest first
	// tied are the "same" constraints that every release has. They hold both ways, so a chosen dependency limits the releases too.
	tied []need
	// dropped says why releases were taken out that fail whatever else is chosen.
	dropped conflict
}

func (s *search) candidatesOf(recipe *Recipe) *candidates {
	if s.candidates[recipe] == nil {
		c := &candidates{releases: recipe.variants(s.optionsOf(recipe)), dropped: conflict{culprits: map[*Recipe]bool{}}}
		c.tied = slices.DeleteFunc(slices.Concat(s.depsOf(c.releases[0])), func(n need) bool { return n.same == 0 })
		for _, v := range c.releases[1:] {
			own := slices.Concat(s.depsOf(v))
			c.tied = slices.DeleteFunc(c.tied, func(n need) bool {
				return !slices.ContainsFunc(own, func(other need) bool { return other.Name == n.Name && other.same == n.same })
			})
		}
		s.candidates[recipe] = c
	}
	return s.candidates[recipe]
}

// chooseReleases fills r.chosen, or reports why it cannot.
func (r *resolver) chooseReleases(roots []*Recipe) bool {
	s := search{
		resolver: r, agenda: slices.Clone(roots),
		listed: map[*Recipe]*choice{}, demands: map[*Recipe][]demand{}, candidates: map[*Recipe]*candidates{},
	}
	for _, root := range roots {
		s.listed[root] = nil
	}
	c := s.choose(0)
	if s.deadEnds > maxDeadEnds {
		r.problems.add(roots[0].At, "no set of releases was found in %d tries. Pin some releases.", maxDeadEnds)
	} else if c != nil {
		r.problems.add(roots[0].At, "no set of releases meets every constraint:\n  %s\nChange one of these constraints, pins or tools.", strings.Join(c.facts, "\n  "))
	}
	return c == nil
}

func (s *search) choose(position int) *conflict {
	if position == len(s.agenda) {
		return nil
	}
	recipe := s.agenda[position]
	offered := s.candidatesOf(recipe)
	w, limiters := s.window(recipe, offered)
	all := &conflict{culprits: map[*Recipe]bool{}}
	tried, hopeless := &conflict{culprits: limiters}, map[*variant]bool{}
	for _, v := range w.inside() {
		c := s.try(v, position)
		if c == nil || !c.culprits[recipe] || s.deadEnds > maxDeadEnds {
			offered.drop(hopeless)
			return c
		}
		if tried.absorb(c); len(c.culprits) == 1 {
			hopeless[v] = true
			offered.dropped.absorb(c)
		}
	}
	s.deadEnds++
	s.addRefusals(all, w.all[:w.from])
	all.absorb(tried)
	s.addRefusals(all, w.all[max(w.from, w.to):])
	all.absorb(&offered.dropped)
	offered.drop(hopeless)
	delete(all.culprits, recipe)
	if user := s.listed[recipe]; user != nil {
		all.culprits[user.recipe] = true
	}
	return all
}

func (c *candidates) drop(hopeless map[*variant]bool) {
	if len(hopeless) > 0 {
		c.releases = slices.DeleteFunc(slices.Clone(c.releases), func(v *variant) bool { return hopeless[v] })
	}
}

// window limits a recipe's releases by the earlier choices, and returns those that limit them.
func (s *search) window(recipe *Recipe, offered *candidates) (window, map[*Recipe]bool) {
	w, limiters := windowOf(offered.releases), map[*Recipe]bool{}
	limit := func(n need, by *choice, version string) {
		before := len(w.inside())
		if w.narrow(n, version); len(w.inside()) < before {
			limiters[by.recipe] = true
		}
	}
	for _, d := range s.demands[recipe] {
		if d.follow {
			limit(need{same: sameVersion}, d.by, d.by.release)
		} else {
			limit(d.need, d.by, d.by.version)
		}
	}
	for _, n := range offered.tied {
		if dep := s.chosen[s.find(n.Name)]; dep != nil {
			limit(n, dep, dep.version)
		}
	}
	if owner := s.chosen[recipe.owner]; owner != nil && len(recipe.owner.releases) > 1 {
		limit(need{same: sameVersion}, owner, owner.release)
	}
	return w, limiters
}

// addRefusals tells why the first few of some releases outside a window do not fit.
func (s *search) addRefusals(story *conflict, outside []*variant) {
	const most = 5
	for _, v := range outside[:min(len(outside), most)] {
		if c := s.refuse(&choice{variant: v, user: s.listed[v.recipe]}); c != nil {
			story.absorb(&conflict{facts: c.facts})
		}
	}
}

// try takes v and goes on. If that fails, it leaves the search as it was.
func (s *search) try(v *variant, position int) *conflict {
	recipe := v.recipe
	mine := &choice{variant: v, user: s.listed[recipe]}
	if c := s.refuse(mine); c != nil {
		return c
	}
	listed := len(s.agenda)
	s.chosen[recipe] = mine
	for _, d := range mine.needs {
		s.demands[d.of] = append(s.demands[d.of], d)
		if _, ok := s.listed[d.of]; !ok {
			s.listed[d.of], s.agenda = mine, append(s.agenda, d.of)
		}
	}
	c := s.choose(position + 1)
	if c != nil {
		for _, d := range mine.needs {
			s.demands[d.of] = s.demands[d.of][:len(s.demands[d.of])-1]
		}
		for _, later := range s.agenda[listed:] {
			delete(s.listed, later)
		}
		s.agenda = s.agenda[:listed]
		delete(s.chosen, recipe)
	}
	return c
}

// refuse says why a choice does not fit the pins, the tools or the earlier choices. It fills in c.needs.
func (s *search) refuse(c *choice) *conflict {
	recipe := c.recipe
	if pin, ok := s.settings.Pins[strings.ToLower(recipe.Name)]; ok && pin != c.version {
		return blame(fmt.Sprintf("%s is pinned to %s", recipe.Name, pin), recipe)
	}
	for _, tool := range c.Tools {
		if found, ok := s.meetsTool(c.variant, tool); !ok {
			return blame(fmt.Sprintf("%s: %s needs %s, but this machine has %s", tool.At, c.chain(), tool, found), recipe)
		}
	}
	for _, d := range s.demands[recipe] {
		if !d.allows(c.variant) {
			return blame(d.rulesOut(c.variant), recipe, d.by.recipe)
		}
	}
	for _, n := range slices.Concat(s.depsOf(c.variant)) {
		c.needs = append(c.needs, demand{need: n, by: c, of: s.find(n.Name)})
	}
	if recipe.owner != recipe && len(recipe.owner.releases) > 1 {
		c.needs = append(c.needs, demand{need{ref: ref{At: recipe.At}}, c, recipe.owner, true})
	}
	for _, d := range c.needs {
		if other := s.chosen[d.of]; other != nil && !d.allows(other.variant) {
			return blame(d.rulesOut(other.variant), recipe, d.of)
		}
	}
	return nil
}

// meetsTool checks a tool's version. A tool that is missing, or that is yet to
// be built, passes: whoever runs it reports that better.
func (r *resolver) meetsTool(v *variant, tool need) (found string, ok bool) {
	// A prebuilt tree runs no tool, but it must still suit the GPU runtime.
	isRuntime := tool.Name == hipKind || tool.Name == cudaKind
	if r.machine == nil || tool.constraint == "" || !isRuntime && r.prebuiltOf(v).Path != "" {
		return "", true
	}
	tc := r.toolchainOf(v)
	if isRuntime && tc.Kind != tool.Name {
		tc = r.toolchain(tool.Name, v.recipe)
	}
	if tc.From != "" && (isRuntime || tool.Name == "cc") {
		return "", true
	}
	found, err := r.toolVersion(tc, tool.Name)
	if err != nil {
		return "", true
	}
	// Tools append build numbers, which go-version would take for pre-releases.
	parsed, err := version.NewVersion(found)
	return found, err != nil || tool.allows(parsed.Core().String(), v.version)
}
