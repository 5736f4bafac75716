package action

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"rockbuild/internal/facts"
	"rockbuild/orchestrator/event"
	"rockbuild/stage/cache"
)

// A Situation is all that decides whether a result can be used.
type Situation struct {
	Inputs cache.Inputs
	Host   facts.World
	// Family, Source and Stages are asked for only if the inputs differ. Each gives its zero value if it is not known yet.
	Family         func() cache.Key
	Source, Stages func() facts.World
	// Scopes are those of this build directory, and Attempt that of the build which this run is to finish.
	Scopes  []string
	Attempt string
	// TrustsUnobserved accepts results of steps that nobody observed.
	TrustsUnobserved bool
	// Provider names the recipe, if any, from which a clean build would take a package now.
	Provider func(name string) string
}

// Surroundings are the parts of a Situation that all nodes of a run share.
type Surroundings struct {
	Host             facts.World
	Disk             *facts.Disk
	Scopes           []string
	Attempt          string
	TrustsUnobserved bool
	Providers        func() map[string]string // by lower-case package name
}

// SituationOf describes an action as it stands.
func (s *Surroundings) SituationOf(a *Action) Situation {
	family := sync.OnceValue(a.Family)
	return Situation{
		Inputs: a.Inputs, Host: s.Host, Family: family, Scopes: s.Scopes, Attempt: s.Attempt, TrustsUnobserved: s.TrustsUnobserved,
		Source: sync.OnceValue(func() facts.World {
			if a.SourceFiles == nil {
				return nil
			}
			mounted, _ := Mount(a.Node, a.SourceFiles, Value(a.OwnInputs, Setting, subdirInput))
			return facts.Manifest{Files: mounted}
		}),
		Stages: sync.OnceValue(func() facts.World {
			if family() == (cache.Key{}) {
				return nil
			}
			return StagesOf(a, s.Disk)
		}),
		Provider: func(name string) string {
			same := func(other string) bool { return strings.EqualFold(name, other) }
			if slices.ContainsFunc(a.Node.SystemPackages, same) || slices.ContainsFunc(a.Node.Provides, same) {
				return ""
			}
			return s.Providers()[strings.ToLower(name)]
		},
	}
}

// A Fit says how far a result serves.
type Fit int

// The fits.
const (
	Unfit Fit = iota
	// IfConfiguredAlike serves if configure, run again, generates the same for the later steps.
	IfConfiguredAlike
	Fits
)

// A Verdict is how a result fits, and what stands against it.
type Verdict struct {
	Fit Fit
	// Objections hold whatever the inputs are.
	Objections []string
	// Host, Source and Stages are the facts that no longer hold.
	Host, Source, Stages []facts.Change
	// KnowsSource is set if Source is complete.
	KnowsSource bool
}

// Judge applies the rule for reuse to a node's result.
func Judge(result *cache.Result, now Situation) (v Verdict) {
	v.Objections = objections(result, now)
	v.Fit, v.KnowsSource = Fits, true
	check := func(world facts.World, configure, build facts.List) []facts.Change {
		early, late := configure.Changes(world), build.Changes(world)
		if len(late) > 0 {
			v.Fit = Unfit
		} else if len(early) > 0 {
			v.Fit = min(v.Fit, IfConfiguredAlike)
		}
		return append(late, early...)
	}
	if v.Host = check(now.Host, result.Configure.Host, result.Build.Host); len(v.Objections) > 0 {
		v.Fit = Unfit
	}
	if slices.Equal(result.Inputs, now.Inputs) {
		return v
	}
	if slices.ContainsFunc(Differences(result.Inputs, now.Inputs), func(d Difference) bool { return isSource(d.Input) }) {
		if v.KnowsSource = !result.Unobserved && now.Source() != nil; v.KnowsSource {
			v.Source = check(now.Source(), result.Configure.Source, result.Build.Source)
		}
	}
	if now.Stages() != nil {
		v.Stages = check(now.Stages(), result.Configure.Stages, result.Build.Stages)
	}
	if !v.KnowsSource || result.Unobserved || result.Family == (cache.Key{}) || result.Family != now.Family() {
		v.Fit = Unfit
	}
	return v
}

func objections(result *cache.Result, now Situation) (found []string) {
	switch isLocal := result.Scope == "" || slices.Contains(now.Scopes, result.Scope); {
	case result.Scope != "" && result.Scope == now.Attempt:
	case result.Unobserved && (!now.TrustsUnobserved || !isLocal):
		found = append(found, "its last build was not observed")
	case !isLocal:
		found = append(found, "its last result is valid only in the build directory that made it")
	}
	for _, name := range result.SystemPackages {
		if recipe := now.Provider(name); recipe != "" {
			found = append(found, fmt.Sprintf("recipe %s now provides %s", recipe, name))
		}
	}
	return found
}

// A Decision is what a node needs.
type Decision struct {
	State event.State // Current, Cached or Stale
	// Result is nil for Stale. It has the node's inputs, whichever it was made for.
	Result *cache.Result
	// Standing are the results that fit if configured alike.
	Standing []*cache.Result
	// Last is the verdict on the last result, if there is one.
	Last Verdict
}

// Decide picks the least work. last is the node's last result, and may be nil. cached is gone through only as far as need be.
func Decide(now Situation, last *cache.Result, stageHoldsLast bool, cached iter.Seq[*cache.Result]) (d Decision) {
	takes := func(result *cache.Result, fit Fit) bool {
		switch fit {
		case IfConfiguredAlike:
			d.Standing = append(d.Standing, result)
		case Fits:
			if d.Result = result; !slices.Equal(result.Inputs, now.Inputs) {
				d.Result = new(*result)
				d.Result.Inputs = now.Inputs
			}
		}
		return fit == Fits
	}
	if last != nil {
		if d.Last = Judge(last, now); stageHoldsLast && takes(last, d.Last.Fit) {
			d.State = event.Current
			return d
		}
	}
	d.State = event.Stale
	for result := range cached {
		if takes(result, Judge(result, now).Fit) {
			d.State = event.Cached
			break
		}
	}
	return d
}
