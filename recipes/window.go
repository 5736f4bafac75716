package recipes

import (
	"slices"
	"sort"
	"strings"

	"github.com/hashicorp/go-version"
)

// A window is the stretch of a list of releases, newest first, outside which none can meet
// some constraints. It is found by bisection, which keeps the search for releases about linear.
type window struct {
	all      []*variant
	from, to int
}

func windowOf(releases []*variant) window { return window{releases, 0, len(releases)} }

func (w window) inside() []*variant { return w.all[w.from:max(w.from, w.to)] }

// narrow applies a need whose user has the version own.
func (w *window) narrow(n need, own string) {
	if len(w.all) == 0 || w.all[0].recipe.label != "" { // its releases all have one version
		return
	}
	if mine, err := parseVersion(own); n.same == sameVersion && err == nil {
		w.keepBetween(mine, mine)
	} else if n.same > 0 && err == nil {
		w.keepPrefix(mine.Segments64()[:n.same])
	}
	for _, bound := range n.bounds {
		text := strings.TrimSpace(bound.String())
		number := strings.TrimLeft(text, "<>=!~ ")
		limit, err := parseVersion(number)
		if err != nil {
			continue
		}
		switch strings.TrimSpace(strings.TrimSuffix(text, number)) {
		case "", "=":
			w.keepBetween(limit, limit)
		case "<", "<=":
			w.keepBetween(nil, limit)
		case ">", ">=":
			w.keepBetween(limit, nil)
		case "~>":
			core, _, _ := strings.Cut(strings.Split(number, "+")[0], "-")
			w.keepBetween(limit, nil)
			w.keepPrefix(limit.Segments64()[:min(strings.Count(core, "."), 2)])
		}
	}
}

// keepBetween includes both limits, either of which may be nil. It goes by numbers alone, so pre-releases of a limit stay.
func (w *window) keepBetween(oldest, newest *version.Version) {
	w.keep(func(v *version.Version) bool { return newest != nil && compareNumbers(v, newest) > 0 },
		func(v *version.Version) bool { return oldest != nil && compareNumbers(v, oldest) < 0 })
}

func compareNumbers(a, b *version.Version) int {
	one, other := a.Segments64(), b.Segments64()
	length := max(len(one), len(other))
	padded := func(numbers []int64) []int64 { return append(numbers, make([]int64, length-len(numbers))...) }
	return slices.Compare(padded(one), padded(other))
}

func (w *window) keepPrefix(prefix []int64) {
	compare := func(v *version.Version) int { return slices.Compare(v.Segments64()[:len(prefix)], prefix) }
	w.keep(func(v *version.Version) bool { return compare(v) > 0 }, func(v *version.Version) bool { return compare(v) < 0 })
}

// keep also drops the releases that are no version number, which come last.
func (w *window) keep(tooNew, tooOld func(*version.Version) bool) {
	first := func(test func(*version.Version) bool) int {
		return sort.Search(len(w.all), func(i int) bool {
			v, err := parseVersion(w.all[i].release)
			return err != nil || test(v)
		})
	}
	w.from = max(w.from, first(func(v *version.Version) bool { return !tooNew(v) }))
	w.to = min(w.to, first(tooOld))
}

// offers reports whether some release meets a need that does not depend on its user's version.
func (r *Recipe) offers(n need) bool {
	w := windowOf(r.defaults)
	w.narrow(n, "")
	return slices.ContainsFunc(w.inside(), func(v *variant) bool { return n.allows(v.version, "") })
}
