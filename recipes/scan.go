package recipes

import (
	"strconv"
	"strings"
)

// maxNesting bounds the depth of keys and values, on which the TOML parser recurses.
const maxNesting = 32

// A place is the line of a TOML key or array element, and the places of what it holds.
type place struct {
	line   int
	inside map[string]*place // by key, or by index
	tables int               // the number of [[tables]] so far
}

// at returns the place of a key or index, or p itself if that is not known.
func (p *place) at(key string) *place {
	if child := p.inside[key]; child != nil {
		return child
	}
	return p
}

func (p *place) enter(key string, line int) *place {
	if p.inside == nil {
		p.inside = map[string]*place{}
	}
	if p.inside[key] == nil {
		p.inside[key] = &place{line: line}
	}
	return p.inside[key]
}

// A scanner finds the two things that the TOML parser does not keep: the line
// of each key, and the spelling of each number. It judges no syntax.
type scanner struct {
	text    string
	next    int
	line    int
	out     strings.Builder
	copied  int
	tooDeep int // the line that passes maxNesting
}

// scan returns text with quotes around each number that is not a plain integer,
// so that 1.10 and 0xFF stay as typed, and the places of its keys.
func scan(text string) (quoted string, root *place, tooDeep int) {
	s := scanner{text: text, line: 1}
	root = &place{line: 1}
	for table := root; s.skipBlank(); {
		if !s.take("[") {
			s.pair(table, 0)
			continue
		}
		array := s.take("[")
		table, _ = s.key(root, 0)
		if array {
			table.tables++
			table = table.enter(strconv.Itoa(table.tables-1), s.line)
		}
		s.until("\n")
	}
	return s.out.String() + text[s.copied:], root, s.tooDeep
}

func (s *scanner) take(prefix string) bool {
	found := strings.HasPrefix(s.text[s.next:], prefix)
	if found {
		s.next += len(prefix)
	}
	return found
}

func (s *scanner) until(stops string) string {
	rest := s.text[s.next:]
	if end := strings.IndexAny(rest, stops); end >= 0 {
		rest = rest[:end]
	}
	s.next += len(rest)
	return rest
}

// skipBlank passes spaces, commas and comments, and reports whether text is left.
func (s *scanner) skipBlank() bool {
	for s.next < len(s.text) && s.tooDeep == 0 {
		switch s.text[s.next] {
		case '\n':
			s.line++
			s.next++
		case ' ', '\t', '\r', ',':
			s.next++
		case '#':
			s.until("\n")
		default:
			return true
		}
	}
	return false
}

// quotedText passes a string of any of the four kinds, if one is next.
func (s *scanner) quotedText() (string, bool) {
	for _, quote := range [...]string{`"""`, `'''`, `"`, `'`} {
		if !s.take(quote) {
			continue
		}
		start, end := s.next, s.next
		for s.next < len(s.text) && !s.take(quote) {
			if quote[0] == '"' && s.text[s.next] == '\\' {
				s.next++
			}
			s.next = min(s.next+1, len(s.text))
			end = s.next
		}
		for len(quote) == 3 && s.take(quote[:1]) {
			end++
		}
		s.line += strings.Count(s.text[start:end], "\n")
		return s.text[start:end], true
	}
	return "", false
}

func (s *scanner) key(p *place, depth int) (*place, int) {
	for s.skipBlank() && s.within(depth) {
		name, quoted := s.quotedText()
		if !quoted {
			name = s.until(" \t\r\n.=]")
		}
		if p.tables > 0 {
			p = p.at(strconv.Itoa(p.tables - 1))
		}
		p = p.enter(name, s.line)
		depth++
		if !s.skipBlank() || !s.take(".") {
			break
		}
	}
	return p, depth
}

func (s *scanner) pair(table *place, depth int) {
	start := s.next
	p, depth := s.key(table, depth)
	if s.take("=") && s.skipBlank() {
		s.value(p, depth)
	} else if s.next == start {
		s.next++
	}
}

func (s *scanner) value(p *place, depth int) {
	switch {
	case !s.within(depth):
	case s.take("["):
		for i := 0; s.skipBlank() && !s.take("]"); i++ {
			s.value(p.enter(strconv.Itoa(i), s.line), depth+1)
		}
	case s.take("{"):
		for s.skipBlank() && !s.take("}") {
			s.pair(p, depth)
		}
	default:
		if _, quoted := s.quotedText(); !quoted {
			s.bareValue()
		}
	}
}

func (s *scanner) bareValue() {
	start := s.next
	word := s.until(" \t\r\n,]}#'")
	if word == "" {
		s.next++
		return
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil && strconv.FormatInt(n, 10) == word {
		return
	}
	if strings.ContainsAny(word[:1], "+-0123456789") {
		s.out.WriteString(s.text[s.copied:start] + "'" + word + "'")
		s.copied = s.next
	}
}

func (s *scanner) within(depth int) bool {
	if depth > maxNesting {
		s.tooDeep = s.line
	}
	return s.tooDeep == 0
}
