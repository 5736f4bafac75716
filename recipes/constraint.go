package recipes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// A need is a dependency or a tool, and the versions of it that will do.
type need struct {
	ref
	constraint string // as typed; empty for any version
	bounds     version.Constraints
	same       int // how many leading parts must equal those of the user's version
}

func (n *need) read(value any, _ origin, at Position) error {
	text, err := asText(value)
	if err == nil {
		*n, err = parseNeed(text)
	}
	n.At = at
	return err
}

func parseNeed(text string) (n need, err error) {
	text = strings.TrimSpace(text)
	end := strings.IndexAny(text+" ", " <>=!~")
	n.Name, n.constraint = text[:end], strings.TrimSpace(text[end:])
	n.same = slices.Index([]string{"", "same major", "same minor", "same version"}, n.constraint)
	if n.same < 0 {
		n.same = 0
		n.bounds, err = version.NewConstraint(n.constraint)
	}
	if err != nil || !isName(n.Name) {
		return n, fmt.Errorf(`has %q. Write a name and perhaps a constraint: "zlib", "zlib >= 1.2, < 2", "zlib ~> 1.2.0" or "zlib same minor"`, text)
	}
	return n, nil
}

func (n need) String() string { return strings.TrimSpace(n.Name + " " + n.constraint) }

// allows reports whether the version offered will do for a user of version own.
func (n need) allows(offered, own string) bool {
	if n.constraint == "" || n.same > 0 && offered == own {
		return true
	}
	v, err := version.NewVersion(offered)
	if err != nil {
		return false
	}
	if n.same == 0 {
		return n.bounds.Check(v)
	}
	mine, err := version.NewVersion(own)
	if n.same == 3 {
		return err == nil && v.Equal(mine)
	}
	return err == nil && slices.Equal(v.Segments64()[:n.same], mine.Segments64()[:n.same])
}

// newestFirst orders releases. Those that are no version number come last.
func newestFirst(a, b string) int {
	va, errA := version.NewVersion(a)
	vb, errB := version.NewVersion(b)
	switch {
	case errA == nil && errB == nil && !va.Equal(vb):
		return vb.Compare(va)
	case errA == nil && errB != nil:
		return -1
	case errA != nil && errB == nil:
		return 1
	}
	return strings.Compare(a, b)
}

// A condition holds if all of its terms do. It is written "test, !cuda, version >= 7".
type condition []term

type term struct {
	need    // an option's name, or "version" and a constraint
	negated bool
}

func parseCondition(text string) (condition, error) {
	var c condition
	for word := range strings.SplitSeq(text, ",") {
		word, negated := strings.CutPrefix(strings.TrimSpace(word), "!")
		n, err := parseNeed(word)
		if err != nil || n.same > 0 || (n.Name == "version") != (n.constraint != "") {
			return nil, fmt.Errorf(`%q is no condition. Write terms such as "test", "!test" or "version >= 7", with commas between`, text)
		}
		c = append(c, term{n, negated})
	}
	return c, nil
}

func (c condition) holds(options map[string]bool, release string) bool {
	return !slices.ContainsFunc(c, func(t term) bool {
		return t.negated == (options[t.Name] || t.Name == "version" && t.allows(release, ""))
	})
}

// A rule limits how a recipe's options combine. Each entry is a condition.
type rule struct {
	At          Position
	If          string   `toml:"if"`
	AllOf       []string `toml:"all_of"`
	AnyOf       []string `toml:"any_of"`
	OneOf       []string `toml:"one_of"`
	AtMostOneOf []string `toml:"at_most_one_of"`
}

func (r rule) conditions() []string {
	all := slices.Concat(r.AllOf, r.AnyOf, r.OneOf, r.AtMostOneOf)
	if r.If != "" {
		all = append(all, r.If)
	}
	return all
}

// broken says what the rule demands, if the options do not meet it.
func (r rule) broken(options map[string]bool, release string) string {
	count := func(conditions ...string) (n int) {
		for _, text := range conditions {
			if c, _ := parseCondition(text); c.holds(options, release) { // Load has reported bad ones.
				n++
			}
		}
		return n
	}
	demand := func(amount string, list []string) string {
		if r.If != "" {
			return fmt.Sprintf("%s of %s when %s", amount, strings.Join(list, ", "), r.If)
		}
		return amount + " of " + strings.Join(list, ", ")
	}
	switch {
	case r.If != "" && count(r.If) == 0:
	case count(r.AllOf...) < len(r.AllOf):
		return demand("all", r.AllOf)
	case r.AnyOf != nil && count(r.AnyOf...) == 0:
		return demand("at least one", r.AnyOf)
	case r.OneOf != nil && count(r.OneOf...) != 1:
		return demand("exactly one", r.OneOf)
	case count(r.AtMostOneOf...) > 1:
		return demand("at most one", r.AtMostOneOf)
	}
	return ""
}
