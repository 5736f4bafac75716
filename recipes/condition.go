package recipes

import (
	"fmt"
	"slices"
	"strings"
)

// A condition holds if all of its terms do. It is written "test, !cuda, version >= 7, gpu gfx90a".
type condition []term

type term struct {
	need           // an option's name, or "version" and a constraint
	gpu     string // or else a target or family, of which the node must have a target
	negated bool
}

func parseCondition(text string) (condition, error) {
	var c condition
	for word := range strings.SplitSeq(text, ",") {
		word, negated := strings.CutPrefix(strings.TrimSpace(word), "!")
		if words := strings.Fields(word); len(words) == 2 && words[0] == "gpu" {
			c = append(c, term{gpu: words[1], negated: negated})
			continue
		}
		n, err := parseNeed(word)
		if err != nil || n.same > 0 || (n.Name == "version") != (n.constraint != "") {
			return nil, fmt.Errorf(`%q is no condition. Write terms such as "test", "!test", "version >= 7" or "gpu gfx90a", with commas between`, text)
		}
		c = append(c, term{need: n, negated: negated})
	}
	return c, nil
}

func (c condition) holds(v *variant) bool {
	return !slices.ContainsFunc(c, func(t term) bool { return t.matches(v) == t.negated })
}

func (t term) matches(v *variant) bool {
	switch {
	case t.gpu != "":
		return slices.ContainsFunc(v.targets, func(target string) bool { return v.recipe.gpus.includes(t.gpu, target) })
	case t.Name == "version":
		return t.allows(v.version, "")
	}
	return v.options[t.Name]
}

func (c condition) namesGPU() bool {
	return slices.ContainsFunc(c, func(t term) bool { return t.gpu != "" })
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
func (r rule) broken(v *variant) string {
	count := func(conditions ...string) (n int) {
		for _, text := range conditions {
			if c, _ := parseCondition(text); c.holds(v) { // Load has reported bad ones.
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
