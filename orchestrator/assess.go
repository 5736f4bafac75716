package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/hostfiles"
	"rockbuild/stage/cache"
)

// survey learns all about a task that does not depend on other tasks. It changes nothing.
func (r *run) survey(ctx context.Context, t *task) (err error) {
	if data, err := os.ReadFile(t.dir.state("result")); err == nil {
		t.last, _ = cache.DecodeResult(data)
	}
	if t.files, err = t.dir.stageFolder().scan(); err != nil {
		return err
	}
	if t.filesDigest = (digest.Digest{}); t.files != nil {
		t.filesDigest = t.files.Digest()
	}
	if t.surveyDist(); t.last != nil {
		t.lastObjections = r.objections(t, t.last)
	}
	if t.isPrebuilt() {
		return r.surveyPrebuilt(t)
	}
	if err := r.checkSourcePlace(t); err != nil {
		return err
	}
	if err := r.findTools(t); err != nil {
		return err
	}
	return r.gatherInputs(ctx, t)
}

// scanOwn describes a node's stage or dist. It gives nil for a missing folder, and never for an empty one.
func scanOwn(node nodeDir, dir, memo string) (tree.Manifest, error) {
	if _, err := os.Stat(node.state(nodeMark)); err != nil {
		return nil, nil //nolint:nilerr // not rockbuild's folder, or none yet
	}
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		return nil, nil // a link may lead to the user's own files
	}
	files, err := tree.ScanWithIndex(dir, node.state(memo), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

// assess decides what a task needs, given its dependencies' results. It changes nothing.
func (r *run) assess(ctx context.Context, t *task) {
	t.state, t.reasons, t.result = Stale, nil, nil
	if waiting := t.depsWhere(func(dep *task) bool { return dep.result == nil }); len(waiting) > 0 {
		t.inputs = nil
		if t.reasons = r.ownReasons(t); len(t.reasons) == 0 {
			t.state, t.reasons = Pending, []string{"only if " + strings.Join(waiting, " or ") + " installs other files than before"}
		}
		return
	}
	t.completeInputs()
	if t.last != nil && maps.Equal(t.last.Inputs, t.inputs) && len(t.lastObjections) == 0 && t.stageHolds(t.last) {
		t.state = Current
		t.setResult(t.last)
		return
	}
	t.reasons = r.reasons(t)
	if t.isPrebuilt() {
		t.state = Cached
		t.setResult(&cache.Result{Inputs: t.inputs, Output: t.sourceFiles.Digest()})
	} else if result := r.lookUp(ctx, t, t.inputs.Key()); result != nil {
		t.state = Cached
		t.setResult(result)
	}
}

func (t *task) stageHolds(result *cache.Result) bool {
	return t.filesDigest == result.Output
}

func (t *task) depsWhere(test func(*task) bool) (ids []string) {
	for _, dep := range t.deps {
		if test(dep) {
			ids = append(ids, dep.node.ID)
		}
	}
	return ids
}

// objections says why a result cannot be used here even under the right key.
func (r *run) objections(t *task, result *cache.Result) []string {
	if result.Scope != "" && result.Scope != r.scope(len(result.Leaks) > 0) {
		return []string{"its last result is valid only in the build directory that made it"}
	}
	return append(r.machine.host.Changes(hostfiles.Record(result.Host)), r.nowProvided(t, result.SystemPackages)...)
}

// nowProvided finds packages that came from the system, but that a clean build would not take from there now.
func (r *run) nowProvided(t *task, systemPackages []string) (objections []string) {
	for _, name := range systemPackages {
		same := func(other string) bool { return strings.EqualFold(name, other) }
		recipe := r.providers()[strings.ToLower(name)]
		if recipe != "" && !slices.ContainsFunc(t.node.SystemPackages, same) && !slices.ContainsFunc(t.node.Provides, same) {
			objections = append(objections, fmt.Sprintf("recipe %s now provides %s", recipe, name))
		}
	}
	return objections
}

// scope names this build directory for a result that only it may use: by its
// place if the result holds that path, else by an identity that survives a move.
func (r *run) scope(leaks bool) string {
	if leaks {
		return digest.OfStrings(r.identity, string(r.dir)).String()
	}
	return digest.OfStrings(r.identity).String()
}
