package orchestrator

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/slurm"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

// A job is all that a worker needs to build or test one node. Trees are named
// by digest and travel through the cache, the only folder that both sides share.
type job struct {
	CacheDir   string
	Lease      string                   // the submitter's, on that cache
	Graph      *recipes.Graph           // the node, last, and all that it sees
	Stages     map[string]digest.Digest // by node ID; the node's own too, for tests
	Inputs     cache.Inputs
	Source     packedSource
	Tests      *TestOptions // nil to build
	CacheLimit int64
	Timeout    time.Duration

	NoCache, Unsplit, Output bool
}

// A packedSource is a source tree in the cache.
type packedSource struct {
	Tree           digest.Digest
	Inputs         map[string]string
	Subdir, Origin string
}

// An outcome is a worker's answer. Only its existence shows that a job ran to its end.
type outcome struct {
	Host    string
	Result  *cache.Result
	Tests   TestResult
	Failure *Failure
}

// What a worker writes in its attempt's folder, beside the outcome.
const (
	workerEvents = "events.jsonl"
	workerLogs   = "logs"
)

// Work does the job described in a file, and writes its events, logs and outcome to the folder attempt.
func Work(ctx context.Context, jobFile, attempt string) error {
	syscall.Umask(0o022)
	j, err := fsx.ReadJSON[job](jobFile)
	if err != nil {
		return err
	}
	events, err := os.Create(filepath.Join(attempt, workerEvents))
	if err != nil {
		return err
	}
	defer events.Close()
	var answer outcome
	answer.Host, _ = os.Hostname()
	err = j.do(ctx, attempt, func(event Event) { _ = json.NewEncoder(events).Encode(event) }, &answer)
	if ctx.Err() != nil {
		return ctx.Err() // cancelled, preempted or out of time: Slurm knows which
	} else if err != nil && !errors.As(err, &answer.Failure) {
		answer.Failure = &Failure{Message: err.Error()}
	} else if err != nil && slices.ContainsFunc(answer.Failure.Excerpt, func(line string) bool { return strings.Contains(line, "Killed") }) {
		return fmt.Errorf("%w, and a process was killed", err) // without an outcome, a job that lacked memory gets more
	}
	return fsx.Write(filepath.Join(attempt, slurm.ResultName), func(w io.Writer) error { return gob.NewEncoder(w).Encode(answer) })
}

// do runs the same code as a local build does, in a scratch build directory of this machine's.
func (j *job) do(ctx context.Context, attempt string, emit func(Event), answer *outcome) error {
	scratch, err := os.MkdirTemp("", "rockbuild-worker")
	if err != nil {
		return err
	}
	defer func() { _ = fsx.RemoveAll(scratch) }()
	options := Options{Limits: allocation(), Timeout: j.Timeout, CacheLimit: j.CacheLimit, NoCache: j.NoCache, Unsplit: j.Unsplit, Output: j.Output, Emit: emit}
	var dirErr, binaryErr error
	options.BuildDir, dirErr = ResolveBuildDir(scratch)
	options.Binary, binaryErr = os.Executable()
	logs := filepath.Join(attempt, workerLogs)
	if err := errors.Join(dirErr, binaryErr, os.Mkdir(logs, 0o777), os.Symlink(logs, options.BuildDir.Logs())); err != nil {
		return err
	}

	machine := openMachine(cache.Open(j.CacheDir, j.Lease))
	defer machine.Close()
	r := newRun(j.Graph, machine, options)
	r.sources = &unpackedSource{j.Source, machine.Cache, options.BuildDir.state("source")}
	return r.locked(ctx, func() error {
		t, err := j.prepare(ctx, r)
		if err != nil {
			return err
		} else if j.Tests != nil {
			if err = r.updateDist(t); err == nil {
				answer.Tests = r.test(ctx, t, *j.Tests)
			}
			return err
		}
		if err = r.build(ctx, t, new(time.Time)); err == nil {
			answer.Result = t.result
			err = machine.Cache.StoreTree(t.files, t.inStage)
		}
		return err
	})
}

// allocation is what Slurm has given this job, which a cluster without control groups does not enforce.
func allocation() budget.Limits {
	limits := budget.Detect()
	cpus, _ := strconv.Atoi(os.Getenv("SLURM_CPUS_PER_TASK"))
	megabytes, _ := strconv.ParseInt(os.Getenv("SLURM_MEM_PER_NODE"), 10, 64)
	return budget.Limits{Jobs: cmp.Or(cpus, limits.Jobs), Memory: cmp.Or(megabytes<<20, limits.Memory)}
}

// prepare restores the stages that the job names, and refuses to go on with other tools than the key's.
func (j *job) prepare(ctx context.Context, r *run) (*task, error) {
	t := r.tasks[len(r.tasks)-1]
	if err := r.survey(ctx, t); err != nil {
		return nil, err
	}
	for _, other := range r.tasks {
		if other != t {
			other.ownInputs = cache.Inputs{}
		}
		other.completeInputs()
		if output, given := j.Stages[other.node.ID]; given {
			other.setResult(&cache.Result{Inputs: other.inputs, Output: output})
		}
	}
	if differences := t.describeChanges(j.Inputs, t.inputs); len(differences) > 0 {
		return nil, fmt.Errorf("this Slurm node cannot build %s as it is keyed: %s. Install the same tools on both, or choose nodes with --slurm-constraint",
			t.node.ID, strings.Join(differences, "; "))
	}
	return t, r.walk(ctx, func(_ context.Context, other *task, _ func()) error {
		if other.result == nil {
			return nil
		}
		if err := errors.Join(other.dir.claim(), os.Mkdir(other.dir.stage(), 0o777)); err != nil {
			return err
		}
		files, err := r.machine.Cache.RestoreTree(other.result.Output, other.dir.stage())
		if other.files = files; err != nil {
			return fmt.Errorf("the stage of %s in %s: %w", other.node.ID, j.CacheDir, err)
		}
		return nil
	})
}

// An unpackedSource gives a worker the one source of its job.
type unpackedSource struct {
	packedSource
	cache cache.Cache
	dir   string
}

func (s *unpackedSource) Identify(context.Context, recipes.Source) (source.Identity, error) {
	return source.Identity{Inputs: s.Inputs}, nil
}

func (s *unpackedSource) Open(context.Context, recipes.Source) (source.Tree, error) {
	var files tree.Manifest
	err := fsx.EmptyDir(s.dir)
	if err == nil {
		files, err = s.cache.RestoreTree(s.Tree, s.dir)
	}
	return source.Tree{Root: s.dir, Files: files, Subdir: s.Subdir, Origin: s.Origin, Inputs: s.Inputs}, err
}

func (*unpackedSource) Fetch(context.Context, recipes.Source) error { return nil }
func (*unpackedSource) Forget(recipes.Source)                       {}
