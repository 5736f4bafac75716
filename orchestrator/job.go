package orchestrator

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/slurm"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

// SlurmOptions say where jobs go.
type SlurmOptions struct {
	recipes.Slurm
	CPUs int // for each job; 0 to decide by the recipe and earlier runs
}

// A cluster is a run's way to Slurm.
type cluster struct {
	client *slurm.Client
	// worker is a copy of this binary in the cache, where the nodes can see it.
	worker func() (string, error)
}

func (r *run) newCluster() *cluster {
	o := r.options.Slurm
	return &cluster{
		client: &slurm.Client{Partition: o.Partition, Account: o.Account, Constraint: o.Constraint, Gres: o.Gres},
		worker: sync.OnceValues(func() (string, error) {
			binary, err := os.ReadFile(r.options.Binary)
			path := r.machine.Cache.Path(cache.Jobs, digest.Of(binary).String(), "rockbuild")
			now := time.Now()
			r.machine.Cache.Hold(filepath.Dir(path))
			return path, cmp.Or(err, fsx.Update(path, binary), os.Chmod(path, 0o755), os.Chtimes(filepath.Dir(path), now, now))
		}),
	}
}

// request sizes a task's job. What the recipe or the user states is asked for as it is; estimates are cut to fit a node.
func (r *run) request(ctx context.Context, t *task) (slurm.Job, error) {
	const defaultCPUs, leastTime, baseMemory = 8, 10 * time.Minute, 512 << 20
	stated, last := t.node.Resources, r.history().of(t.node)
	request := slurm.Job{Name: "rockbuild-" + t.node.ID, CPUs: defaultCPUs}
	if last.Duration > 0 {
		request.CPUs, request.Time = min(max(last.Compiles, 1), defaultCPUs), max(4*last.Duration, leastTime)
	}
	request.CPUs = cmp.Or(r.options.Slurm.CPUs, stated.CPUs, request.CPUs)
	request.Memory = baseMemory + int64(request.CPUs)*cmp.Or(last.PeakMemory*5/4, stated.CompileMemory, baseMemory)
	request, err := r.cluster.client.Clamp(ctx, request)
	request.CPUs = cmp.Or(r.options.Slurm.CPUs, stated.CPUs, request.CPUs)
	request.Memory, request.Time = cmp.Or(stated.Memory, request.Memory), cmp.Or(stated.Time, request.Time)
	return request, err
}

// checkRequests makes an obstacle of a job that the cluster can never run, before any is submitted.
func (r *run) checkRequests(ctx context.Context) {
	r.each(func(t *task) {
		if r.cluster == nil || t.obstacle != nil || !r.mayBuild(t) {
			return
		}
		request, err := r.request(ctx, t)
		if err == nil {
			if err = r.cluster.client.Check(ctx, request); err != nil {
				err = fmt.Errorf("%s: %s: %w", t.node.At, t.node.Name, err)
			}
		}
		t.obstacle = err
	})
}

// buildAsJob has a worker build a task, and restores the result.
func (r *run) buildAsJob(ctx context.Context, t *task) error {
	r.emit(Event{Kind: NodeStarted, Node: t.node.ID, Reasons: t.reasons})
	// Named by the key, the folder leads a later run to a job that outlived its submitter.
	answer, err := r.runJob(ctx, t, t.inputs.Key().String(), nil)
	if err != nil {
		return err
	}
	result := answer.Result
	if result.Scope != "" {
		result.Scope = r.scope(len(result.Leaks) > 0)
	}
	if differences := r.objections(t, result); len(differences) > 0 {
		return fmt.Errorf("%s was built on %s, against which this machine differs: %s. Install the same packages on both, or choose nodes with --slurm-constraint",
			t.node.ID, answer.Host, summarize(differences))
	}
	if !r.options.NoCache {
		_ = r.machine.Cache.Record(result) // for the new scope; without it there is only one more build
	}
	r.stored.Add(r.machine.Cache.StageSize(result))
	t.setResult(result)
	t.state = Built
	return r.restore(ctx, t)
}

