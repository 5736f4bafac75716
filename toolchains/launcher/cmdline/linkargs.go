package cmdline

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

// linkerOption handles what the driver passes on to the linker.
func (p *parser) linkerOption(arg string) bool {
	if arg == "-Xlinker" {
		for _, word := range p.linkerWord(p.next()) {
			p.emit("-Xlinker", word)
		}
		return true
	}
	rest, ok := strings.CutPrefix(arg, "-Wl,")
	if !ok {
		return false
	}
	var words []string
	for word := range strings.SplitSeq(rest, ",") {
		words = append(words, p.linkerWord(word)...)
	}
	if len(words) > 0 {
		p.emit("-Wl," + strings.Join(words, ","))
	}
	return true
}

// linkerWord returns what to pass in the place of word. An option is held back until its value is known.
func (p *parser) linkerWord(word string) []string {
	if flag := p.linkFlag; flag != "" {
		p.linkFlag = ""
		return p.linkerValue(flag, word)
	}
	flag, value, joined := strings.Cut(word, "=")
	switch strings.TrimLeft(flag, "-") {
	case "rpath", "R", "rpath-link", "L", "library-path", "l", "T", "script", "version-script", "dynamic-list",
		"retain-symbols-file", "Map", "dependency-file", "soname", "h", "dynamic-linker", "out-implib":
		if joined {
			return p.linkerValue(flag, value)
		}
		if strings.HasPrefix(flag, "-") {
			p.linkFlag = flag
			return nil
		}
	}
	switch {
	case HasPrefix(word, "-L", "-l", "-R/"):
		return p.linkerValue(word[:2], word[2:])
	case strings.HasPrefix(word, "@"):
		p.sideInput(word[1:])
	case IsFile(word):
		word = p.linkInput(word)
	case joined && IsFile(value):
		p.sideInput(value)
	}
	return []string{word}
}

func (p *parser) linkerValue(flag, value string) []string {
	switch strings.TrimLeft(flag, "-") {
	case "rpath", "R":
		return p.rpath(flag, value)
	case "rpath-link":
		dirs := Mapped(filepath.SplitList(value), func(dir string) string { return p.layout.libraryDir("-rpath-link", dir) })
		if value = strings.Join(slices.DeleteFunc(dirs, func(dir string) bool { return dir == "" }), ":"); value == "" {
			return nil
		}
	case "L", "library-path":
		value = p.layout.argument(value)
	case "l":
		p.libraries++
	case "Map", "out-implib", "dependency-file":
		p.Special = true
	case "soname", "h", "dynamic-linker":
	default:
		value = p.linkInput(value)
	}
	if flag == "-L" || flag == "-l" {
		return []string{flag + value}
	}
	return []string{flag, value}
}

// rpath keeps the folders that it drops from the output for the link itself, which may need them.
func (p *parser) rpath(flag, value string) (words []string) {
	var kept []string
	for dir := range strings.SplitSeq(value, ":") {
		if config := p.layout.Config; config.DropRPaths && fsx.Within(filepath.Clean(dir), config.BuildDir) {
			words = append(words, p.linkerValue("-rpath-link", dir)...)
		} else {
			kept = append(kept, dir)
		}
	}
	if len(kept) > 0 {
		words = append(words, flag, strings.Join(kept, ":"))
	}
	return words
}

func (p *parser) linkInput(path string) string {
	if p.layout.relative(path) == path || !isLoadedByPath(path) {
		path = p.layout.argument(path)
	}
	p.Inputs = append(p.Inputs, path)
	return path
}

// isLoadedByPath reports whether path is a shared library with no SONAME. The linker
// copies such a path into its output, where a relative one would not be found.
func isLoadedByPath(path string) bool {
	if !strings.Contains(filepath.Base(path), ".so") {
		return false
	}
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	names, _ := file.DynString(elf.DT_SONAME)
	return file.Type == elf.ET_DYN && len(names) == 0
}
