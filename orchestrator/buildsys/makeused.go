package buildsys

import (
	"bufio"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"rockbuild/internal/fsx"
)

// basicPrograms shape the output of most builds, often from scripts that no Makefile shows.
func basicPrograms() []string {
	return strings.Fields("sh sed awk grep sort tr cut cat expr find install ar ranlib nm strip")
}

// A makefileScan is what the text of a tree's Makefiles says. It is read before the
// build, so that an upgrade between a failure and its resumption is noticed too.
type makefileScan struct {
	Findings
	usesDestdir bool

	values  map[string][]string // all that any Makefile assigns to each variable
	visited map[string]bool
	scripts map[string]bool // base names of the project's own programs that a rule runs
}

var makeSyntax = sync.OnceValue(func() (syntax struct{ assignment, reference, shellCall, separator, chore, program, path *regexp.Regexp }) {
	syntax.assignment = regexp.MustCompile(`^\s*(?:(?:export|override)\s+)*([\w.-]+)\s*([:+?!]*)=\s*(.*)`)
	syntax.reference = regexp.MustCompile(`\$[({]([\w.-]+)[)}]`)
	syntax.shellCall = regexp.MustCompile(`\$[({]shell\s`)
	syntax.separator = regexp.MustCompile("[;|&`]|\\$[({]shell\\s|(?:^|\\s|\\$\\$)[({]")
	syntax.chore = regexp.MustCompile(`^(dist(dir|check|clean\w*|uninstallcheck)?|\w*clean|(re)?check|uninstall|[cC]?tags|[CG]?TAGS|ID|cscope\w*)([-.][\w.-]*)?\s*:`)
	syntax.program = regexp.MustCompile(`^[a-zA-Z][\w.+-]*$`)
	syntax.path = regexp.MustCompile(`(?:^|[\s"'=<])((?:/[\w.+@-]+){2,})`)
	return syntax
})

func isMakefile(name string) bool {
	lower, ext := strings.ToLower(name), filepath.Ext(name)
	return (strings.HasPrefix(lower, "make") || lower == "gnumakefile" || ext == ".mk" || ext == ".mak" || ext == ".make") &&
		!slices.Contains([]string{".in", ".am", ".c", ".cc", ".cpp", ".h", ".o", ".a", ".so"}, ext)
}

func scanMakefiles(p *Project) (*makefileScan, error) {
	s := &makefileScan{values: map[string][]string{}, visited: map[string]bool{}, scripts: map[string]bool{}}
	s.Programs, s.Sought = basicPrograms(), []string{"/bin/sh"}
	for name, value := range p.Node.Defines {
		s.values[name] = []string{value}
		s.addPaths(value)
	}
	commands, executables := []string{"$(SHELL)"}, []string{}
	err := filepath.WalkDir(p.Build, func(path string, entry fs.DirEntry, err error) error {
		switch ext := filepath.Ext(path); {
		case err != nil || !entry.Type().IsRegular():
			return err
		case isMakefile(entry.Name()) || slices.Contains(p.Node.ConfigureArgs, entry.Name()):
			text, err := os.ReadFile(path)
			commands = append(commands, s.parse(string(text))...)
			return err
		case ext == ".y" || ext == ".l": // make has built-in rules for them
			commands = append(commands, map[string]string{".y": "yacc; $(YACC)", ".l": "lex; $(LEX)"}[ext])
		default:
			executables = append(executables, path)
		}
		return nil
	})
	for _, command := range commands {
		s.addShell(command)
	}
	for _, path := range executables {
		if s.scripts[filepath.Base(path)] {
			s.addInterpreter(path)
		}
	}
	return s, err
}

