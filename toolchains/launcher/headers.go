package launcher

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A searchPath lists the folders in which the preprocessor looks, by their rank.
type searchPath struct{ quoted, user, system []string }

func (c *command) searchPath() searchPath {
	return searchPath{
		quoted: c.includeDirs["-iquote"],
		user:   slices.Concat(c.includeDirs["-I"], pathList("CPATH")),
		system: slices.Concat(c.includeDirs["-isystem"], pathList("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), c.IncludeDirs, c.includeDirs["-idirafter"]),
	}
}

// headers notes where the preprocessor looked before it found each of files, and where for those it did not find.
func (s *survey) headers(in *invocation, files []string, search searchPath, notFound []string) {
	system := s.absolutes(search.system)
	user := slices.DeleteFunc(s.absolutes(search.user), func(dir string) bool { return slices.Contains(system, dir) })
	angled := slices.Concat(user, system)
	dirs := slices.Concat(s.absolutes(search.quoted), angled)

	// A quoted name is first tried beside the file that holds it. Where a macro gives the name, it could be any.
	var computing []string
	scan := func(dir string, text []byte) {
		for _, ref := range references(text) {
			switch {
			case ref.kind == embedded:
				s.embeds = true
				s.find(append([]string{s.cwd}, dirs...), ref.name)
			case ref.name == "":
				computing = append(computing, dir)
			case ref.kind == askedNext:
				s.asked = true
				for _, dir := range dirs {
					s.find([]string{dir}, ref.name)
				}
			case ref.kind == asked || strings.Contains(ref.name, "../"):
				s.asked = s.asked || ref.kind == asked
				if !ref.quoted {
					s.find(angled, ref.name)
				} else {
					s.find(append([]string{dir}, dirs...), ref.name)
				}
			case ref.quoted:
				s.look(dir, ref.name)
			}
		}
	}
	scan(s.cwd, in.stdin)
	var text bytes.Buffer
	for _, path := range files {
		if file, err := os.Open(path); err == nil {
			text.Reset()
			_, _ = io.Copy(&text, struct{ io.Reader }{file})
			_ = file.Close()
			scan(filepath.Dir(path), text.Bytes())
		}
	}
	for _, name := range in.forced {
		s.look(s.cwd, name)
	}
	computing = unique(computing)
	for _, name := range notFound {
		for _, dir := range slices.Concat(computing, dirs) {
			s.look(dir, name)
		}
	}
	// A depfile does not say by which name a header was found, so each folder that holds it counts.
	for _, path := range files {
		if slices.ContainsFunc(in.sources, func(source source) bool { return s.absolute(source.path) == path }) {
			continue
		}
		for i, dir := range dirs {
			if len(path) > len(dir) && path[len(dir)] == '/' && strings.HasPrefix(path, dir) {
				for _, earlier := range slices.Concat(computing, dirs[:i]) {
					s.look(earlier, path[len(dir)+1:])
				}
			}
		}
	}
}

// A reference is a place where a source names another file.
type reference struct {
	kind   referenceKind
	name   string // empty if a macro gives it
	quoted bool
}

type referenceKind int

const (
	included  referenceKind = iota
	asked                   // __has_include
	askedNext               // __has_include_next
	embedded                // the assembler's .incbin and .include
)

// references finds them all, also those in comments and in branches not taken.
func references(text []byte) (found []reference) {
	// Projects wrap the operator in macros such as FMT_HAS_INCLUDE.
	if wrapper := []byte("HAS_INCLUDE("); bytes.Contains(text, wrapper) {
		text = bytes.ReplaceAll(text, wrapper, []byte("__has_include("))
	}
	for at := 0; ; {
		skip := bytes.Index(text[at:], []byte("inc"))
		if skip < 0 {
			return found
		}
		before, rest := text[:at+skip], text[at+skip:]
		at += skip + len("inc")
		word := rest[:len(rest)-len(bytes.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz_"))]
		if w := string(word); w != "include" && w != "include_next" && w != "incbin" {
			continue
		}
		operand := bytes.TrimLeft(rest[len(word):], " \t")
		var ref reference
		switch {
		case bytes.HasSuffix(before, []byte("__has_")) && bytes.HasPrefix(operand, []byte("(")):
			ref.kind, operand = asked, bytes.TrimLeft(operand[1:], " \t")
			if string(word) == "include_next" {
				ref.kind = askedNext
			}
		case bytes.HasSuffix(before, []byte(".")):
			operand = bytes.TrimPrefix(operand, []byte(`\`))
			if string(word) != "incbin" && !bytes.HasPrefix(operand, []byte(`"`)) {
				continue
			}
			ref.kind = embedded
		case string(bytes.TrimSpace(before[bytes.LastIndexByte(before, '\n')+1:])) != "#":
			continue
		}
		if len(operand) > 0 && (operand[0] == '"' || operand[0] == '<') {
			if end := bytes.IndexAny(operand[1:], "\">\\\n"); end > 0 {
				ref.name, ref.quoted = string(operand[1:1+end]), operand[0] == '"'
			}
		}
		found = append(found, ref)
	}
}

// missingHeaders returns the names that a failed compile says it did not find.
func missingHeaders(result *outcome) (names []string) {
	if result.code == 0 {
		return nil
	}
	for line := range strings.Lines(withoutColours(string(result.stderr))) {
		_, message, _ := strings.Cut(strings.TrimSpace(line), "error: ")
		if name, ok := strings.CutSuffix(message, ": No such file or directory"); ok {
			names = append(names, name)
		} else if name, _, ok := strings.Cut(message, "' file not found"); ok {
			names = append(names, strings.TrimPrefix(name, "'"))
		}
	}
	return names
}

func withoutColours(text string) string {
	parts := strings.Split(text, "\x1b[")
	for i, part := range parts[1:] {
		parts[i+1] = part[strings.IndexAny(part, "mK")+1:]
	}
	return strings.Join(parts, "")
}
