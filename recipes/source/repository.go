package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/recipes"
)

// A repository is a user's git checkout, which is only ever read.
type repository struct {
	top      string
	patterns []pattern                // from its own exclude file; the user's global one would make a source differ between users
	tracked  func() ([]string, error) // sorted; asked for only once a pattern matches
}

// openRepository returns nil if top's .git leads to no repository, as in a submodule that was copied out of its parent.
func (s *Store) openRepository(ctx context.Context, top string) *repository {
	gitDir := redirect(top+"/.git", "gitdir: ", top+"/.git")
	common := redirect(gitDir+"/commondir", "", gitDir)
	if !fsx.Exists(gitDir + "/HEAD") {
		return nil
	}
	git := []string{"-C", top, "--git-dir", gitDir, "--work-tree", top, "-c", "core.fsmonitor=false"}
	return &repository{
		top:      top,
		patterns: readPatterns(common+"/info/exclude", top),
		tracked: sync.OnceValues(func() ([]string, error) {
			// The answer outlives the caller, so its cancellation must not spoil it.
			names, err := s.askGit(context.WithoutCancel(ctx), []string{gitDir + "/index"}, slices.Concat(git, []string{"ls-files", "-z"}))
			if errors.Is(err, exec.ErrNotFound) {
				return nil, fmt.Errorf("%s: only git can tell which ignored files of this checkout are tracked. Install git", top)
			} else if err != nil {
				return nil, fmt.Errorf("%s: git cannot list this checkout's files: %w", top, err)
			}
			return strings.Split(strings.TrimSuffix(names, "\x00"), "\x00"), nil
		}),
	}
}

// redirect reads a file in which git names a folder, as submodules and worktrees have.
func redirect(file, prefix, otherwise string) string {
	data, err := os.ReadFile(file)
	dir, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	switch {
	case err != nil || !ok:
		return otherwise
	case filepath.IsAbs(dir):
		return dir
	}
	return filepath.Join(filepath.Dir(file), dir)
}

// tracks reports whether path, or anything below it, is in the index.
func (r *repository) tracks(path string) (bool, error) {
	tracked, err := r.tracked()
	name := path[len(r.top)+1:]
	if _, found := slices.BinarySearch(tracked, name); found {
		return true, nil
	}
	i, _ := slices.BinarySearch(tracked, name+"/")
	return i < len(tracked) && strings.HasPrefix(tracked[i], name+"/"), err
}

// askGit runs git, unless it has answered before and none of the files that the answer depends on has changed.
func (s *Store) askGit(ctx context.Context, dependsOn, args []string) (string, error) {
	state, settled := "", true
	for _, file := range dependsOn {
		var stat unix.Stat_t
		if unix.Stat(file, &stat) == nil {
			stamp := digest.StampOf(&stat)
			state, settled = state+fmt.Sprintln(file, stamp), settled && stamp.Settled(time.Now())
		}
	}
	const head = len(digest.Digest{})
	memo := s.memoPath("git", args...)
	if data, _ := os.ReadFile(memo); len(data) >= head {
		if answer := string(data[head:]); digest.OfStrings(state, answer) == digest.Digest(data) {
			return answer, nil
		}
	}
	answer, err := run(ctx, gitEnv(), nil, "git", args...)
	if err == nil && settled {
		seal := digest.OfStrings(state, answer)
		_ = fsx.WriteFile(memo, append(seal[:], answer...)) // a failure only costs the next run time
	}
	return answer, err
}

// A Checkout is the top folder of a user's git checkout.
type Checkout string

// CheckoutOf returns the innermost checkout that holds a path.
func CheckoutOf(path string) (_ Checkout, found bool) {
	for !fsx.Exists(path + "/.git") {
		if path == filepath.Dir(path) {
			return "", false
		}
		path = filepath.Dir(path)
	}
	return Checkout(path), true
}

// Git runs a command that only reads. Told where the repository is, git also reads one that belongs to another user, as in a container.
func (c Checkout) Git(ctx context.Context, args ...string) (string, error) {
	top := string(c)
	options := []string{"-C", top, "--git-dir", top + "/.git", "--work-tree", top, "--no-optional-locks", "-c", "core.fsmonitor=false"}
	return run(ctx, gitEnv(), nil, "git", append(options, args...)...)
}

// A Revision is the state of a user's git checkout.
type Revision struct {
	Commit string // empty for a folder that git does not track
	Dirty  bool   // it has changes that are not committed
}

// RevisionOf asks git about the folder that a source's Path names.
func RevisionOf(ctx context.Context, src recipes.Source) Revision {
	folder, _ := filepath.EvalSymlinks(src.Path)
	checkout, found := CheckoutOf(folder)
	if !found {
		return Revision{}
	}
	git := func(args ...string) (string, error) {
		return checkout.Git(ctx, append([]string{"-C", folder}, args...)...)
	}
	tracked, _ := git("ls-files", "-z", "-v", "--stage", "--", ".")
	if tracked == "" {
		return Revision{}
	}
	commit, err := git("rev-parse", "--verify", "--quiet", "HEAD")
	if err != nil {
		return Revision{}
	}
	scope := "."
	if len(src.Folders) > 0 { // they may lie beside the folder
		scope = ":/"
	}
	changes, err := git("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none", "--", scope)
	revision := Revision{Commit: strings.TrimSpace(commit), Dirty: changes != "" || err != nil}
	// status does not look at files that are marked assume-unchanged or skip-worktree.
	for line := range strings.SplitSeq(tracked, "\x00") {
		details, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(details); !revision.Dirty && len(fields) == 4 && fields[0] != "H" && fsx.Exists(folder+"/"+name) {
			blob, _ := git("hash-object", "--", name)
			revision.Dirty = strings.HasPrefix(fields[1], "100") && strings.TrimSpace(blob) != fields[2]
		}
	}
	return revision
}
