package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rockbuild/internal/secret"
	"rockbuild/recipes"
)

// checkout returns all files of src's commit and of its submodules.
func (s *Store) checkout(ctx context.Context, src recipes.Source) (Tree, error) {
	return s.entry(ctx, src, s.entryDir(src), func(scratch string) (string, error) {
		scratch, err := filepath.Abs(scratch)
		if err != nil {
			return "", err
		}
		s.report(Progress{Name: src.Git.String()})
		defer s.report(Progress{Name: src.Git.String(), Finished: true})
		if err := errors.Join(os.Mkdir(scratch+"/files", 0o777), os.Mkdir(scratch+"/git", 0o777)); err != nil {
			return "", err
		}
		if err := s.export(ctx, scratch+"/git", commit{url: src.Git, rev: src.Rev, trusted: true}, scratch+"/files"); err != nil {
			return "", s.unobtainable(src, "commit "+src.Rev, fmt.Sprintf("  %s\n", err))
		}
		return scratch + "/files", nil
	})
}

type commit struct {
	url     secret.Address
	rev     string
	trusted bool // may use any transport; a remote repository's submodule must not read local ones
}

func (c commit) isLocal() bool {
	url := c.url.Reveal()
	return strings.HasPrefix(url, "file://") || !strings.Contains(url, ":") || filepath.IsAbs(url)
}

// export writes a commit's files to the empty folder dest, by way of a new repository in scratch.
func (s *Store) export(ctx context.Context, scratch string, c commit, dest string) error {
	gitDir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return err
	}
	// Only the transfer sees the user's configuration, for its credentials and proxies.
	isolated := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DIR=" + gitDir}
	git := func(args ...string) (string, error) { return run(ctx, isolated, nil, "git", args...) }
	create := []string{"init", "--quiet", "--bare", "--template="}
	if len(c.rev) == 64 {
		create = append(create, "--object-format=sha256")
	}
	if _, err = git(create...); err == nil {
		err = s.fetchCommit(ctx, gitDir, c)
	}
	if err == nil {
		if _, err = git("cat-file", "-e", "--end-of-options", c.rev+"^{commit}"); err != nil {
			err = fmt.Errorf("has no commit %s", c.rev)
		}
	}
	if err == nil {
		_, err = git("-C", dest, "--work-tree", dest, "-c", "core.symlinks=true", "read-tree", "--reset", "-u", c.rev)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.url, err)
	}
	submodules, err := listSubmodules(git, c)
	for _, sub := range submodules {
		if err == nil {
			err = s.export(ctx, scratch, sub.commit, filepath.Join(dest, sub.path))
		}
	}
	return err
}

func (s *Store) fetchCommit(ctx context.Context, gitDir string, c commit) error {
	if s.Offline && !c.isLocal() {
		return errOffline
	}
	env := append(gitEnv(), "GIT_TERMINAL_PROMPT=0", "GIT_DIR="+gitDir, fmt.Sprint("GIT_PROTOCOL_FROM_USER=", c.trusted))
	fetch := func(args ...string) error {
		return s.retry(ctx, func() error {
			_, err := run(ctx, env, nil, "git", slices.Concat([]string{
				"-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "http.lowSpeedLimit=1",
				"-c", fmt.Sprintf("http.lowSpeedTime=%.0f", cmp.Or(s.stallTime, defaultStallTime).Seconds()),
				"fetch", "--quiet", "--no-tags", "--no-recurse-submodules",
			}, args)...)
			return transientIf(err, "error: 5", "error: 429", "early EOF", "RPC failed", "Connection reset", "timed out", "too slow", "Empty reply")
		})
	}
	err := fetch("--depth=1", "--", c.url.Reveal(), c.rev)
	if err != nil && !errors.As(err, new(transient)) && ctx.Err() == nil {
		// Some servers send no single commit, only whole branches.
		err = fetch("--", c.url.Reveal(), "+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
	}
	return err
}

type submodule struct {
	commit
	path string
}

// listSubmodules reads the submodules of a commit that git has just checked out.
func listSubmodules(git func(...string) (string, error), parent commit) ([]submodule, error) {
	index, err := git("ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	revs := map[string]string{}
	for line := range strings.SplitSeq(index, "\x00") {
		if rest, ok := strings.CutPrefix(line, "160000 "); ok {
			rev, path, _ := strings.Cut(rest, " 0\t")
			revs[path] = rev
		}
	}
	if len(revs) == 0 || !strings.Contains(index, "\t.gitmodules\x00") {
		return nil, nil
	}
	config, err := git("config", "-z", "--list", "--blob", parent.rev+":.gitmodules")
	settings := map[string]string{}
	for setting := range strings.SplitSeq(config, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		settings[key] = value
	}
	var list []submodule
	for key, path := range settings {
		if name, ok := strings.CutSuffix(key, ".path"); ok && revs[path] != "" && settings[name+".update"] != "none" {
			url := secret.NewAddress(submoduleURL(parent.url.Reveal(), settings[name+".url"]))
			list = append(list, submodule{commit{url, revs[path], parent.trusted && parent.isLocal()}, path})
		}
	}
	return list, err
}

// submoduleURL resolves an address that is relative to the parent's, as git does.
func submoduleURL(parent, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base := strings.TrimRight(parent, "/") + "/"
	for {
		if rest, ok := strings.CutPrefix(url, "./"); ok {
			url = rest
		} else if rest, ok := strings.CutPrefix(url, "../"); ok {
			url, base = rest, base[:strings.LastIndexAny(strings.TrimSuffix(base, "/"), "/:")+1]
		} else {
			return base + url
		}
	}
}

// gitEnv is the user's environment without what points git at a repository, as it does inside a hook.
func gitEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
			"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE", "GIT_SHALLOW_FILE", "GIT_CONFIG"}, name)
	})
}
