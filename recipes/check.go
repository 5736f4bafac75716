package recipes

import (
	"slices"
	"strings"
)

// check reports every fault that does not depend on the machine or on what is asked for.
func (l *loader) check() {
	keys := sortedKeys(l.recipes)
	for _, key := range keys {
		l.link(l.recipes[key], nil)
	}
	for _, key := range keys {
		r := l.recipes[key]
		provided := r.providedNames()
		for _, y := range r.layers[r.inherited:] {
			l.checkLayer(r, y, provided)
		}
		if r.template {
			continue
		}
		l.sorted = append(l.sorted, r)
		for option := range r.options {
			l.options[strings.ToLower(option)] = true
		}
		for _, v := range r.defaults {
			l.checkSource(v, &l.problems)
		}
	}
	for name, spec := range l.toolchains {
		if spec.From.Name != "" {
			l.require(spec.From, "toolchain "+name+" comes from", &l.problems)
		}
	}
	for name, m := range l.matrices {
		l.checkMatrix(name, m)
	}
	for _, s := range l.settings {
		l.checkSettings(s.Settings, s.At, &l.problems)
		if _, ok := l.profiles[s.Profile]; !ok && s.Profile != "" {
			l.problems.add(s.At, "there is no profile %q. %v", s.Profile, suggest(s.Profile, l.profiles))
		}
	}
	l.order(l.sorted, func(r *Recipe) []need { return l.needs(&r.defaults[0].body) }, &l.problems)
}

func (l *loader) checkLayer(r *Recipe, y *layer, provided map[string]bool) {
	for _, b := range y.bodies() {
		l.checkBody(r, b, provided)
		if b != &y.body && b.Source.From.Name != "" {
			l.problems.add(b.Source.From.At, "source.from cannot differ by release or option. Move it up to [recipes.%s].", r.Name)
		}
	}
	if y.Version != "" && len(y.Releases) > 0 {
		l.problems.add(y.At, "%s has both version and releases. Drop version; settings.pins chooses among releases.", r.Name)
	}
	for _, a := range y.additions {
		l.checkCondition(r, a.condition, a.body.At)
		if key := a.body.keyThatShapesGraph(); key != "" && a.condition.namesGPU() {
			l.problems.add(a.body.At, "%s cannot depend on the GPU targets, which are known only once the graph is. Use an option for it.", key)
		}
	}
	for _, rule := range y.Rules {
		for _, text := range rule.conditions() {
			c, err := parseCondition(text)
			if err != nil {
				l.problems.add(rule.At, "%v.", err)
			}
			l.checkCondition(r, c, rule.At)
		}
	}
}

// keyThatShapesGraph names a key of the body that decides a node's source, its edges or its targets.
func (b *body) keyThatShapesGraph() string {
	keys := map[string]bool{
		"source": b.Source.At != Position{}, "patches": b.Patches != nil, "prebuilt": b.Prebuilt.Path != "" || b.Prebuilt.Only != nil,
		"build_deps": b.BuildDeps != nil, "runtime_deps": b.RuntimeDeps != nil, "provides": b.Provides != nil,
		"tools": b.Tools != nil, "toolchain": b.Toolchain.Name != "",
		"gpu": b.GPU.DeviceCode != nil || b.GPU.Default != nil || b.GPU.Only != nil || b.GPU.Exclude != nil,
	}
	for _, key := range sortedKeys(keys) {
		if keys[key] {
			return key
		}
	}
	return ""
}

func (l *loader) checkCondition(r *Recipe, c condition, at Position) {
	for _, t := range c {
		if t.gpu == native {
			l.problems.add(at, "a condition cannot name native. Name a target or a family.")
		} else if t.gpu != "" {
			l.gpus.check([]string{t.gpu}, at, &l.problems)
		} else if _, ok := r.options[t.Name]; !ok && t.Name != "version" {
			hint := suggest(t.Name, r.options)
			hint.otherwise = "Give it a default under options."
			l.problems.add(at, "%q is not an option of %s. %v", t.Name, r.Name, hint)
		}
	}
}

