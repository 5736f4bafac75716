package cmdline

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

// anyCwd is the working directory as compilers are told it in $PWD. They trust that
// variable, so the real one stays out of places that no prefix map reaches (GCC's LTO sections).
const anyCwd = "/proc/thread-self/cwd"

// DebugRoot stands for the build directory in debug information. As it is absolute, a debugger can map
// each node's files to their checkout, and without a map it is right for any tool that runs in the build directory.
const DebugRoot = "/proc/self/cwd"

// A layout translates between the paths of this build directory and those that hold in any.
type layout struct {
	Config *Config
	Cwd    string
	Up     string // from cwd to BuildDir, as "../../"; empty if cwd is not below it
	// keepsPaths leaves the command line's paths as they are.
	keepsPaths bool
	// spellings maps each path that the compiler is given to the build system's name for it.
	spellings   map[string]string
	mirroredFor []string // options
	// ProbeName is the random name of a CMake probe.
	ProbeName string
}

// NewLayout is for a command that runs in cwd.
func NewLayout(config *Config, cwd string) *layout {
	l := &layout{Config: config, Cwd: cwd, spellings: map[string]string{}}
	if rest, ok := strings.CutPrefix(cwd, config.BuildDir+"/"); ok {
		l.Up = strings.Repeat("../", strings.Count(rest, "/")+1)
	}
	return l
}

// relative rewrites a path below BuildDir, and leaves any other alone.
func (l *layout) relative(path string) string {
	if l.Up == "" || !fsx.Within(path, l.Config.BuildDir) {
		return path
	}
	// What follows a ".." is kept as it is: before it may stand a symbolic link.
	head, tail := path, ""
	if at := strings.Index(path+"/", "/../"); at >= 0 {
		head, tail = path[:at], path[at:]
	}
	rel, _ := filepath.Rel(l.Cwd, head)
	if rel == "." && tail != "" {
		return tail[1:]
	}
	if strings.IndexAny(rel, "-@=") == 0 { // it would be taken for an option
		rel = "./" + rel
	}
	return rel + tail
}

// argument is relative for a path on the command line, which it remembers.
func (l *layout) argument(path string) string {
	if l.keepsPaths {
		return path
	}
	rel := l.relative(path)
	l.remember(rel, path)
	return rel
}

// libraryDir is argument for a folder in which the linker is to search. The
// first of those that Config.Mirror stands for becomes that one, and the others nothing.
func (l *layout) libraryDir(option, dir string) string {
	if l.keepsPaths || !slices.Contains(l.Config.Mirrored, dir) {
		return l.argument(dir)
	} else if slices.Contains(l.mirroredFor, option) {
		return ""
	}
	l.mirroredFor = append(l.mirroredFor, option)
	return l.argument(l.Config.Mirror)
}

func (l *layout) remember(rel, original string) {
	rel = strings.TrimSuffix(strings.TrimPrefix(rel, "./"), "/")
	if _, seen := l.spellings[rel]; !seen && !filepath.IsAbs(rel) {
		l.spellings[rel] = original
	}
}

// original returns the name that a file would have had without relative. Ninja and make know it by that one.
func (l *layout) original(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	bare := strings.TrimPrefix(path, "./")
	for end := len(bare); end > 0; end = strings.LastIndexByte(bare[:end], '/') {
		if spelling, ok := l.spellings[bare[:end]]; ok {
			return strings.TrimSuffix(spelling, "/") + bare[end:]
		}
	}
	if dir := l.spellings["."]; filepath.IsAbs(dir) {
		return strings.TrimSuffix(dir, "/") + "/" + bare
	}
	return path
}

// publicCwd is the working directory as debug information names it.
func (l *layout) publicCwd() string {
	if l.Up == "" {
		return "."
	}
	folder, rest, _ := strings.Cut(l.Cwd[len(l.Config.BuildDir)+1:], "/")
	if folder == l.Config.ID {
		folder = l.Config.Node
	}
	return "./" + filepath.Join(folder, rest)
}

