package cmdline

import (
	"path/filepath"
	"slices"
	"strings"
)

type parser struct {
	command
	layout   *layout
	rest     []string
	language string // of the last -x
	linkFlag string // a linker option that waits for its value
}

// Parse takes args apart, and makes their paths relative.
func Parse(compiler Compiler, l *layout, args []string) command {
	p := parser{command: command{Compiler: compiler, Mode: Linking}, layout: l}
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
	case compiler.Family == "" && !p.Has("-o") && len(p.Sources) == 0, compiler.Family == "" && p.Mode == Linking && p.Output == "",
		len(p.Sources)+len(p.Inputs)+p.libraries == 0 && p.Mode != foreign:
		p.Mode = Asking
	case compiler.Family == "", p.Mode != Linking && len(p.Sources) == 0, p.linkFlag != "":
		p.stopAt(foreign)
	}
	return p.command
}

func (p *parser) stopAt(m mode)       { p.Mode = min(p.Mode, m) }
func (p *parser) emit(args ...string) { p.Args = append(p.Args, args...) }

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
		if IsFile(path) && slices.Contains(foreignSuffixes(), strings.ToLower(filepath.Ext(path))) {
			p.stopAt(foreign)
		}
		p.emit(p.linkInput(path))
		return
	}
	rel := p.layout.argument(path)
	p.layout.remember(filepath.Dir(rel), filepath.Dir(path))
	p.Sources = append(p.Sources, source{rel, language})
	p.Special = p.Special || path == "-" || source{rel, language}.isHeader() || source{rel, language}.isFortran()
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
		p.Output, p.Depfile.output = path, original
	case "-I", "-iquote", "-isystem", "-isystem=", "-idirafter":
		p.Special = p.Special || HasPrefix(path, "-", "=")
	case "-include", "-imacros":
		p.Special = p.Special || IsFile(path+".gch") || IsFile(path+".pch")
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
	p.Special = true
	if IsFile(path) {
		p.Inputs = append(p.Inputs, path)
	}
}

func (p *parser) option(arg string) {
	if m, ok := modeOf(arg, p.Family); ok {
		p.stopAt(m)
	}
	p.Verbose = p.Verbose || arg == "-v" || arg == "--verbose"
	p.Special = p.Special || isSpecial(arg) || p.Family == NVCC && isSpecialToNVCC(arg)
	name, value, _ := strings.Cut(arg, "=")
	switch {
	case takesValue(arg, p.Family):
		value = p.next()
		if arg == "-Xclang" && IsFile(value) { // a precompiled header or a plug-in
			value = p.layout.argument(value)
			p.sideInput(value)
		}
		p.Special = p.Special || strings.HasPrefix(arg, "-Xarch_") && !isPlainFlag(value) || p.Family == NVCC && isSpecialToNVCC(arg+"="+value)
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
		p.Special = p.Special || p.layout.relative(value) != value // not part of the toolchain's identity
		p.emit(name + "=" + p.layout.argument(value))
	case HasPrefix(arg, "-f", "--") && IsFile(value):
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
