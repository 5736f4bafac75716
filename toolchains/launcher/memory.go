package launcher

import (
	"bytes"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
)

// maxEntries bounds the results kept for one key, which differ in the headers and libraries that they read.
const maxEntries = 8

// An entry is a remembered outcome, with what must still hold for it to be reused. Its paths are portable.
type entry struct {
	code           int64
	stdout, stderr string
	output         []byte // the digest of the file written, which is stored under it
	headers        []string
	absent         []string
	reads          []string
	contents       []content // of each read
}

type content struct {
	digest []byte
	stamp  digest.Stamp // saves reading a file that is still the same one; zero if it was too new to tell
}

func entryFields(entries *[]entry) func(*codec) {
	return func(c *codec) {
		list(c, entries, func(e *entry) {
			c.numbers(&e.code)
			c.text(&e.stdout)
			c.text(&e.stderr)
			c.bytes(&e.output)
			c.paths(&e.headers)
			c.paths(&e.absent)
			c.paths(&e.reads)
			list(c, &e.contents, func(f *content) {
				c.bytes(&f.digest)
				c.numbers(&f.stamp.Size, &f.stamp.Mtime, &f.stamp.Ctime, &f.stamp.Inode)
			})
			c.damaged = c.damaged || len(e.reads) != len(e.contents)
		})
	}
}

func (s store) entries(key digest.Digest) (entries []entry) {
	if data, ok := s.get(key); !ok || !decode(data, nil, entryFields(&entries)) {
		return nil
	}
	return entries
}

func stampOf(path string) (digest.Stamp, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return digest.StampOf(&stat), err
}

// recall writes output and returns the outcome, if one is remembered whose facts still hold.
func (in *invocation) recall(s store, key digest.Digest, output string) (outcome, bool) {
	files := newFileView(in.cwd)
	locate := func(path string) string { return files.absolute(in.named(path)) }
	for _, e := range s.entries(key) {
		found := &facts{reads: mapped(e.reads, locate), absent: mapped(e.absent, locate)}
		if !unchanged(found.reads, e.contents) || slices.ContainsFunc(found.absent, func(path string) bool { return files.kind(path) != missing }) {
			continue
		}
		_ = os.Remove(output)
		if len(e.output) == len(digest.Digest{}) {
			permissions := os.FileMode(0o666)
			if in.mode == linking {
				permissions = 0o777
			}
			if data, ok := s.get(digest.Digest(e.output)); !ok || os.WriteFile(output, data, permissions) != nil {
				continue
			}
		}
		return outcome{
			code: int(e.code), stdout: []byte(in.named(e.stdout)), stderr: []byte(in.named(e.stderr)),
			headers: mapped(e.headers, in.named), facts: found, cached: true,
		}, true
	}
	return outcome{}, false
}

func unchanged(paths []string, contents []content) bool {
	for i, path := range paths {
		stamp, err := stampOf(path)
		if err != nil || stamp.Size != contents[i].stamp.Size {
			return false
		}
		if stamp != contents[i].stamp {
			if sum, err := digest.OfFile(path); err != nil || !bytes.Equal(sum[:], contents[i].digest) {
				return false
			}
		}
	}
	return true
}

// remember stores the outcome of work that began at start, unless there is any doubt about what it read.
func (in *invocation) remember(s store, key digest.Digest, output string, result *outcome, start time.Time) {
	if s == "" {
		return
	}
	found := in.factsOf(result)
	if found.partial || found.embeds {
		return
	}
	reads := slices.Concat(found.reads, found.passed)
	e := entry{
		code: int64(result.code), stdout: in.anonymous(string(result.stdout)), stderr: in.anonymous(string(result.stderr)),
		headers: mapped(result.headers, in.anonymous), reads: mapped(reads, in.portable), absent: mapped(found.absent, in.portable),
	}
	for _, path := range reads {
		now := time.Now()
		sum, hashErr := digest.OfFile(path)
		stamp, err := stampOf(path)
		if hashErr != nil || err != nil || stamp.Ctime > start.UnixNano() { // the compiler may have seen other content
			return
		}
		if !stamp.Settled(now) {
			stamp = digest.Stamp{Size: stamp.Size}
		}
		e.contents = append(e.contents, content{sum[:], stamp})
	}
	if result.code == 0 {
		data, err := os.ReadFile(output)
		if err != nil || in.probeName != "" && bytes.Contains(data, []byte(in.probeName)) {
			return
		}
		sum := digest.Of(data)
		e.output = sum[:]
		s.put(sum, data)
	}
	entries := append([]entry{e}, s.entries(key)...)
	entries = entries[:min(len(entries), maxEntries)]
	s.put(key, encode(entryFields(&entries)))
}