// prefixMaps returns OLD=NEW pairs that put root for the build directory, and up for the way there.
// GCC takes the last that matches and clang 15 the longest, so the general ones come first.
func (l *layout) prefixMaps(root, up string) []string {
	c := l.Config
	pairs := []string{c.BuildDir + "/=" + root}
	if l.Up != "" && up != l.Up {
		pairs = append(pairs, l.Up+"="+up)
		if source := l.relative(c.BuildDir + "/" + c.ID + "/src"); strings.HasPrefix(source, "../") {
			pairs = append(pairs, source+"/="+up+c.Node+"/src/")
		}
	}
	if c.ID != c.Node {
		pairs = append(pairs, c.BuildDir+"/"+c.ID+"/="+root+c.Node+"/")
	}
	for _, folder := range slices.Sorted(maps.Keys(c.Aliases)) {
		if folder != c.ID {
			pairs = append(pairs, c.BuildDir+"/"+folder+"/="+root+c.Aliases[folder]+"/")
		}
		if l.Up != "" {
			pairs = append(pairs, l.Up+folder+"/="+up+c.Aliases[folder]+"/")
		}
	}
	return pairs
}

// Diagnostics gives the files in messages ("FILE:12:", "from FILE:3,") their original names.
func (l *layout) Diagnostics(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte(anyCwd+"/"), []byte(l.Cwd+"/"))
	var out []byte
	for line := range bytes.Lines(text) {
		for part := range bytes.SplitAfterSeq(line, []byte(":")) {
			if name, ok := bytes.CutSuffix(part, []byte(":")); ok && bytes.ContainsRune(name, '.') {
				file := string(name)
				if strings.HasSuffix(file, ")") { // nvcc's "FILE(12):"
					file = file[:max(strings.LastIndexByte(file, '('), 0)]
				}
				part = append([]byte(l.restoreEnd(file)), part[len(file):]...)
			}
			out = append(out, part...)
		}
	}
	return out
}

// restoreEnd applies original to the longest run of words at the end of text that names a file.
func (l *layout) restoreEnd(text string) string {
	start := 0
	if at := strings.LastIndex(text, "\x1b["); at >= 0 { // a colour
		start = at + strings.IndexAny(text[at:], "mK") + 1
	}
	for {
		name := text[start:]
		if original := l.original(name); original != name && IsFile(name) {
			return text[:start] + original
		}
		space := strings.IndexByte(name, ' ')
		if space < 0 {
			return text
		}
		start += space + 1
	}
}

// Anonymous replaces the folders of variants and the random name of a probe in text.
func (l *layout) Anonymous(text string) string {
	for folder, name := range l.Config.Aliases {
		text = strings.ReplaceAll(text, l.Up+folder+"/", l.Up+name+"/")
	}
	if l.ProbeName != "" {
		text = strings.ReplaceAll(text, l.ProbeName, "cmTC_\x01")
	}
	return text
}

// Named undoes anonymous.
func (l *layout) Named(text string) string {
	for folder, name := range l.Config.Aliases {
		text = strings.ReplaceAll(text, l.Up+name+"/", l.Up+folder+"/")
	}
	return strings.ReplaceAll(text, "cmTC_\x01", l.ProbeName)
}

// Absolute resolves a path against the working directory.
func (l *layout) Absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.Cwd, path)
}

// Portable names a file as any build directory would.
func (l *layout) Portable(path string) string { return l.Anonymous(l.relative(path)) }

// Mapped applies f to each item.
func Mapped(items []string, f func(string) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// IsDependencies reports whether a path is in a stage, or among the links to those.
func (l *layout) IsDependencies(path string) bool {
	path = l.Absolute(path)
	inside, ok := strings.CutPrefix(path, l.Config.BuildDir+"/")
	_, rest, _ := strings.Cut(inside, "/")
	return ok && (fsx.Within(rest, "stage") || l.Config.Mirror != "" && fsx.Within(path, l.Config.Mirror))
}
