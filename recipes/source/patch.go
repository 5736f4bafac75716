package source

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/recipes"
)

// patch applies a series to a copy of the files that it names, and lays the result over base.
func (s *Store) patch(ctx context.Context, src recipes.Source, series []recipes.Patch, base Tree) (Tree, error) {
	if len(series) == 0 {
		return base, nil
	}
	var before tree.Manifest
	for _, name := range patchedNames(series) {
		// The steps show patch any link or file that stands where it expects a folder.
		if r := follow(base.Files, name); !r.escapes {
			before = append(before, r.steps...)
		} else if entry, ok := base.Files.Find(name); ok {
			before = withParents(before, entry)
		}
	}
	before = tidy(before)
	dir := s.treeDir(digest.OfStrings(before.Digest().String(), seriesDigest(series).String())) + ".patched"
	after, err := s.entry(ctx, src, dir, func(scratch string) (string, error) {
		if err := tree.Sync(scratch, nil, before, base.Path); err != nil {
			return "", err
		}
		for _, patch := range series {
			if err := apply(ctx, scratch, patch); err != nil {
				return "", fmt.Errorf("%s does not apply to the source of %s:\n%w\nRefresh it against that source; its paths start one level above the source's root (-p1)", patch.Name, src.Owner, err)
			}
		}
		return scratch, nil
	})
	if err != nil {
		return Tree{}, err
	}
	files := slices.Clone(after.Files)
	for _, entry := range base.Files {
		// patch removes a folder that it empties, but it saw only some of the folder's files.
		now, replaced := after.Files.Find(entry.Path)
		if _, named := before.Find(entry.Path); !replaced && (!named || entry.Kind == tree.Dir) {
			files = append(files, entry)
		} else if replaced && entry.Kind == tree.Dir && now.Kind != tree.Dir && len(below(base.Files, entry.Path)) > len(below(before, entry.Path)) {
			return Tree{}, fmt.Errorf("a patch of %s puts a file in the place of the folder %s, which is not empty", src.Owner, entry.Path)
		}
	}
	base.Files, base.patchedRoot, base.patched = tidy(files), after.Root, after.Files
	return base, nil
}

// apply runs GNU patch. Hunks may have moved, but their context must match in full.
func apply(ctx context.Context, dir string, patch recipes.Patch) error {
	said, err := run(ctx, []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()}, bytes.NewReader(patch.Text), "patch",
		"--directory", dir, "-p1", "--force", "--fuzz=0", "--get=0", "--no-backup-if-mismatch", "--reject-file=-")
	if err == nil {
		return nil
	}
	return fmt.Errorf("  %s%w", strings.ReplaceAll(said, "\n", "\n  "), err)
}

// patchedNames lists the paths that a series may read or write. A few too many do no harm.
func patchedNames(series []recipes.Patch) (names []string) {
	for _, patch := range series {
		for line := range strings.Lines(string(patch.Text)) {
			for _, header := range []string{"--- ", "+++ ", "*** ", "Index: ", "diff --git ", "rename from ", "rename to ", "copy from ", "copy to "} {
				text, ok := strings.CutPrefix(strings.TrimRight(line, "\r\n"), header)
				if !ok {
					continue
				}
				for _, name := range readings(text) {
					if !strings.HasPrefix(header, "rename") && !strings.HasPrefix(header, "copy") {
						_, name, _ = strings.Cut(name, "/")
					}
					if name = path.Clean(strings.TrimLeft(name, "/")); name != "." && filepath.IsLocal(name) {
						names = append(names, name)
					}
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readings lists the file names that text may start with: a name can be quoted,
// can hold spaces, and can be followed by a time or another name.
func readings(text string) []string {
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		name, _ := strconv.Unquote(quoted)
		return []string{name}
	}
	names := []string{text}
	for i, c := range text {
		if c == ' ' || c == '\t' {
			names = append(names, text[:i])
		}
	}
	return names
}

func seriesDigest(series []recipes.Patch) digest.Digest {
	texts := make([]string, len(series))
	for i, patch := range series {
		texts[i] = string(patch.Text)
	}
	return digest.OfStrings(texts...)
}
