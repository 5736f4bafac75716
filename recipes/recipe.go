package recipes

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"rockbuild/internal/secret"
)

// maxLayers bounds a chain of extensions and overrides.
const maxLayers = 64

// A Recipe is a project as the files describe it, before anything is chosen.
type Recipe struct {
	Name        string
	At          Position
	Description string
	Homepage    string

	gpus      gpuTable
	template  bool
	own       bool // first defined in the user's main file
	layers    []*layer
	inherited int     // how many of the layers come from the recipe that it extends
	owner     *Recipe // the recipe that declares its source, which may be itself
	options   map[string]bool
	releases  []string   // newest first; the one release of a recipe without a version is ""
	label     string     // its version, if that is not that of the source it shares
	defaults  []*variant // each release with the default options
}

// A variant is a recipe with a release and options chosen.
type variant struct {
	body
	recipe  *Recipe
	release string
	version string
	options map[string]bool
	targets []string // nil until the graph is known
}

func (v *variant) String() string { return strings.TrimSpace(v.recipe.Name + " " + v.version) }

// bodies lists every table of the layer.
func (y *layer) bodies() []*body {
	all := []*body{&y.body}
	for _, release := range sortedKeys(y.Releases) {
		all = append(all, y.Releases[release])
	}
	for _, a := range y.additions {
		all = append(all, a.body)
	}
	return all
}

// link follows extends and source.from, and settles what r takes from them.
// path holds the recipes that wait for r.
func (l *loader) link(r *Recipe, path []*Recipe) {
	if r.owner != nil {
		return
	}
	follow := func(name ref, verb string) *Recipe {
		other := l.find(name.Name)
		switch {
		case name.Name == "":
			return nil
		case other == nil:
			return l.require(name, r.Name+" "+verb, &l.problems)
		case other == r || slices.Contains(path, other):
			l.problems.add(name.At, "%s %s %s, which leads back to it. Break the circle.", r.Name, verb, other.Name)
			return nil
		}
		if len(path) < maxLayers {
			l.link(other, append(path, r))
		}
		if other.owner == nil || len(other.layers) >= maxLayers {
			l.problems.add(name.At, "%s is in a chain of more than %d recipes that extend or share. Shorten it.", r.Name, maxLayers)
			return nil
		}
		return other
	}

	var extends, from ref
	ownSource := false
	for _, y := range r.layers {
		extends = cmp.Or(y.Extends, extends)
		if slices.ContainsFunc(y.bodies(), func(b *body) bool { return b.Source.locations() != nil }) {
			from, ownSource = y.Source.From, true
		}
	}
	parent, leader := follow(extends, "extends"), follow(from, "shares the source of")
	if parent == nil && extends.Name != "" {
		r.layers[0].SourceFault = true
	}
	r.owner = r
	if parent != nil {
		r.inherited, r.layers = len(parent.layers), slices.Concat(parent.layers, r.layers)
		if !ownSource {
			leader = parent
		}
	}
	if leader != nil && !leader.owner.template {
		r.owner, r.releases, r.label = leader.owner, leader.releases, leader.label
	}
	for i, y := range r.layers {
		r.Description, r.Homepage = cmp.Or(y.Description, r.Description), cmp.Or(y.Homepage, r.Homepage)
		if strings.Contains(r.Homepage, "@") { // it goes into the SBOM
			r.Homepage = secret.NewAddress(r.Homepage).String()
		}
		merge(&r.options, &y.Options, false)
		if i >= r.inherited || parent.template {
			l.addReleases(r, y)
		}
	}
	if len(r.releases) == 0 {
		r.releases = []string{""}
	}
	r.defaults = r.variants(r.options)
}

func (l *loader) addReleases(r *Recipe, y *layer) {
	if r.owner == r {
		r.releases = sortedSet(slices.AppendSeq(r.releases, maps.Keys(y.Releases)))
		slices.SortFunc(r.releases, newestFirst)
	}
	known := sortedSet(r.releases)
	for release, b := range y.Releases {
		if _, ok := slices.BinarySearch(known, release); !ok {
			l.problems.add(b.At, "%s follows %s, which has no release %s. Add it there.", r.Name, r.owner.Name, release)
		}
	}
	switch {
	case y.Version == "":
	case r.owner == r || slices.Contains(r.releases, y.Version):
		r.releases = []string{y.Version}
	default:
		r.label = y.Version
	}
}

// variants returns each release with these options, newest first.
func (r *Recipe) variants(options map[string]bool) []*variant {
	if r.defaults != nil && maps.Equal(options, r.options) {
		return r.defaults
	}
	all := make([]*variant, len(r.releases))
	for i, release := range r.releases {
		all[i] = r.variant(release, options, nil)
	}
	return all
}

func (r *Recipe) variant(release string, options map[string]bool, targets []string) *variant {
	v := &variant{recipe: r, release: release, version: cmp.Or(r.label, release), options: options, targets: targets}
	m := merger{}
	for i, y := range r.layers {
		if i > 0 && i == r.inherited {
			// Two recipes cannot provide one package, or be one tree.
			v.Provides, v.Prebuilt.Path = nil, ""
		}
		v.apply(m, &y.body, false)
		if b := y.Releases[release]; b != nil {
			v.apply(m, b, false)
		}
		for _, a := range y.additions {
			if a.condition.holds(v) {
				v.apply(m, a.body, true)
			}
		}
	}
	return v
}

func (b *body) apply(m merger, over *body, joinLists bool) {
	// A new location replaces the source, but other addresses may serve the same archive.
	mirror := b.Source.URLs != nil && over.Source.URLs != nil || b.Source.Git != "" && over.Source.Git != ""
	if b.Source.locations() != nil && over.Source.locations() != nil && !mirror {
		b.Source = sourceSpec{}
	}
	if over.Test.Command != nil {
		b.Test.Command = nil // Two commands do not join into one.
	}
	m.merge(reflect.ValueOf(b).Elem(), reflect.ValueOf(over).Elem(), joinLists)
}

func (r *Recipe) hasVersion(version string) bool {
	return slices.ContainsFunc(r.defaults, func(v *variant) bool { return v.version == version })
}

func (r *Recipe) describeVersions() string {
	if r.defaults[0].version == "" {
		return "no version"
	}
	return "only " + cmp.Or(r.label, strings.Join(r.releases, ", "))
}

// possibleDeps lists what r needs under any release and option.
func (f *File) possibleDeps(r *Recipe) (deps []*Recipe) {
	for _, y := range r.layers {
		for _, b := range y.bodies() {
			for _, n := range f.needs(b) {
				deps = append(deps, f.find(n.Name))
			}
		}
	}
	return deps
}

// needs lists a body's dependencies, and the recipe that builds its compiler.
func (f *File) needs(b *body) []need {
	needs := slices.Concat(b.BuildDeps, b.RuntimeDeps)
	if from := f.toolchains[cmp.Or(b.Toolchain.Name, hostKind)].From; from.Name != "" {
		needs = append(needs, need{ref: from})
	}
	return needs
}
