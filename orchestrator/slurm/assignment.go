package slurm

import (
	"cmp"
	"context"
	"os"
	"strconv"

	"rockbuild/internal/budget"
	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/local"
	"rockbuild/orchestrator/suite"
	"rockbuild/recipes"
	"rockbuild/recipes/source"
	"rockbuild/stage/cache"
)

// An Assignment is all that a worker needs to build or test one node. Trees are named
// by digest and travel through the cache, the only folder that both sides share.
type Assignment struct {
	CacheDir   string
	Lease      string                   // the submitter's, on that cache
	Graph      *recipes.Graph           // the node, last, and all that it sees
	Stages     map[string]digest.Digest // by node ID; the node's own too, for tests
	Inputs     cache.Inputs
	Source     PackedSource
	Tests      *suite.Selection // nil to build
	CacheLimit int64

	Options local.Options // less the binary and the limits, which are the worker's own
}

// A PackedSource is a source tree in the cache.
type PackedSource struct {
	Tree           digest.Digest
	Inputs         map[string]string
	Subdir, Origin string
}

// An Answer is a worker's. Only its existence shows that a job ran to its end.
type Answer struct {
	Host    string
	Result  *cache.Result
	Tests   suite.Result
	Failure *event.Failure
}

// What a worker writes in its attempt's folder, beside the outcome.
const (
	WorkerEvents = "events.jsonl"
	WorkerLogs   = "logs"
)

// Allocation is what Slurm has given this job, which a cluster without control groups does not enforce.
func Allocation() budget.Limits {
	limits := budget.Detect()
	cpus, _ := strconv.Atoi(os.Getenv("SLURM_CPUS_PER_TASK"))
	megabytes, _ := strconv.ParseInt(os.Getenv("SLURM_MEM_PER_NODE"), 10, 64)
	return budget.Limits{Jobs: cmp.Or(cpus, limits.Jobs), Memory: cmp.Or(megabytes<<20, limits.Memory)}
}

// An UnpackedSource gives a worker the one source of its job.
type UnpackedSource struct {
	PackedSource
	Cache cache.Cache
	Dir   string
}

// Identify implements action.Sources.
func (s *UnpackedSource) Identify(context.Context, recipes.Source) (source.Identity, error) {
	return source.Identity{Inputs: s.Inputs}, nil
}

// Open implements action.Sources.
func (s *UnpackedSource) Open(context.Context, recipes.Source) (source.Tree, error) {
	var files tree.Manifest
	err := fsx.EmptyDir(s.Dir)
	if err == nil {
		files, err = s.Cache.RestoreTree(s.Tree, s.Dir)
	}
	return source.Tree{Root: s.Dir, Files: files, Subdir: s.Subdir, Origin: s.Origin, Inputs: s.Inputs}, err
}

// Fetch implements action.Sources.
func (*UnpackedSource) Fetch(context.Context, recipes.Source) error { return nil }

// Forget implements action.Sources.
func (*UnpackedSource) Forget(recipes.Source) {}
