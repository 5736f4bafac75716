// Package memory remembers the results of compiles and probes, with the facts that they rest on.
package memory

import (
	"bytes"
	"os"
	"slices"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
	"rockbuild/toolchains/launcher/cmdline"
	"rockbuild/toolchains/launcher/process"
)

// maxEntries bounds the results kept for one key, which differ in the headers and libraries that they read.
const maxEntries = 8

// An Entry is a remembered outcome, with what must still hold for it to be reused. Its paths are portable.
type Entry struct {
	code           int
	stdout, stderr string
	output         digest.Digest // of the file written, which is stored under it
	headers        []string
	facts          facts.List
}

// EntryFields describes the stored form of the entries of one key.
func EntryFields(entries *[]Entry) func(*record.Codec) {
	return func(c *record.Codec) {
		record.List(c, entries, func(c *record.Codec, e *Entry) {
			record.Number(c, &e.code)
			record.Text(c, &e.stdout)
			record.Text(c, &e.stderr)
			c.Fixed(e.output[:])
			record.List(c, &e.headers, record.Text)
			record.Text(c, &e.facts)
		})
	}
}

func (s Store) entries(key digest.Digest) (entries []Entry) {
	if data, ok := s.get(key); !ok || !record.Decode(data, EntryFields(&entries)) {
		return nil
	}
	return entries
}

// Recall writes output and returns the outcome, if one is remembered whose facts still hold, and that applies (nil for all).
func Recall(in *cmdline.Invocation, s Store, key digest.Digest, output string, applies func(facts.List) bool) (process.Outcome, bool) {
	for _, e := range s.entries(key) {
		if applies != nil && !applies(e.facts) || !facts.Adopt(Located(in, e.facts)) {
			continue
		}
		_ = os.Remove(output)
		if !e.output.IsZero() {
			permissions := os.FileMode(0o666)
			if in.Mode == cmdline.Linking {
				permissions = 0o777
			}
			if data, ok := s.get(e.output); !ok || os.WriteFile(output, data, permissions) != nil {
				continue
			}
		}
		return process.Outcome{
			Code: e.code, Stdout: []byte(in.Named(e.stdout)), Stderr: []byte(in.Named(e.stderr)), Headers: cmdline.Mapped(e.headers, in.Named), Cached: true,
		}, true
	}
	return process.Outcome{}, false
}

// Located makes the paths of portable facts absolute.
func Located(in *cmdline.Invocation, list facts.List) facts.List {
	return list.Rewrite(func(path string) (string, bool) {
		if path == "" {
			return "", true
		}
		return in.Absolute(in.Named(path)), true
	})
}

// SeenOf returns the portable facts behind what some children wrote to output. It reports false if they left anything else.
func SeenOf(in *cmdline.Invocation, children []int, output string) (_ facts.List, ok bool) {
	own := cmdline.Mapped(append([]string{output}, in.Scratch...), in.Absolute)
	var list facts.Builder
	known := map[facts.Fact]bool{}
	for _, pid := range children {
		seen, ok := facts.SeenOf(pid)
		if !ok {
			return "", false
		}
		for fact := range seen.All() {
			switch isOwn := slices.ContainsFunc(own, func(dir string) bool { return fsx.Within(fact.Path, dir) }); {
			case isOwn || known[fact] || fact.IsWayTo(in.Cwd):
			case fact.Aspect == facts.Written && fsx.Within(fact.Path, os.TempDir()):
			case fact.Aspect == facts.Written || fact.State == facts.Unsettled:
				return "", false
			default:
				known[fact] = true
				fact.Path = in.Portable(fact.Path)
				list.Add(fact, "")
			}
		}
	}
	return list.List(), len(children) > 0
}

// Remember stores an outcome, if all that it rests on was observed.
func Remember(in *cmdline.Invocation, s Store, key digest.Digest, output string, result *process.Outcome) {
	if s != "" && result.Noted == "" {
		result.Noted, _ = SeenOf(in, result.Children, output)
	}
	if s == "" || result.Noted == "" {
		return
	}
	e := Entry{
		code: result.Code, stdout: in.Anonymous(string(result.Stdout)), stderr: in.Anonymous(string(result.Stderr)),
		headers: cmdline.Mapped(result.Headers, in.Anonymous), facts: result.Noted,
	}
	if result.Code == 0 {
		data, err := os.ReadFile(output)
		if err != nil || in.ProbeName != "" && bytes.Contains(data, []byte(in.ProbeName)) {
			return
		}
		e.output = digest.Of(data)
		s.put(e.output, data)
	}
	entries := append([]Entry{e}, s.entries(key)...)
	entries = entries[:min(len(entries), maxEntries)]
	s.put(key, record.Encode(EntryFields(&entries)))
}
