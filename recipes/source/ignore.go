package source

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"rockbuild/internal/fsx"
)

// ignoreRules are git's ignore rules for the names in one folder. They are
// matched here, not by git, so that a scan starts no process. Outside a repository they are nil.
type ignoreRules struct {
	repo     *repository
	patterns []pattern // the last that matches decides
	all      bool      // the folder itself is ignored
}

// enter returns the rules in dir, given those in its parent.
func (s *Store) enter(ctx context.Context, outer *ignoreRules, dir string) *ignoreRules {
	rules := outer
	if fsx.Exists(dir + "/.git") {
		if repo := s.openRepository(ctx, dir); repo != nil {
			rules = &ignoreRules{repo: repo, patterns: repo.patterns}
		}
	}
	if rules == nil {
		return nil
	}
	if rules == outer && outer.ignores(dir, true) {
		return &ignoreRules{repo: outer.repo, all: true}
	}
	if own := readPatterns(dir+"/.gitignore", dir); len(own) > 0 {
		return &ignoreRules{repo: rules.repo, patterns: slices.Concat(rules.patterns, own)}
	}
	return rules
}

// rulesIn returns the rules in dir, whose path holds no link.
func (s *Store) rulesIn(ctx context.Context, dir string) (*ignoreRules, error) {
	return s.rules.DoContext(ctx, dir, func() (outer *ignoreRules, err error) {
		if dir != "/" {
			if outer, err = s.rulesIn(ctx, filepath.Dir(dir)); err != nil {
				return nil, err
			}
		}
		return s.enter(ctx, outer, dir), ctx.Err()
	})
}

// rulesForSource is rulesIn for a folder that a recipe asks for. A repository
// that ignores it as a whole has no say in what belongs to it.
func (s *Store) rulesForSource(ctx context.Context, dir string) (*ignoreRules, error) {
	rules, err := s.rulesIn(ctx, dir)
	if err != nil || rules == nil || rules.all {
		return nil, err
	}
	const anyName = "/\x01" // only a pattern like vendor/* matches it
	if rules.repo.top != dir && rules.ignores(dir+anyName, false) {
		if tracked, err := rules.repo.tracks(dir); !tracked {
			return nil, err
		}
	}
	return rules, nil
}

// leavesOut reports whether path is ignored, and git tracks nothing at or below it.
func (r *ignoreRules) leavesOut(path string, isDir bool) (bool, error) {
	if r == nil || !r.ignores(path, isDir) {
		return false, nil
	}
	tracked, err := r.repo.tracks(path)
	return !tracked, err
}

func (r *ignoreRules) ignores(path string, isDir bool) bool {
	base := path[strings.LastIndexByte(path, '/')+1:]
	for i := len(r.patterns) - 1; i >= 0; i-- {
		p, subject := &r.patterns[i], base
		if p.anchor > 0 {
			subject = path[p.anchor:]
		}
		if (isDir || !p.dirOnly) && strings.HasSuffix(subject, p.suffix) && strings.HasPrefix(subject, p.prefix) && doublestar.MatchUnvalidated(p.glob, subject) {
			return !p.negated
		}
	}
	return r.all
}

// A pattern is one line of an ignore file; see gitignore(5).
type pattern struct {
	glob             string
	prefix, suffix   string // the literal ends of glob, which rule out most names cheaply
	anchor           int    // the length of the folder that glob is relative to; 0 if it matches a base name
	negated, dirOnly bool
}

// readPatterns reads an ignore file that applies to dir. Like git, it takes an unreadable one as empty.
func readPatterns(file, dir string) (patterns []pattern) {
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		var p pattern
		glob, p.negated = strings.CutPrefix(glob, "!")
		glob, p.dirOnly = strings.CutSuffix(glob, "/")
		if strings.Contains(glob, "/") {
			p.anchor = len(dir) + 1
		}
		p.glob = translateGlob(strings.TrimPrefix(glob, "/"))
		if p.glob == "" || line[0] == '#' || !doublestar.ValidatePattern(p.glob) {
			continue
		}
		if p.prefix = p.glob; strings.ContainsAny(p.glob, `*?[\`) {
			p.prefix = p.glob[:strings.IndexAny(p.glob, `*?[\`)]
			p.suffix = p.glob[strings.LastIndexAny(p.glob, `*?]\/`)+1:]
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// translateGlob bridges the differences between git's globs and doublestar's.
func translateGlob(glob string) string {
	if strings.ContainsAny(glob, "{}:") {
		glob = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
			"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z",
			"[:alnum:]", "a-zA-Z0-9", "[:xdigit:]", "a-fA-F0-9", "[:space:]", " \t", "[:blank:]", " \t").Replace(glob)
	}
	if strings.HasSuffix(glob, "/**") {
		glob += "/*" // the folder's content, but not the folder
	}
	return glob
}
