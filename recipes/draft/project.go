package draft

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxValue keeps a variable that is built from itself from growing without end.
const maxValue = 4096

// mostCommands and deepestCall end the reading of a project whose functions call themselves.
const mostCommands, deepestCall = 1_000_000, 32

// A project is what a CMake project's files say, read in CMake's order but not run.
type project struct {
	name, version, description   string
	installs                     bool
	provides, options            []string
	packages, languages, fetched []use

	variables map[string]string
	doubted   map[string]bool      // variables
	functions map[string][]command // and macros, each from the command that opens it
	seen      map[string]bool
	steps     int
}

// A use is a package or language that the project asks for. It is off if the options' defaults rule the call out.
type use struct {
	name string
	off  bool
}

// A place is where commands are read.
type place struct {
	folder string // of the nearest CMakeLists.txt
	list   string // the file's own folder
	runs   truth
	depth  int
}

// A branch is an open if. taken says whether it or an earlier one runs.
type branch struct{ runs, taken truth }

// readProject takes the values that cache variables have from the start.
func readProject(dir string, cache map[string]string) (*project, error) {
	p := &project{functions: map[string][]command{}, seen: map[string]bool{}, doubted: map[string]bool{}, variables: map[string]string{
		"CMAKE_SOURCE_DIR": dir, "CMAKE_SYSTEM_NAME": "Linux", "UNIX": "1", "LINUX": "1", "PROJECT_IS_TOP_LEVEL": "1", "HIP_COMPILER": "clang",
	}}
	for _, platform := range []string{"WIN32", "MSVC", "APPLE", "ANDROID", "CYGWIN", "MINGW", "EMSCRIPTEN", "CMAKE_CROSSCOMPILING"} {
		p.variables[platform] = ""
	}
	maps.Copy(p.variables, cache)
	return p, p.read(filepath.Join(dir, "CMakeLists.txt"), place{folder: dir, runs: yes})
}

// read follows one file.
func (p *project) read(path string, at place) error {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || p.seen[real] {
		return err
	}
	text, err := os.ReadFile(real)
	p.seen[real], at.list = true, filepath.Dir(path)
	p.follow(slices.Collect(commands(string(text))), at)
	return err
}

func (p *project) follow(list []command, at place) {
	var branches []branch
	for ; len(list) > 0 && p.steps < mostCommands; list, p.steps = list[1:], p.steps+1 {
		p.variables["CMAKE_CURRENT_SOURCE_DIR"], p.variables["CMAKE_CURRENT_LIST_DIR"] = at.folder, at.list
		c, here := command{list[0].name, nil}, at
		for _, arg := range list[0].args {
			c.args = append(c.args, p.expand(arg))
		}
		for _, b := range branches {
			here.runs = min(here.runs, b.runs)
		}
		switch last := len(branches) - 1; {
		case c.name == "if":
			branches = append(branches, p.enter(branch{taken: no}, c.args))
		case c.name == "elseif" && last >= 0:
			branches[last] = p.enter(branches[last], c.args)
		case c.name == "else" && last >= 0:
			branches[last] = p.enter(branches[last], []string{"ON"})
		case c.name == "endif" && last >= 0:
			branches = branches[:last]
		case c.name == "return":
			at.runs = min(at.runs, -here.runs)
		case (c.name == "function" || c.name == "macro") && len(c.args) > 0:
			end := slices.IndexFunc(list, func(other command) bool { return other.name == "end"+c.name })
			p.functions[strings.ToLower(c.args[0])], list = list[:max(end, 1)], list[max(end, 0):]
		default:
			if len(c.args) > 0 {
				p.note(c, here)
			}
			p.call(c, here)
		}
	}
}

func (p *project) enter(before branch, words []string) branch {
	holds := (&condition{words, p}).evaluate()
	return branch{runs: min(holds, -before.taken), taken: max(holds, before.taken)}
}