// testAsJob has a worker run a task's tests, with its GPUs.
func (r *run) testAsJob(ctx context.Context, t *task, options TestOptions) (TestResult, error) {
	answer, err := r.runJob(ctx, t, digest.OfStrings(rand.Text()).String(), &options)
	if failure := answer.Tests.Failure; failure != nil {
		r.localize(t, failure)
	}
	return answer.Tests, err
}

func (r *run) runJob(ctx context.Context, t *task, name string, tests *TestOptions) (answer outcome, _ error) {
	request, requestErr := r.request(ctx, t)
	worker, workerErr := r.cluster.worker()
	if err := cmp.Or(requestErr, workerErr); err != nil {
		return answer, err
	}
	release, err := r.occupy(t)
	if err != nil {
		return answer, err
	}
	defer release()
	request.Dir = r.machine.Cache.Path(cache.Jobs, name)
	r.machine.Cache.Hold(request.Dir)
	lock := flock.New(request.Dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return answer, err
	}
	defer func() { _ = errors.Join(os.Remove(lock.Path()), lock.Unlock()) }()
	jobFile := filepath.Join(request.Dir, "job.json")
	if err := r.writeJob(ctx, t, tests, jobFile); err != nil {
		return answer, err
	}
	request.Args = func(attempt string) []string { return []string{worker, "worker", jobFile, attempt} }
	request.Delayed = func(why string) { r.warn(t, "%s", why) }
	follower := &follower{run: r, task: t}
	attempt, err := r.cluster.client.Run(ctx, request, follower.follow)
	if follower.stop(); err != nil {
		return answer, err
	}
	defer func() { _ = fsx.RemoveAll(request.Dir) }()
	file, err := os.Open(filepath.Join(attempt, slurm.ResultName))
	if err != nil {
		return answer, err
	}
	defer file.Close()
	if err := gob.NewDecoder(io.LimitReader(file, 1<<30)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("the job's answer cannot be read (%w). Run again", err)
	} else if answer.Failure != nil {
		r.localize(t, answer.Failure)
		answer.Failure.Message = "on " + answer.Host + ", " + answer.Failure.Message
		return answer, answer.Failure
	}
	return answer, nil
}

// localize points a worker's failure report at what is here: its scratch folder is gone.
func (r *run) localize(t *task, failure *Failure) {
	if failure.Log != "" {
		verb := map[bool]string{false: "run", true: "test"}[strings.HasSuffix(failure.Log, "_test.log")]
		failure.Log = filepath.Join(r.dir.Logs(), filepath.Base(failure.Log))
		failure.Repeat = fmt.Sprintf("rockbuild %s %s --executor local", verb, t.node.Name)
	}
}

// writeJob describes a task to a worker, and puts the trees that it needs into the cache.
func (r *run) writeJob(ctx context.Context, t *task, tests *TestOptions, path string) error {
	o, store := r.options, r.machine.Cache
	j := job{
		CacheDir: store.Dir, Lease: store.LeaseName(), Graph: &recipes.Graph{Roots: []string{t.node.ID}, Providers: r.graph.Providers}, Stages: map[string]digest.Digest{},
		Inputs: t.inputs, Tests: tests, Timeout: o.Timeout, CacheLimit: o.CacheLimit, NoCache: o.NoCache, Unsplit: o.Unsplit, Output: o.Output,
	}
	seen := append(t.visible(), t)
	slices.SortFunc(seen, func(a, b *task) int { return a.index - b.index })
	for _, other := range seen {
		if j.Graph.Nodes = append(j.Graph.Nodes, other.node); other != t || tests != nil {
			j.Stages[other.node.ID] = other.result.Output
			if err := store.StoreTree(other.files, other.inStage); err != nil {
				return err
			}
		}
	}
	source, err := r.openSource(ctx, t)
	if err != nil {
		return err
	}
	j.Source = packedSource{source.Files.Digest(), source.Inputs, source.Subdir, source.Origin}
	return cmp.Or(store.StoreTree(source.Files, source.Path), fsx.WriteJSON(path, j))
}
