package launcher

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
const anyCwd = "/proc/self/cwd"

// A layout translates between the paths of this build directory and those that hold in any.
type layout struct {
	config *Config
	cwd    string
	up     string // from cwd to BuildDir, as "../../"; empty if cwd is not below it
	// keepsPaths leaves the command line's paths as they are.
	keepsPaths bool
	// spellings maps each path that the compiler is given to the build system's name for it.
	spellings   map[string]string
	mirroredFor []string // options
	// probeName is the random name of a CMake probe.
	probeName string
}

func newLayout(config *Config, cwd string) *layout {
	l := &layout{config: config, cwd: cwd, spellings: map[string]string{}}
	if rest, ok := strings.CutPrefix(cwd, config.BuildDir+"/"); ok {
		l.up = strings.Repeat("../", strings.Count(rest, "/")+1)
	}
	return l
}

// relative rewrites a path below BuildDir, and leaves any other alone.
func (l *layout) relative(path string) string {
	if l.up == "" || !fsx.Within(path, l.config.BuildDir) {
		return path
	}
	// What follows a ".." is kept as it is: before it may stand a symbolic link.
	head, tail := path, ""
	if at := strings.Index(path+"/", "/../"); at >= 0 {
		head, tail = path[:at], path[at:]
	}
	rel, _ := filepath.Rel(l.cwd, head)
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
	if l.keepsPaths || !slices.Contains(l.config.Mirrored, dir) {
		return l.argument(dir)
	} else if slices.Contains(l.mirroredFor, option) {
		return ""
	}
	l.mirroredFor = append(l.mirroredFor, option)
	return l.argument(l.config.Mirror)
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
	if l.up == "" {
		return "."
	}
	folder, rest, _ := strings.Cut(l.cwd[len(l.config.BuildDir)+1:], "/")
	if folder == l.config.ID {
		folder = l.config.Node
	}
	return "./" + filepath.Join(folder, rest)
}

// prefixMaps returns OLD=NEW pairs. GCC takes the last that matches and clang 15
// the longest, so the general one comes first.
func (l *layout) prefixMaps() []string {
	c := l.config
	pairs := []string{c.BuildDir + "/=./"}
	if c.ID != c.Node {
		pairs = append(pairs, c.BuildDir+"/"+c.ID+"/=./"+c.Node+"/")
	}
	for _, folder := range slices.Sorted(maps.Keys(c.Aliases)) {
		if folder != c.ID {
			pairs = append(pairs, c.BuildDir+"/"+folder+"/=./"+c.Aliases[folder]+"/")
		}
		if l.up != "" {
			pairs = append(pairs, l.up+folder+"/="+l.up+c.Aliases[folder]+"/")
		}
	}
	return pairs
}

// diagnostics gives the files in messages ("FILE:12:", "from FILE:3,") their original names.
func (l *layout) diagnostics(text []byte) []byte {
	text = bytes.ReplaceAll(text, []byte(anyCwd+"/"), []byte(l.cwd+"/"))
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
		if original := l.original(name); original != name && isFile(name) {
			return text[:start] + original
		}
		space := strings.IndexByte(name, ' ')
		if space < 0 {
			return text
		}
		start += space + 1
	}
}