// call follows a function or macro of the project's own.
func (p *project) call(c command, at place) {
	body := p.functions[c.name]
	if at.depth++; body == nil || at.depth > deepestCall {
		return
	}
	parameters := body[0].args[1:]
	given := map[string]string{"ARGV": strings.Join(c.args, ";"), "ARGN": strings.Join(c.args[min(len(parameters), len(c.args)):], ";")}
	for i, name := range parameters[:min(len(parameters), len(c.args))] {
		given[name] = c.args[i]
	}
	for name, value := range given {
		if outer, isSet := p.variables[name]; isSet {
			defer func() { p.variables[name] = outer }()
		}
		p.variables[name] = value
	}
	p.follow(body[1:], at)
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[\w.+-]+\}`) })

// expand leaves a reference to an unknown variable as it is.
func (p *project) expand(text string) string {
	text = reference().ReplaceAllStringFunc(text, func(ref string) string {
		if value, isSet := p.variables[ref[2:len(ref)-1]]; isSet {
			return value
		}
		return ref
	})
	return text[:min(len(text), maxValue)]
}

// set keeps the first value of a variable that a command may or may not set, as the best guess for file names. No condition goes by it.
func (p *project) set(name, value string, runs truth) {
	old, isSet := p.variables[name]
	if runs == yes || runs == perhaps && !isSet {
		p.variables[name] = value
	}
	if runs == yes || runs == perhaps && (!isSet || old != value) {
		p.doubted[name] = runs == perhaps
	}
}

// setDefault is for a cache variable, which keeps any value that it has.
func (p *project) setDefault(name, value string, runs truth) {
	if _, isSet := p.variables[name]; !isSet && runs != no {
		p.variables[name] = value
	}
}

func (p *project) note(c command, at place) {
	first, rest, off := c.args[0], c.args[1:], at.runs == no
	switch c.name {
	case "project":
		if p.variables["PROJECT_NAME"], p.variables["PROJECT_SOURCE_DIR"] = first, at.folder; p.name == "" {
			p.name, p.version, p.description = first, after("VERSION", rest), after("DESCRIPTION", rest)
			p.variables["CMAKE_PROJECT_NAME"] = first
		}
		p.languages = append(p.languages, uses(rest, off)...)
	case "enable_language":
		p.languages = append(p.languages, uses(c.args, off)...)
	case "option":
		if !off {
			p.options = append(p.options, first)
		}
		p.setDefault(first, append(rest, "OFF", "OFF")[1], at.runs)
	case "cmake_dependent_option":
		if len(rest) == 4 {
			applies := (&condition{strings.Fields(strings.ReplaceAll(rest[2], ";", " AND ")), p}).evaluate()
			p.setDefault(first, map[truth]string{yes: rest[1], perhaps: unknown, no: rest[3]}[applies], at.runs)
		}
	case "set":
		end := slices.IndexFunc(append(rest, "CACHE"), func(word string) bool { return word == "CACHE" || word == "PARENT_SCOPE" })
		if value := strings.Join(rest[:end], ";"); slices.Contains(rest, "CACHE") && !slices.Contains(rest, "FORCE") && !slices.Contains(rest, "INTERNAL") {
			p.setDefault(first, value, at.runs)
		} else {
			p.set(first, value, at.runs)
		}
	case "list":
		if len(rest) > 1 && slices.Contains([]string{"APPEND", "PREPEND", "INSERT"}, first) {
			p.variables[rest[0]] += ";" + strings.Join(rest[1:], ";")
		}
	case "string":
		if change := map[string]func(string) string{"TOLOWER": strings.ToLower, "TOUPPER": strings.ToUpper}[first]; change != nil && len(rest) == 2 {
			p.set(rest[1], change(rest[0]), at.runs)
		}
	case "find_package":
		p.packages = append(p.packages, use{first, off})
	case "fetchcontent_makeavailable":
		p.fetched = append(p.fetched, uses(c.args, off)...)
	case "add_subdirectory":
		at.folder = below(at.folder, first)
		_ = p.read(filepath.Join(at.folder, "CMakeLists.txt"), at) // it may be generated
	case "include":
		if first == "CTest" {
			p.setDefault("BUILD_TESTING", "ON", at.runs)
		}
		_ = p.read(below(at.folder, first), at)
		for modules := range strings.SplitSeq(p.variables["CMAKE_MODULE_PATH"], ";") {
			_ = p.read(filepath.Join(below(at.folder, modules), first+".cmake"), at)
		}
	case "install", "rocm_install", "rocm_install_targets":
		if p.installs = p.installs || !off; !off {
			p.notePackageFiles(c.args)
		}
	case "rocm_export_targets":
		if !off {
			p.provides = append(p.provides, strings.ToLower(cmp.Or(after("NAME", c.args), p.name)))
		}
	}
}

func uses(names []string, off bool) (list []use) {
	for _, name := range names {
		list = append(list, use{name, off})
	}
	return list
}

var packageFile = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|/)([\w.+-]+)(?:Config|-config)\.cmake$`) })

func (p *project) notePackageFiles(args []string) {
	if args[0] == "EXPORT" && !slices.Contains(args, "FILE") && len(args) > 1 {
		args = []string{args[1] + ".cmake"}
	}
	for arg := range strings.SplitSeq(strings.Join(args, ";"), ";") {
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
