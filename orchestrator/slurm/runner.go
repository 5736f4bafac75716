package slurm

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
	"time"

	"github.com/gofrs/flock"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/once"
	"rockbuild/orchestrator/action"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/layout"
	"rockbuild/orchestrator/local"
	"rockbuild/orchestrator/machine"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/stage/cache"
)

// A Runner runs the steps of each action as a job.
type Runner struct {
	Client     *Client
	CPUs       int // for each job; 0 to decide by the recipe and earlier runs
	Options    local.Options
	CacheLimit int64
	Dir        layout.Dir
	Machine    *machine.Machine
	Sources    action.Sources
	Providers  map[string]string // see recipes.Graph
	Events     *event.Log

	worker once.Map[string, string]
}

// workerBinary puts a copy of this program in the cache, where the nodes can see it.
func (r *Runner) workerBinary() (string, error) {
	return r.worker.Do("", func() (string, error) {
		binary, err := os.ReadFile(r.Options.Binary)
		if err != nil {
			return "", err
		}
		path := r.Machine.Cache.Path(cache.Jobs, digest.Of(binary).String(), "rockbuild")
		r.Machine.Cache.Hold(filepath.Dir(path))
		if err := fsx.Update(path, binary); err != nil {
			return "", err
		}
		return path, errors.Join(os.Chmod(path, 0o755), os.Chtimes(filepath.Dir(path), time.Now(), time.Now()))
	})
}

// Close has nothing to do: each job has ended with its call.
func (*Runner) Close() {}

// Check fails for a job that the cluster can never run.
func (r *Runner) Check(ctx context.Context, a *action.Action) error {
	request, err := r.request(ctx, a)
	if err != nil {
		return err
	}
	if err := r.Client.Check(ctx, request); err != nil {
		return fmt.Errorf("%s: %s: %w", a.Node.At, a.Node.Name, err)
	}
	return nil
}

// Build has a worker build an action, and put its stage in the cache.
func (r *Runner) Build(ctx context.Context, order action.Order) (action.Outcome, error) {
	r.Events.Emit(event.Event{Kind: event.NodeStarted, Node: order.Node.ID, Reasons: order.Reasons})
	// Named by the key, the folder leads a later run to a job that outlived its submitter.
	answer, err := r.runJob(ctx, order.Action, order.Inputs.Key().String(), nil)
	return action.Outcome{Result: answer.Result, Host: answer.Host}, err
}

// Test has a worker run an action's tests, with its GPUs.
func (r *Runner) Test(ctx context.Context, a *action.Action, tests suite.Selection) suite.Result {
	answer, err := r.runJob(ctx, a, digest.OfStrings(rand.Text()).String(), &tests)
	if err != nil {
		return suite.Whole(a.Node, suite.Failed, err.Error())
	} else if answer.Tests.Failure != nil {
		r.localize(a, answer.Tests.Failure)
	}
	return answer.Tests
}

// request sizes an action's job. What the recipe or the user states is asked for as it is; estimates are cut to fit a node.
func (r *Runner) request(ctx context.Context, a *action.Action) (Job, error) {
	const defaultCPUs, leastTime, baseMemory = 8, 10 * time.Minute, 512 << 20
	stated, last := a.Node.Resources, r.Machine.Costs().Of(a.Node)
	request := Job{Name: "rockbuild-" + a.Node.ID, CPUs: defaultCPUs}
	if last.Duration > 0 {
		request.CPUs, request.Time = min(max(last.Compiles, 1), defaultCPUs), max(4*last.Duration, leastTime)
	}
	request.CPUs = cmp.Or(r.CPUs, stated.CPUs, request.CPUs)
	request.Memory = baseMemory + int64(request.CPUs)*cmp.Or(last.PeakMemory*5/4, stated.CompileMemory, baseMemory)
	request, err := r.Client.Clamp(ctx, request)
	request.CPUs = cmp.Or(r.CPUs, stated.CPUs, request.CPUs)
	request.Memory, request.Time = cmp.Or(stated.Memory, request.Memory), cmp.Or(stated.Time, request.Time)
	return request, err
}

