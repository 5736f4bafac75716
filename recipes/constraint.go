package recipes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"rockbuild/internal/once"
)

// parsedVersions spares the search from parsing the same few texts again and again.
var parsedVersions once.Map[string, *version.Version]

func parseVersion(text string) (*version.Version, error) {
	return parsedVersions.Do(text, func() (*version.Version, error) { return version.NewVersion(text) })
}

// A need is a dependency or a tool, and the versions of it that will do.
type need struct {
	ref
	constraint string // as typed; empty for any version
	bounds     version.Constraints
	same       int // how many leading parts must equal those of the user's version
}

const sameVersion = 3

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
	v, err := parseVersion(offered)
	if err != nil {
		return false
	}
	if n.same == 0 {
		return n.bounds.Check(v)
	}
	mine, err := parseVersion(own)
	if n.same == sameVersion {
		return err == nil && v.Equal(mine)
	}
	return err == nil && slices.Equal(v.Segments64()[:n.same], mine.Segments64()[:n.same])
}

// newestFirst orders releases. Those that are no version number come last.
func newestFirst(a, b string) int {
	va, errA := parseVersion(a)
	vb, errB := parseVersion(b)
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
