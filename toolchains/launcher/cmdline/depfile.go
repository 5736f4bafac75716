package cmdline

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A depfileRequest is the depfile that a build system asked for. The launcher writes
// it, because the compiler's would hold relative paths and only the last of HIP's passes.
type depfileRequest struct {
	wanted  bool
	Path    string
	targets []string // escaped
	output  string   // -o as the build system spelt it
	phony   bool
}

func (p *parser) depfileOption(arg string) bool {
	d := &p.Depfile
	switch {
	case arg == "-MD" || arg == "-MMD":
		d.wanted = true
	case arg == "-MP":
		d.phony = true
	case strings.HasPrefix(arg, "-MF"):
		d.Path = p.value(arg, "-MF")
	case strings.HasPrefix(arg, "-MT"):
		d.targets = append(d.targets, p.value(arg, "-MT"))
	case strings.HasPrefix(arg, "-MQ"):
		d.targets = append(d.targets, EscapeForMake(p.value(arg, "-MQ")))
	case HasPrefix(arg, "-Wp,-MD,", "-Wp,-MMD,") && strings.Count(arg, ",") == 2:
		d.wanted, d.Path = true, arg[strings.LastIndexByte(arg, ',')+1:]
	case strings.HasPrefix(arg, "-Wp,-M"):
		p.stopAt(foreign)
	default:
		return false
	}
	return true
}

// arguments passes the request on to a compiler.
func (d depfileRequest) arguments() []string {
	args := []string{"-MD"}
	if d.Path != "" {
		args = append(args, "-MF", d.Path)
	}
	for _, target := range d.targets {
		args = append(args, "-MT", target)
	}
	return args
}

// EscapeForMake spells a path for a depfile.
func EscapeForMake(path string) string {
	if !strings.ContainsAny(path, " #$") {
		return path
	}
	return strings.NewReplacer(" ", `\ `, "#", `\#`, "$", "$$").Replace(path)
}

func withSuffix(path, suffix string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + suffix
}

// WriteDepfile lists headers, which include the sources, for the build system.
func (in *Invocation) WriteDepfile(headers []string) error {
	d := in.Depfile
	if !d.wanted || len(headers) == 0 {
		return nil
	}
	var list, phony strings.Builder
	for i, header := range headers {
		name := EscapeForMake(in.original(header))
		list.WriteString(" \\\n " + name)
		if d.phony && i > 0 {
			phony.WriteString(name + ":\n")
		}
	}
	for _, s := range in.Sources {
		target := withSuffix(filepath.Base(s.Path), ".o")
		path := cmp.Or(d.Path, withSuffix(cmp.Or(d.output, target), ".d"))
		if in.Mode != Preprocessing {
			target = cmp.Or(d.output, target)
		}
		text := cmp.Or(strings.Join(d.targets, " "), EscapeForMake(target)) + ":" + list.String() + "\n" + phony.String()
		if path == "-" {
			path = "/dev/stdout"
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// ParseDepfile returns the prerequisites of all the rules in text, each once.
func ParseDepfile(text []byte) []string {
	var paths []string
	var word []byte
	inTargets := true
	for i, c := 0, byte(0); i <= len(text); i++ {
		next := byte('\n')
		if c = next; i < len(text) {
			c = text[i]
		}
		if i+1 < len(text) {
			next = text[i+1]
		}
		switch {
		case c == '\\' && (next == ' ' || next == '#' || next == ':'), c == '$' && next == '$':
			word = append(word, next)
			i++
		case c == ':' && inTargets && (next == ' ' || next == '\n'):
			word, inTargets = word[:0], false
		case c == ' ' || c == '\t' || c == '\n' || c == '\\' && next == '\n':
			if len(word) > 0 && !inTargets {
				paths = append(paths, string(word))
			}
			word, inTargets = word[:0], inTargets || c == '\n'
			if c == '\\' {
				i++
			}
		default:
			word = append(word, c)
		}
	}
	return Unique(paths)
}

// Unique removes repeats and keeps the order.
func Unique(items []string) (kept []string) {
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}
