// Package artifact cuts stages into archives by component, checks that those
// are complete, and describes them. Equal stages give equal bytes.
package artifact

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/tree"
	"rockbuild/stage"
)

// A Package is one recipe's stage, with all that its archives depend on.
type Package struct {
	stage.Stage
	At     string              // where its recipe is, for errors
	Family string              // of its GPU targets, or "generic"
	Claims map[string][]string // globs by component, which go before the default rules
}

const debugComponent = "dbg"

type rule struct {
	component string
	globs     []string
}

// rules lists who claims what. The first match wins.
func (p *Package) rules() (rules []rule) {
	defaults := []rule{
		{"lib", []string{"**/*.so", "**/*.so.*"}},
		{"run", []string{"bin", "sbin", "libexec", "etc", "share/locale"}},
		{debugComponent, []string{"**/.build-id/**/*.debug"}},
		{"dev", []string{"**/*.a", "**/include", "**/cmake", "**/pkgconfig", "share/aclocal"}},
		{"doc", []string{"share/doc", "share/man", "share/info", "share/licenses"}},
		{"test", nil},
	}
	for _, r := range defaults {
		rules = append(rules, rule{r.component, p.Claims[r.component]})
	}
	return append(rules, defaults...)
}

// members shares out the stage's entries, by component. An empty folder that nothing claims is left out.
func (p *Package) members(binaries Binaries) (map[string][]member, error) {
	rules, members, filled := p.rules(), map[string][]member{}, map[string]bool{}
	var unclaimed []string
	for _, entry := range p.Files {
		filled[path.Dir(entry.Path)] = true
	}
	for _, entry := range p.Files {
		if filled[entry.Path] {
			continue
		}
		i := slices.IndexFunc(rules, func(r rule) bool { return tree.Matches(r.globs, entry.Path) })
		if i < 0 {
			if entry.Kind != tree.Dir {
				unclaimed = append(unclaimed, entry.Path)
			}
			continue
		}
		component, m := rules[i].component, member{Entry: entry, from: entry.Path}
		if binary := binaries[entry.Path]; binary != nil && binary.splittable && component != debugComponent {
			debug := member{Entry: entry, from: entry.Path, form: debugOnly}
			debug.Path, debug.Kind = binary.debugPath(entry.Path), tree.File
			members[debugComponent] = append(members[debugComponent], debug)
			if m.form = stripped; binary.buildID == "" {
				m.form = strippedWithLink
			}
		}
		members[component] = append(members[component], m)
	}
	if len(unclaimed) > 0 {
		return nil, p.unclaimedError(unclaimed)
	}
	return members, nil
}

func (p *Package) unclaimedError(paths []string) error {
	const most = 10
	list := strings.Join(paths[:min(most, len(paths))], "\n  ")
	if len(paths) > most {
		list += fmt.Sprintf("\n  and %d more", len(paths)-most)
	}
	example := paths[0]
	if strings.Count(example, "/") > 1 {
		example = path.Dir(example)
	}
	return fmt.Errorf("%s: %s installs files that no component claims:\n  %s\nClaim them, as in components.run = [%q], or drop them with install.exclude",
		p.At, p.Name, list, example)
}
