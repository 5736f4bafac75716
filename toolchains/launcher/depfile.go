package launcher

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
	path    string
	targets []string // escaped
	output  string   // -o as the build system spelt it
	phony   bool
}

func (p *parser) depfileOption(arg string) bool {
	d := &p.depfile
	switch {
	case arg == "-MD" || arg == "-MMD":
		d.wanted = true
	case arg == "-MP":
		d.phony = true
	case strings.HasPrefix(arg, "-MF"):
		d.path = p.value(arg, "-MF")
	case strings.HasPrefix(arg, "-MT"):
		d.targets = append(d.targets, p.value(arg, "-MT"))
	case strings.HasPrefix(arg, "-MQ"):
		d.targets = append(d.targets, escapeForMake(p.value(arg, "-MQ")))
	case hasPrefix(arg, "-Wp,-MD,", "-Wp,-MMD,") && strings.Count(arg, ",") == 2:
		d.wanted, d.path = true, arg[strings.LastIndexByte(arg, ',')+1:]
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
	if d.path != "" {
		args = append(args, "-MF", d.path)
	}
	for _, target := range d.targets {
		args = append(args, "-MT", target)
	}
	return args
}

func escapeForMake(path string) string {
	if !strings.ContainsAny(path, " #$") {
		return path
	}
	return strings.NewReplacer(" ", `\ `, "#", `\#`, "$", "$$").Replace(path)
}

func withSuffix(path, suffix string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + suffix
}

// writeDepfile lists headers, which include the sources, for the build system.
func (in *invocation) writeDepfile(headers []string) error {
	d := in.depfile
	if !d.wanted || len(headers) == 0 {
		return nil
	}
	var list, phony strings.Builder
	for i, header := range headers {
		name := escapeForMake(in.original(header))
		list.WriteString(" \\\n " + name)
		if d.phony && i > 0 {
			phony.WriteString(name + ":\n")
		}
	}
	for _, s := range in.sources {
		target := withSuffix(filepath.Base(s.path), ".o")
		path := cmp.Or(d.path, withSuffix(cmp.Or(d.output, target), ".d"))
		if in.mode != preprocessing {
			target = cmp.Or(d.output, target)
		}
		text := cmp.Or(strings.Join(d.targets, " "), escapeForMake(target)) + ":" + list.String() + "\n" + phony.String()
		if path == "-" {
			path = "/dev/stdout"
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// parseDepfile returns the prerequisites of all the rules in text, each once.
func parseDepfile(text []byte) []string {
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
	return unique(paths)
}

// unique removes repeats and keeps the order.
func unique(items []string) (kept []string) {
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}
