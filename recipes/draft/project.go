package draft

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxValue keeps a variable that is built from itself from growing without end.
const maxValue = 4096

// A project is what a CMake project's files say, read in CMake's order but not run.
type project struct {
	name, version, description string
	installs                   bool
	provides                   []string
	packages, languages        []use

	variables map[string]string
	options   map[string]bool // their defaults
	seen      map[string]bool
}

// A use is a package or language that the project asks for. It is off if the options' defaults rule the call out.
type use struct {
	name string
	off  bool
}

// A branch is an open if. It is taken once one of its conditions is known to hold.
type branch struct{ off, taken bool }

func readProject(dir string) (*project, error) {
	p := &project{options: map[string]bool{}, seen: map[string]bool{}, variables: map[string]string{"CMAKE_SOURCE_DIR": dir, "PROJECT_SOURCE_DIR": dir}}
	return p, p.read(filepath.Join(dir, "CMakeLists.txt"), dir, false)
}

// read follows one file. folder is that of the nearest CMakeLists.txt.
func (p *project) read(path, folder string, off bool) error {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || p.seen[real] {
		return err
	}
	text, err := os.ReadFile(real)
	p.seen[real] = true
	var branches []branch
	for c := range commands(string(text)) {
		p.variables["CMAKE_CURRENT_SOURCE_DIR"], p.variables["CMAKE_CURRENT_LIST_DIR"] = folder, filepath.Dir(path)
		for i, arg := range c.args {
			c.args[i] = p.expand(arg)
		}
		switch last := len(branches) - 1; {
		case c.name == "if":
			branches = append(branches, p.enter(branch{}, c.args))
		case (c.name == "elseif" || c.name == "else") && last >= 0:
			branches[last] = p.enter(branches[last], map[string][]string{"elseif": c.args}[c.name])
		case c.name == "endif" && last >= 0:
			branches = branches[:last]
		case len(c.args) > 0:
			p.note(c, folder, off || slices.ContainsFunc(branches, func(b branch) bool { return b.off }))
		}
	}
	return err
}

// enter decides the conditions OPTION and NOT OPTION. Any other may hold.
func (p *project) enter(before branch, condition []string) branch {
	name, negated := strings.CutPrefix(strings.Join(condition, " "), "NOT ")
	on, known := p.options[name]
	return branch{off: before.taken || known && on == negated, taken: before.taken || known && on != negated}
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[\w.+-]+\}`) })

// expand leaves a reference to an unknown variable as it is.
func (p *project) expand(text string) string {
	text = reference().ReplaceAllStringFunc(text, func(ref string) string { return cmp.Or(p.variables[ref[2:len(ref)-1]], ref) })
	return text[:min(len(text), maxValue)]
}

func (p *project) note(c command, folder string, off bool) {
	first, rest := c.args[0], c.args[1:]
	switch c.name {
	case "project":
		if p.variables["PROJECT_NAME"] = first; p.name == "" {
			p.name, p.version, p.description = first, after("VERSION", rest), after("DESCRIPTION", rest)
			p.variables["CMAKE_PROJECT_NAME"] = first
		}
		fallthrough
	case "enable_language":
		for i, language := range c.args {
			if i > 0 || c.name != "project" {
				p.languages = append(p.languages, use{language, off})
			}
		}
	case "option":
		p.options[first] = len(rest) > 1 && slices.Contains([]string{"ON", "TRUE", "YES", "Y", "1"}, strings.ToUpper(rest[1]))
		if len(rest) > 1 && strings.Contains(rest[1], "${") {
			delete(p.options, first)
		}
	case "set":
		if end := slices.Index(rest, "CACHE"); end >= 0 {
			rest = rest[:end]
		}
		if !off {
			p.variables[first] = strings.Join(rest, ";")
			delete(p.options, first)
		}
	case "list":
		if len(rest) > 1 && slices.Contains([]string{"APPEND", "PREPEND", "INSERT"}, first) {
			p.variables[rest[0]] += ";" + strings.Join(rest[1:], ";")
		}
	case "find_package":
		p.packages = append(p.packages, use{first, off})
	case "add_subdirectory":
		_ = p.read(filepath.Join(below(folder, first), "CMakeLists.txt"), below(folder, first), off) // it may be generated
	case "include":
		_ = p.read(below(folder, first), folder, off)
		for modules := range strings.SplitSeq(p.variables["CMAKE_MODULE_PATH"], ";") {
			_ = p.read(filepath.Join(below(folder, modules), first+".cmake"), folder, off)
		}
	case "install", "rocm_install", "rocm_install_targets":
		if p.installs = p.installs || !off; !off {
			p.notePackageFiles(c.args)
		}
	}
}

var packageFile = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|/)([\w.+-]+)(?:Config|-config)\.cmake$`) })

func (p *project) notePackageFiles(args []string) {
	if args[0] == "EXPORT" && !slices.Contains(args, "FILE") && len(args) > 1 {
		args = []string{args[1] + ".cmake"}
	}
	for _, arg := range args {
		if match := packageFile().FindStringSubmatch(arg); match != nil {
			p.provides = append(p.provides, match[1])
		}
	}
}

// after returns the word that follows a keyword, unless it holds an unknown variable.
func after(keyword string, words []string) string {
	if i := slices.Index(words, keyword); i >= 0 && i+1 < len(words) && !strings.Contains(words[i+1], "${") {
		return words[i+1]
	}
	return ""
}

func below(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}
