package action

import (
	"slices"
	"testing"

	"rockbuild/internal/facts"
	"rockbuild/orchestrator/event"
	"rockbuild/stage/cache"
)

// changedPath is a world in which one path is not as it was.
type changedPath string

func (w changedPath) State(_ facts.Aspect, path string) string {
	if path == string(w) {
		return "other"
	}
	return "same"
}

func reads(path string) facts.List {
	var list facts.Builder
	list.Add(facts.Fact{Aspect: facts.Content, Path: path, State: "same"}, "a command")
	return list.List()
}

func inputs(source, dependency string) cache.Inputs {
	return cache.Inputs{{Kind: Dependency, Name: "dep", Value: dependency}, {Kind: Source, Value: source}}
}

func TestDecide(t *testing.T) {
	type setting struct {
		Situation
		result                    *cache.Result
		changed                   changedPath
		family                    cache.Key
		knowsSource, holds, cache bool
	}
	editSource := func(path changedPath) func(*setting) {
		return func(s *setting) { s.Inputs, s.changed = inputs("2", "1"), path }
	}
	editDependency := func(path changedPath) func(*setting) {
		return func(s *setting) { s.Inputs, s.changed = inputs("1", "2"), path }
	}
	editHost := func(path changedPath) func(*setting) { return func(s *setting) { s.changed = path } }
	loseStage := func(s *setting) { s.holds = false }
	unobserved := func(s *setting) { s.result.Unobserved = true }
	trust := func(s *setting) { s.TrustsUnobserved = true }
	scope := func(name string) func(*setting) { return func(s *setting) { s.result.Scope = name } }
	const configure = event.State("stale, but a configure may do")
	for _, test := range []struct {
		name    string
		want    event.State
		changes []func(*setting)
	}{
		{"nothing changed", event.Current, nil},
		{"the stage is gone", event.Cached, []func(*setting){loseStage}},
		{"the stage and the cache are gone", event.Stale, []func(*setting){loseStage, func(s *setting) { s.cache = false }}},
		{"an unread source file", event.Current, []func(*setting){editSource("src/README")}},
		{"an unread source file, in a new directory", event.Cached, []func(*setting){editSource("src/README"), loseStage}},
		{"a source that is not unpacked", event.Stale, []func(*setting){editSource("src/README"), func(s *setting) { s.knowsSource = false }}},
		{"a compiled source file", event.Stale, []func(*setting){editSource("src/a.c")}},
		{"a file that only configure read", configure, []func(*setting){editSource("src/CMakeLists.txt")}},
		{"an unread file of a dependency", event.Current, []func(*setting){editDependency("dep/other.h")}},
		{"a dependency's header", event.Stale, []func(*setting){editDependency("dep/dep.h")}},
		{"a dependency's package file", configure, []func(*setting){editDependency("dep/depConfig.cmake")}},
		{"another family", event.Stale, []func(*setting){editDependency(""), func(s *setting) { s.family = cache.Key{2} }}},
		{"dependencies not yet restored", event.Stale, []func(*setting){editDependency(""), func(s *setting) { s.family = cache.Key{} }}},
		{"a host header", event.Stale, []func(*setting){editHost("/usr/include/stdio.h")}},
		{"a host folder that configure listed", configure, []func(*setting){editHost("/usr/lib")}},
		{"this directory's own result", event.Current, []func(*setting){scope("here")}},
		{"another directory's own result", event.Stale, []func(*setting){scope("there")}},
		{"a package that a recipe now provides", event.Stale, []func(*setting){func(s *setting) { s.result.SystemPackages = []string{"zlib"} }}},
		{"unobserved, in this attempt", event.Current, []func(*setting){unobserved, scope("attempt")}},
		{"unobserved, in an earlier attempt", event.Stale, []func(*setting){unobserved, scope("earlier"), trust}},
		{"unobserved and shared", event.Stale, []func(*setting){unobserved}},
		{"unobserved, shared and trusted", event.Current, []func(*setting){unobserved, trust}},
		{"unobserved and trusted, for other inputs", event.Stale, []func(*setting){unobserved, trust, editDependency("")}},
	} {
		s := &setting{family: cache.Key{1}, knowsSource: true, holds: true, cache: true, result: &cache.Result{
			Inputs: inputs("1", "1"), Family: cache.Key{1},
			Configure: cache.Accesses{Host: reads("/usr/lib"), Source: reads("src/CMakeLists.txt"), Stages: reads("dep/depConfig.cmake")},
			Build:     cache.Accesses{Host: reads("/usr/include/stdio.h"), Source: reads("src/a.c"), Stages: reads("dep/dep.h")},
		}}
		s.Situation = Situation{Inputs: inputs("1", "1"), Scopes: []string{"here"}, Attempt: "attempt", Provider: func(name string) string { return name }}
		for _, change := range test.changes {
			change(s)
		}
		s.Host, s.Family, s.Stages = s.changed, func() cache.Key { return s.family }, func() facts.World { return s.changed }
		s.Source = func() facts.World { return map[bool]facts.World{true: s.changed}[s.knowsSource] }
		d := Decide(s.Situation, s.result, s.holds, slices.Values(map[bool][]*cache.Result{true: {s.result}}[s.cache]))
		if d.State == event.Stale && len(d.Standing) > 0 {
			d.State = configure
		}
		if d.State != test.want || d.State.HasStage() && !slices.Equal(d.Result.Inputs, s.Inputs) {
			t.Errorf("%s: it is %s with the result %v, want %s", test.name, d.State, d.Result, test.want)
		}
	}
}
