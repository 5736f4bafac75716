package launcher

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
)

// maxEntries bounds the results kept for one key, which differ in the headers and libraries that they read.
const maxEntries = 8

// An entry is a remembered outcome, with what must still hold for it to be reused. Its paths are portable.
type entry struct {
	code           int
	stdout, stderr string
	output         digest.Digest // of the file written, which is stored under it
	headers        []string
	facts          facts.List
}

func entryFields(entries *[]entry) func(*record.Codec) {
	return func(c *record.Codec) {
		record.List(c, entries, func(c *record.Codec, e *entry) {
			record.Number(c, &e.code)
			record.Text(c, &e.stdout)
			record.Text(c, &e.stderr)
			c.Fixed(e.output[:])
			record.List(c, &e.headers, record.Text)
			record.Text(c, &e.facts)
		})
	}
}

func (s store) entries(key digest.Digest) (entries []entry) {
	if data, ok := s.get(key); !ok || !record.Decode(data, entryFields(&entries)) {
		return nil
	}
	return entries
}

// recall writes output and returns the outcome, if one is remembered whose facts still hold, and that applies (nil for all).
func (in *invocation) recall(s store, key digest.Digest, output string, applies func(facts.List) bool) (outcome, bool) {
	for _, e := range s.entries(key) {
		if applies != nil && !applies(e.facts) || !facts.Adopt(in.located(e.facts)) {
			continue
		}
		_ = os.Remove(output)
		if !e.output.IsZero() {
			permissions := os.FileMode(0o666)
			if in.mode == linking {
				permissions = 0o777
			}
			if data, ok := s.get(e.output); !ok || os.WriteFile(output, data, permissions) != nil {
				continue
			}
		}
		return outcome{
			code: e.code, stdout: []byte(in.named(e.stdout)), stderr: []byte(in.named(e.stderr)), headers: mapped(e.headers, in.named), cached: true,
		}, true
	}
	return outcome{}, false
}

// located makes the paths of portable facts absolute.
func (in *invocation) located(list facts.List) facts.List {
	return list.Rewrite(func(path string) (string, bool) {
		if path == "" {
			return "", true
		}
		return in.absolute(in.named(path)), true
	})
}

// seenOf returns the portable facts behind what some children wrote to output. It reports false if they left anything else.
func (in *invocation) seenOf(children []int, output string) (_ facts.List, ok bool) {
	own := mapped(append([]string{output}, in.scratch...), in.absolute)
	var list facts.Builder
	known := map[facts.Fact]bool{}
	for _, pid := range children {
		seen, ok := facts.SeenOf(pid)
		if !ok {
			return "", false
		}
		for fact := range seen.All() {
			switch isOwn := slices.ContainsFunc(own, func(dir string) bool { return fsx.Within(fact.Path, dir) }); {
			case isOwn || known[fact] || fact.IsWayTo(in.cwd):
			case fact.Aspect == facts.Written && fsx.Within(fact.Path, os.TempDir()):
			case fact.Aspect == facts.Written || fact.State == facts.Unsettled:
				return "", false
			default:
				known[fact] = true
				fact.Path = in.portable(fact.Path)
				list.Add(fact, "")
			}
		}
	}
	return list.List(), len(children) > 0
}

// remember stores an outcome, if all that it rests on was observed.
func (in *invocation) remember(s store, key digest.Digest, output string, result *outcome) {
	if s != "" && result.noted == "" {
		result.noted, _ = in.seenOf(result.children, output)
	}
	if s == "" || result.noted == "" {
		return
	}
	e := entry{
		code: result.code, stdout: in.anonymous(string(result.stdout)), stderr: in.anonymous(string(result.stderr)),
		headers: mapped(result.headers, in.anonymous), facts: result.noted,
	}
	if result.code == 0 {
		data, err := os.ReadFile(output)
		if err != nil || in.probeName != "" && bytes.Contains(data, []byte(in.probeName)) {
			return
		}
		e.output = digest.Of(data)
		s.put(e.output, data)
	}
	entries := append([]entry{e}, s.entries(key)...)
	entries = entries[:min(len(entries), maxEntries)]
	s.put(key, record.Encode(entryFields(&entries)))
}

// isPlainCompile reports whether the command turns one C, C++ or assembly source into one file.
func (in *invocation) isPlainCompile() bool {
	return in.mode == compiling && !in.probe && !in.special && !in.verbose && in.Family != NVCC &&
		len(in.sources) == 1 && len(in.inputs) == 0 && len(in.outputs()) == 1 &&
		slices.Contains([]string{"c", "c++", "assembler-with-cpp"}, in.sources[0].language)
}

// throughHostCache runs a plain compile, unless its result is remembered.
func (in *invocation) throughHostCache() outcome {
	start, cache, output := time.Now(), in.config.store(hostDir), in.outputs()[0]
	key := in.key(in.args, environment(in, nil)...)
	defer waitForTwin(in.config, key)()
	waited := time.Since(start)
	result, ok := in.recall(cache, key, output, nil)
	if !ok {
		result = inSlot(in.request(""), func(jobs int) outcome {
			if in.config.Ccache != "" {
				return throughCcache(in)
			}
			return in.runWhole(jobs)
		})
	}
	if result.waited += waited; !ok && result.code == 0 {
		in.remember(cache, key, output, &result)
	}
	return result
}

// waitForTwin waits while another node of this build directory runs the same compile, as
// matrix cells do: side by side both would miss. Each compile locks one byte of an empty file.
func waitForTwin(config *Config, key digest.Digest) (done func()) {
	if len(config.Aliases) == 0 {
		return func() {}
	}
	file, err := os.OpenFile(config.CacheDir+"/compiling.lock", os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return func() {}
	}
	key = digest.OfStrings(key.String(), config.BuildDir)
	place := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.LittleEndian.Uint64(key[:]) >> 2), Len: 1}
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &place) // without locks it is only compiled twice
	return func() { _ = file.Close() }
}
