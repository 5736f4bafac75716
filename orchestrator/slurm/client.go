// Package slurm runs one command as one batch job. Slurm's own exit codes call a
// lost node or a cancelled job a success, so the only success here is a result file.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Client submits jobs. Empty fields leave the choice to the cluster. It is
// safe for concurrent use, and all its jobs share one poll of the queue.
type Client struct {
	Partition, Account, Constraint, Gres string

	accepted  sync.Map // the requests that Check has passed
	described sync.Once
	kinds     []string
	mu        sync.Mutex
	latest    map[string]snapshot // by cluster
}

// A Job is a command, and what it needs. Zero amounts leave the choice to the cluster.
type Job struct {
	Name string
	// Dir holds a folder for each attempt. The nodes must see it, and only one Run at a time may use it.
	// A result in it is returned by every later Run, so the caller removes Dir once it has taken that in.
	Dir string
	// Args is the command, which starts in the attempt's folder with the submitter's environment.
	Args   func(attemptDir string) []string
	CPUs   int
	Memory int64 // bytes
	Time   time.Duration
	// Delayed, if set, is told why a further attempt is made, or why one cannot start for now.
	Delayed func(why string)
}

func (j Job) tell(why string) {
	if j.Delayed != nil {
		j.Delayed(why)
	}
}

// The files in an attempt's folder.
const (
	// ResultName is what the command renames into place as its last act. It must not
	// do so after a SIGTERM: only a job without a result is tried again.
	ResultName = "result"
	// OutputName takes the command's standard output and error.
	OutputName = "output.log"
)

const commandTimeout = time.Minute

// command runs one of Slurm's programs. Its error is what the program said.
func command(ctx context.Context, program string, args ...string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(limited, program, args...)
	cmd.Stderr, cmd.WaitDelay = &complaint, time.Second
	// These would hide jobs, ask questions, block, or turn one job into many.
	// The controller stores a job's environment, and a worker has no use for the remote cache's credentials.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT=", "SBATCH_ARRAY_INX=", "AWS_"},
			func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	output, err := cmd.Output()
	switch {
	case err == nil:
		return string(output), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case limited.Err() != nil:
		return "", fmt.Errorf("%s gave no answer in %v", program, commandTimeout)
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%s is not on PATH. Run on a machine that can submit Slurm jobs", program)
	}
	return "", errors.New(cmp.Or(strings.ReplaceAll(strings.TrimSpace(complaint.String()), "\n", "; "), program+": "+err.Error()))
}