func (r *Runner) runJob(ctx context.Context, a *action.Action, name string, tests *suite.Selection) (answer Answer, _ error) {
	request, requestErr := r.request(ctx, a)
	worker, workerErr := r.workerBinary()
	if err := cmp.Or(requestErr, workerErr); err != nil {
		return answer, err
	}
	release, _, err := r.Dir.Occupy(a.Node.ID, r.Events.Warner(a.Node.ID))
	if err != nil {
		return answer, err
	}
	defer release()
	request.Dir = r.Machine.Cache.Path(cache.Jobs, name)
	r.Machine.Cache.Hold(request.Dir)
	lock := flock.New(request.Dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return answer, err
	}
	defer func() { _ = errors.Join(os.Remove(lock.Path()), lock.Unlock()) }()
	jobFile := filepath.Join(request.Dir, "job.json")
	if err := r.writeJob(ctx, a, tests, jobFile); err != nil {
		return answer, err
	}
	request.Args = func(attempt string) []string { return []string{worker, "worker", jobFile, attempt} }
	request.Delayed = r.Events.Warner(a.Node.ID)
	follower := &follower{runner: r, node: a.Node.ID}
	attempt, err := r.Client.Run(ctx, request, follower.follow)
	if follower.stop(); err != nil {
		return answer, err
	}
	defer func() { _ = fsx.RemoveAll(request.Dir) }()
	file, err := os.Open(filepath.Join(attempt, ResultName))
	if err != nil {
		return answer, err
	}
	defer file.Close()
	if err := gob.NewDecoder(io.LimitReader(file, 1<<30)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("the job's answer cannot be read (%w). Run again", err)
	} else if answer.Failure != nil {
		r.localize(a, answer.Failure)
		answer.Failure.Message = "on " + answer.Host + ", " + answer.Failure.Message
		return answer, answer.Failure
	}
	return answer, nil
}

// localize points a worker's failure report at what is here: its scratch folder is gone.
func (r *Runner) localize(a *action.Action, failure *event.Failure) {
	if failure.Log != "" {
		verb := map[bool]string{false: "run", true: "test"}[strings.HasSuffix(failure.Log, "_test.log")]
		failure.Log = filepath.Join(r.Dir.Logs(), filepath.Base(failure.Log))
		failure.Repeat = fmt.Sprintf("rockbuild %s %s --executor local", verb, a.Node.Name)
	}
}

// writeJob describes an action to a worker, and puts the trees that it needs into the cache.
func (r *Runner) writeJob(ctx context.Context, a *action.Action, tests *suite.Selection, path string) error {
	store := r.Machine.Cache
	j := Assignment{
		CacheDir: store.Dir, Lease: store.LeaseName(), Graph: &recipes.Graph{Roots: []string{a.Node.ID}, Providers: r.Providers}, Stages: map[string]digest.Digest{},
		Inputs: a.Inputs, Tests: tests, CacheLimit: r.CacheLimit, Options: r.Options,
	}
	seen := append(a.Visible(), a)
	slices.SortFunc(seen, func(x, y *action.Action) int { return x.Index - y.Index })
	for _, other := range seen {
		if j.Graph.Nodes = append(j.Graph.Nodes, other.Node); other != a || tests != nil {
			j.Stages[other.Node.ID] = other.Result.Output
			if err := store.StoreTree(other.Stage, other.InStage); err != nil {
				return err
			}
		}
	}
	source, err := a.OpenSource(ctx, r.Sources)
	if err != nil {
		return err
	}
	j.Source = PackedSource{source.Files.Digest(), source.Inputs, source.Subdir, source.Origin}
	return cmp.Or(store.StoreTree(source.Files, source.Path), fsx.WriteJSON(path, j))
}