func (l *loader) checkBody(r *Recipe, b *body, provided map[string]bool) {
	for _, n := range slices.Concat(b.BuildDeps, b.RuntimeDeps) {
		dep := l.require(n.ref, r.Name+" needs", &l.problems)
		if dep != nil && n.same == 0 && !dep.offers(n) {
			l.problems.add(n.At, "%s needs %s, but %s (%s) has %s. Change the constraint, or that recipe.", r.Name, n, dep.Name, dep.At, dep.describeVersions())
		}
	}
	for _, name := range b.Provides {
		if other, ok := l.providers[name.Name]; ok && other != r.Name && provided[name.Name] {
			l.problems.add(name.At, "%s provides %q, and so does %s (%s). Remove it from one of them.", r.Name, name.Name, other, l.find(other).At)
		} else if provided[name.Name] {
			l.providers[name.Name] = r.Name
		}
	}
	if b.Toolchain.Name != "" {
		l.requireToolchain(b.Toolchain, &l.problems)
	}
	if keys := b.Source.locations(); len(keys) > 1 {
		l.problems.add(b.Source.At, "the source of %s has %s. Keep one of them.", r.Name, strings.Join(keys, " and "))
	}
	l.gpus.check(slices.Concat(b.GPU.Default, b.GPU.Only, b.GPU.Exclude), b.At, &l.problems)
}

// providedNames holds the packages that some release or option of r provides. An override may have taken away what an earlier layer names.
func (r *Recipe) providedNames() map[string]bool {
	provided := map[string]bool{}
	for _, y := range slices.Backward(r.layers[r.inherited:]) {
		for _, b := range y.bodies() {
			for _, name := range b.Provides {
				provided[name.Name] = !r.template
			}
		}
		if y.Provides != nil {
			break
		}
	}
	return provided
}

func (f *File) checkSource(v *variant, problems *Problems) {
	switch s := &v.Source; {
	case v.SourceFault, len(s.locations()) > 1: // reported already
	case s.locations() == nil && v.Prebuilt.Path == "", s.URLs != nil && len(s.URLs) == 0:
		problems.add(v.recipe.At, "%s has no source. Give source.path, source.urls, source.git, source.from or prebuilt.path.", v)
	case s.URLs != nil && s.SHA256 == "":
		problems.add(s.At, "%s has source.urls but no source.sha256. Add what sha256sum prints for the archive. "+
			"To find it, write source.sha256 = \"%064d\" and run `rockbuild fetch %s`.", v, 0, v.recipe.Name)
	case s.Git != "" && s.Rev == "":
		problems.add(s.At, "%s has source.git but no source.rev. Add a full commit id.", v)
	case s.Git == "" && s.Rev != "":
		problems.add(s.At, "%s has source.rev but no source.git. Add the repository, or drop rev.", v)
	}
}

// order lists the roots and all that they need, each after its dependencies, and reports cycles.
func (f *File) order(roots []*Recipe, needs func(*Recipe) []need, problems *Problems) []*Recipe {
	const finished = -1
	var ordered []*Recipe
	var path []string
	depth := map[*Recipe]int{}
	var visit func(*Recipe)
	visit = func(r *Recipe) {
		depth[r], path = len(path), append(path, r.Name)
		for _, n := range needs(r) {
			dep := f.find(n.Name)
			if at, seen := depth[dep]; !seen && dep != nil {
				visit(dep)
			} else if seen && at != finished && !problems.full() {
				problems.add(n.At, "there is a cycle: %s -> %s. Remove one of these dependencies.", strings.Join(path[at:], " -> "), dep.Name)
			}
		}
		depth[r], path, ordered = finished, path[:len(path)-1], append(ordered, r)
	}
	for _, r := range roots {
		if _, seen := depth[r]; !seen {
			visit(r)
		}
	}
	return ordered
}