// parse notes a Makefile's variables, and returns its shell commands, but for those of rules that no build runs.
func (s *makefileScan) parse(text string) (commands []string) {
	syntax, inChore := makeSyntax(), false
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			continue
		}
		s.usesDestdir = s.usesDestdir || strings.Contains(line, "(DESTDIR)") || strings.Contains(line, "{DESTDIR") || strings.Contains(line, "$DESTDIR")
		assignment := syntax.assignment.FindStringSubmatch(line)
		if assignment != nil {
			s.values[assignment[1]] = append(s.values[assignment[1]], assignment[3])
		}
		if line[0] == '\t' {
			if !inChore {
				commands = append(commands, line)
			}
			continue
		}
		inChore = syntax.chore.MatchString(line)
		if at := syntax.shellCall.FindStringIndex(line); at != nil {
			commands = append(commands, line[at[1]:])
		} else if assignment != nil && assignment[2] == "!" {
			commands = append(commands, assignment[3])
		} else if assignment == nil && !inChore { // a rule or an include
			rule, recipe, _ := strings.Cut(line, ";")
			commands = append(commands, ": "+rule, recipe)
		}
	}
	return commands
}

// addShell notes the programs that some shell text starts, and the host files that it names.
func (s *makefileScan) addShell(text string) {
	syntax := makeSyntax()
	s.addFiles(text)
	for _, command := range syntax.separator.Split(strings.TrimLeft(text, "\t @+-"), -1) {
		for word := range strings.FieldsSeq(command) {
			word = strings.Trim(word, `@"'`)
			if reference := syntax.reference.FindStringSubmatch(word); reference != nil && strings.HasPrefix(word, reference[0]) {
				s.expand("run", reference[1], s.addShell)
				if word = word[len(reference[0]):]; word == "" && !s.namesProgram(reference[1]) {
					continue // such as $(Q), which only silences
				}
				s.scripts[filepath.Base(word)] = true
				word, _ = strings.CutPrefix(word, "/")
			}
			word = strings.TrimRight(word, ")}")
			if strings.Contains(word, "=") || slices.Contains([]string{"", "if", "then", "else", "elif", "do", "while", "!", "exec", "env", "xargs"}, word) {
				continue
			}
			if s.scripts[filepath.Base(word)] = true; syntax.program.MatchString(word) && !isShellWord(word) {
				s.Programs = append(s.Programs, word)
			}
			break
		}
	}
}

func (s *makefileScan) namesProgram(variable string) bool {
	values, known := s.values[variable]
	return !known && len(variable) > 1 || slices.ContainsFunc(values, func(value string) bool {
		return value != "" && !strings.ContainsAny(value[:1], "@$") && !strings.HasSuffix(value, ";")
	})
}

func isShellWord(word string) bool {
	return slices.Contains(strings.Fields("cd echo printf test true false for done fi case esac exit set export eval read shift break continue"), word)
}

// addFiles notes the absolute paths in some text and in the variables that it refers to.
func (s *makefileScan) addFiles(text string) {
	s.addPaths(text)
	for _, reference := range makeSyntax().reference.FindAllStringSubmatch(text, -1) {
		s.expand("name", reference[1], s.addFiles)
	}
}

// expand hands each value of a variable to add, once for each purpose.
func (s *makefileScan) expand(purpose, variable string, add func(string)) {
	if key := purpose + " " + variable; !s.visited[key] {
		s.visited[key] = true
		for _, value := range s.values[variable] {
			add(value)
		}
	}
}

// addPaths notes the absolute paths in some text.
func (f *Findings) addPaths(text string) {
	for _, match := range makeSyntax().path.FindAllStringSubmatch(text, -1) {
		f.Sought = append(f.Sought, filepath.Clean(match[1]))
	}
}

// addInterpreter notes the program in a script's first line.
func (f *Findings) addInterpreter(script string) {
	file, err := os.Open(script)
	if err != nil {
		return
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	rest, isScript := strings.CutPrefix(string(line), "#!")
	if words := strings.Fields(rest); isScript && len(words) > 0 && fsx.Exists(words[0]) {
		if f.addPaths(words[0]); filepath.Base(words[0]) == "env" {
			f.Programs = append(f.Programs, words[len(words)-1])
		}
	}
}
