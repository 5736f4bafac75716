package draft

import (
	"slices"
	"strings"
)

// A truth is what is known of a condition without running CMake. Its order makes AND the least of two, and OR the greatest.
type truth int

const (
	no truth = iota - 1
	perhaps
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

// unknown marks a value that only CMake can tell. Like an unexpanded reference, it holds "${".
const unknown = "${?}"

func isKnown(value string) bool { return !strings.Contains(value, "${") }

// constant gives the truth of one of CMake's words for true and false.
func constant(word string) (_ truth, isConstant bool) {
	word = strings.ToUpper(word)
	if slices.Contains([]string{"ON", "TRUE", "YES", "Y", "1"}, word) {
		return yes, true
	}
	return no, slices.Contains([]string{"OFF", "FALSE", "NO", "N", "0", "IGNORE", "NOTFOUND", ""}, word) || strings.HasSuffix(word, "-NOTFOUND")
}

// A condition is the words of an if that are still to be read.
type condition struct {
	words []string
	*project
}

func (c *condition) take(word string) bool {
	found := len(c.words) > 0 && c.words[0] == word
	if found {
		c.words = c.words[1:]
	}
	return found
}

// evaluate reads up to a closing parenthesis. As in CMake, AND and OR have the same rank.
func (c *condition) evaluate() truth {
	for result := c.operand(); ; {
		switch {
		case c.take("AND"):
			result = min(result, c.operand())
		case c.take("OR"):
			result = max(result, c.operand())
		default:
			return result
		}
	}
}

func (c *condition) operand() truth {
	if c.take("NOT") {
		return -c.operand()
	} else if c.take("(") {
		defer c.take(")")
		return c.evaluate()
	}
	end := slices.IndexFunc(c.words, func(word string) bool { return word == "AND" || word == "OR" || word == ")" })
	if end < 0 {
		end = len(c.words)
	}
	test := c.words[:end]
	c.words = c.words[end:]
	switch {
	case slices.ContainsFunc(test, func(word string) bool { return c.doubted[word] }):
	case len(test) == 1:
		return c.truthOfWord(test[0])
	case len(test) == 2 && test[0] == "DEFINED" && isKnown(test[1]):
		_, isSet := c.variables[test[1]]
		if isSet || !strings.HasPrefix(test[1], "CMAKE_") && !strings.HasSuffix(test[1], "_FOUND") {
			return truthOf(isSet)
		}
	case len(test) == 3 && test[1] == "STREQUAL":
		left, right := c.valueOf(test[0]), c.valueOf(test[2])
		// An unknown word on the left is more likely a variable of CMake's than a text.
		if isKnown(left) && isKnown(right) && (left != test[0] || left == right || strings.HasPrefix(left, "/")) {
			return truthOf(left == right)
		}
	}
	return perhaps
}

func (c *condition) valueOf(word string) string {
	if value, isSet := c.variables[word]; isSet {
		return value
	}
	return word
}

func (c *condition) truthOfWord(word string) truth {
	if result, isConstant := constant(word); isConstant {
		return result
	}
	value, isSet := c.variables[word]
	isSwitch := strings.HasPrefix(word, "BUILD_") // only the user would set it; others may come from a search or a check
	if result, isConstant := constant(value); !isSet && !isSwitch || !isKnown(value) {
		return perhaps
	} else if isConstant {
		return result
	}
	return yes
}
