package launcher

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A mode is how far a command takes its inputs. An earlier one overrides a later one.
type mode int

const (
	asking        mode = iota // --version, ar: there is nothing to control
	foreign                   // it may compile, but is not understood
	listing                   // -M
	preprocessing             // -E
	checking                  // -fsyntax-only
	translating               // -S
	compiling                 // -c
	linking
)

// A source is a file to compile, and its language as -x names it.
type source struct{ path, language string }

func (s source) preprocessed() bool {
	return s.isFortran() || s.language == "assembler" || strings.HasSuffix(s.language, "cpp-output")
}

func (s source) isFortran() bool { return hasPrefix(s.language, "f77", "f95") }

func (s source) isHeader() bool { return strings.HasSuffix(s.language, "-header") }

// A command is a compiler's command line, taken apart. Its paths are as the compiler gets them.
type command struct {
	Compiler
	args    []string // without the options that ask for a depfile
	mode    mode
	sources []source
	inputs  []string // other files that it names: objects, libraries, scripts, profiles
	output  string
	depfile depfileRequest

	libraries int // -l

	verbose bool
	// special is set if it has inputs or outputs that the caches do not know.
	special bool
}

func (c *command) has(prefixes ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool { return hasPrefix(arg, prefixes...) })
}

func (c *command) hipSources() (n int) {
	for _, s := range c.sources {
		if s.language == "hip" {
			n++
		}
	}
	return n
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

type parser struct {
	command
	layout   *layout
	rest     []string
	language string // of the last -x
	linkFlag string // a linker option that waits for its value
}

// parse takes args apart, and makes their paths relative.
func parse(compiler Compiler, l *layout, args []string) command {
	p := parser{command: command{Compiler: compiler, mode: linking}, layout: l}
	var ok bool
	if p.rest, ok = expandResponseFiles(args, 0); !ok {
		p.stopAt(foreign)
	}
	for len(p.rest) > 0 {
		if arg := p.next(); arg == "-" || !strings.HasPrefix(arg, "-") {
			p.operand(arg)
		} else if !p.depfileOption(arg) && !p.pathOption(arg) && !p.linkerOption(arg) {
			p.option(arg)
		}
	}
	switch {
	case compiler.Family == "" && !p.has("-o") && len(p.sources) == 0, compiler.Family == "" && p.mode == linking && p.output == "",
		len(p.sources)+len(p.inputs)+p.libraries == 0 && p.mode != foreign:
		p.mode = asking
	case compiler.Family == "", p.mode != linking && len(p.sources) == 0, p.linkFlag != "":
		p.stopAt(foreign)
	}
	return p.command
}

func (p *parser) stopAt(m mode)       { p.mode = min(p.mode, m) }
func (p *parser) emit(args ...string) { p.args = append(p.args, args...) }

func (p *parser) next() (arg string) {
	if len(p.rest) == 0 { // the compiler will say which value is missing
		p.stopAt(foreign)
		return ""
	}
	arg, p.rest = p.rest[0], p.rest[1:]
	return arg
}

// value returns the value of option name, which arg starts with.
func (p *parser) value(arg, name string) string {
	if arg == name {
		return p.next()
	}
	return arg[len(name):]
}

func (p *parser) operand(path string) {
	language := p.language
	if language == "" {
		language = languageOf(path, p.Family)
	}
	if language == "" {
		if isFile(path) && slices.Contains(foreignSuffixes(), strings.ToLower(filepath.Ext(path))) {
			p.stopAt(foreign)
		}
		p.emit(p.linkInput(path))
		return
	}
	rel := p.layout.argument(path)
	p.layout.remember(filepath.Dir(rel), filepath.Dir(path))
	p.sources = append(p.sources, source{rel, language})
	p.special = p.special || path == "-" || source{rel, language}.isHeader() || source{rel, language}.isFortran()
	p.emit(rel)
}

func (p *parser) pathOption(arg string) bool {
	name := pathOptionName(arg, p.Family)
	if name == "" {
		return false
	}
	original := p.value(arg, name)
	path := p.layout.argument(original)
	switch name {
	case "-o":
		p.output, p.depfile.output = path, original
	case "-I", "-iquote", "-isystem", "-isystem=", "-idirafter":
		p.special = p.special || hasPrefix(path, "-", "=")
	case "-include", "-imacros":
		p.special = p.special || isFile(path+".gch") || isFile(path+".pch")
	case "-L":
		if path = p.layout.libraryDir(name, original); path == "" {
			return true
		}
	case "-J": // where gfortran writes modules
	default:
		p.sideInput(path)
	}
	if arg == name || name == "-o" { // hipcc knows only the separate -o
		p.emit(name, path)
	} else {
		p.emit(name + path)
	}
	return true
}

func (p *parser) sideInput(path string) {
	p.special = true
	if isFile(path) {
		p.inputs = append(p.inputs, path)
	}
}

func (p *parser) option(arg string) {
	if m, ok := modeOf(arg, p.Family); ok {
		p.stopAt(m)
	}
	p.verbose = p.verbose || arg == "-v" || arg == "--verbose"
	p.special = p.special || isSpecial(arg) || p.Family == NVCC && isSpecialToNVCC(arg)
	name, value, _ := strings.Cut(arg, "=")
	switch {
	case takesValue(arg, p.Family):
		value = p.next()
		if arg == "-Xclang" && isFile(value) { // a precompiled header or a plug-in
			value = p.layout.argument(value)
			p.sideInput(value)
		}
		p.special = p.special || strings.HasPrefix(arg, "-Xarch_") && !isPlainFlag(value) || p.Family == NVCC && isSpecialToNVCC(arg+"="+value)
		p.emit(arg, value)
	case strings.HasPrefix(arg, "-x"):
		p.language = p.value(arg, "-x")
		p.emit("-x", p.language)
		if p.language == "none" {
			p.language = ""
		} else if !isKnownLanguage(p.language) {
			p.stopAt(foreign)
		}
	case strings.HasPrefix(arg, "-l"):
		p.libraries++
		p.emit("-l" + p.value(arg, "-l"))
	case strings.HasSuffix(name, "-prefix-map"):
		p.emit(name + "=" + p.prefixMap(value))
	case name == "--hip-device-lib-path" || name == "--rocm-path" || name == "--hip-path":
		p.special = p.special || p.layout.relative(value) != value // not part of the toolchain's identity
		p.emit(name + "=" + p.layout.argument(value))
	case hasPrefix(arg, "-f", "--") && isFile(value):
		value = p.layout.argument(value)
		p.sideInput(value)
		p.emit(name + "=" + value)
	default:
		p.emit(arg)
	}
}

// prefixMap keeps a project's own map working on the relative paths.
func (p *parser) prefixMap(pair string) string {
	from, to, ok := strings.Cut(pair, "=")
	rel := p.layout.relative(from)
	if !ok || rel == from || strings.Trim(rel, "./") == "" { // "." and ".." would match too much
		return pair
	}
	if strings.HasSuffix(from, "/") {
		rel += "/"
	}
	return rel + "=" + to
}
