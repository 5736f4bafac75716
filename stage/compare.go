package stage

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"rockbuild/internal/tree"
)

// A Difference is a file that two builds of one node do not agree on.
type Difference struct {
	Path  string `json:"path"`
	Cause string `json:"cause"` // the likely one
}

// A Build is a stage or a build tree, with the build directory that it was made in.
type Build struct {
	Dir, BuildDir string
	// IsTree limits the comparison to binaries, since a build system's own files name their directory.
	IsTree bool
}

func (b Build) scan() (tree.Manifest, error) {
	if !b.IsTree {
		return tree.Scan(b.Dir, nil)
	}
	files, err := tree.Scan(b.Dir, func(name string, isDir bool) bool {
		// Of CMake's own folders, only TARGET.dir holds what the project compiled.
		return isDir && (name == "meson-private" || path.Base(path.Dir(name)) == "CMakeFiles" && path.Ext(name) != ".dir")
	})
	return slices.DeleteFunc(files, func(entry tree.Entry) bool { return !entry.Kind.HasContent() || !isBinary(b.Dir+"/"+entry.Path) }), err
}

// isBinary reports whether a file is a program, an object or a library.
func isBinary(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && (string(magic[:]) == elf.ELFMAG || string(magic[:]) == "!<ar")
}

// Compare lists what differs between two builds of one node.
func Compare(first, second Build) (differences []Difference, _ error) {
	before, err := first.scan()
	if err != nil {
		return nil, err
	}
	after, err := second.scan()
	if err != nil {
		return nil, err
	}
	if first.IsTree && len(before)+len(after) == 0 {
		return nil, fmt.Errorf("%s holds no program, library or object to compare. Name another target, or none", first.Dir)
	}
	for _, change := range tree.Diff(before, after) {
		cause := "only one build has it: its name may hold a time or a random number"
		switch {
		case change.Old.Kind == tree.Symlink && change.New.Kind == tree.Symlink:
			cause = fmt.Sprintf("it links to %s in one build and to %s in the other", change.Old.Target, change.New.Target)
		case change.Old.Kind.HasContent() && change.New.Kind.HasContent():
			cause = likelyCause(first, second, change.Path())
		}
		differences = append(differences, Difference{change.Path(), cause})
	}
	return differences, nil
}

func likelyCause(first, second Build, name string) string {
	const mostRead = 64 << 20
	read := func(build Build) []byte {
		file, err := os.Open(build.Dir + "/" + name)
		if err != nil {
			return nil
		}
		defer file.Close()
		data, _ := io.ReadAll(io.LimitReader(file, mostRead))
		return data
	}
	a, b := read(first), read(second)
	if bytes.Contains(a, []byte(first.BuildDir)) {
		return "it holds the path of the build directory: " + textAround(a, bytes.Index(a, []byte(first.BuildDir)))
	}
	if section, ok := differingSection(a, b); ok {
		return "in section " + section.name + ", " + describeBytes(section.first, section.second)
	}
	return describeBytes(a, b)
}

// describeBytes guesses from the first difference.
func describeBytes(a, b []byte) string {
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	one, other := textAround(a, at), textAround(b, at)
	switch {
	case bytes.Equal(a, b):
		return "its permissions differ, or something past its first 64 MiB"
	case bytes.HasPrefix(a, []byte("\x1f\x8b")) && at < 8:
		return "gzip has stored a time: use gzip -n"
	case regexp.MustCompile(`\d\d:\d\d:\d\d|\d{4}-\d\d-\d\d|\b[12]\d{9}`).MatchString(one):
		return fmt.Sprintf("it seems to hold the time of the build, %s against %s: use SOURCE_DATE_EPOCH", one, other)
	case len(one) > 4 && len(other) > 4:
		return fmt.Sprintf("its text differs, %s against %s: perhaps a random number, or an order that depends on the job count", one, other)
	}
	return fmt.Sprintf("it differs from byte %d: perhaps a random number, or an order that depends on the job count", at)
}

// textAround quotes the printable characters around a place.
func textAround(data []byte, at int) string {
	const reach = 60
	printable := func(i int) bool { return i >= 0 && i < len(data) && data[i] >= ' ' && data[i] <= '~' }
	start, end := min(at, len(data)), min(at, len(data))
	for printable(start-1) && at-start < reach {
		start--
	}
	for printable(end) && end-at < 2*reach {
		end++
	}
	return fmt.Sprintf("%q", data[start:end])
}

type sectionPair struct {
	name          string
	first, second []byte
}

// differingSection finds where two ELF files differ. Constants come first, and
// the build id not at all: it follows from the rest.
func differingSection(a, b []byte) (pair sectionPair, found bool) {
	one, oneErr := elf.NewFile(bytes.NewReader(a))
	other, otherErr := elf.NewFile(bytes.NewReader(b))
	if oneErr != nil || otherErr != nil {
		return pair, false
	}
	for _, section := range one.Sections {
		twin := other.Section(section.Name)
		if twin == nil || strings.HasPrefix(section.Name, ".note") || found && section.Name != ".rodata" {
			continue
		}
		first, _ := section.Data()
		second, _ := twin.Data()
		if !bytes.Equal(first, second) {
			pair, found = sectionPair{section.Name, first, second}, true
		}
	}
	return pair, found
}
