package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rockbuild/internal/fsx"
	"rockbuild/internal/interrupt"
)

const (
	maxAttempts   = 4
	attemptPrefix = "attempt-"
	// How long the controller may be away, as for a restart, before a wait ends.
	controllerPatience = 5 * time.Minute
	cancelPatience     = 5 * time.Second
)

// An attempt is one submission.
type attempt struct {
	dir, id string
	cluster string // empty for the local one
}

// clusterName is the file in which an attempt's folder names the cluster that took the job.
const clusterName = "cluster"

// attemptIn describes an attempt whose job is yet to be found in the queue. Without a note of its cluster, it is on one that sbatch is sent to.
func attemptIn(dir string) attempt {
	noted, _ := os.ReadFile(filepath.Join(dir, clusterName))
	return attempt{dir: dir, cluster: cmp.Or(string(noted), os.Getenv("SBATCH_CLUSTERS"))}
}

// Run returns the folder of an attempt that holds a result. It takes up what a killed Run left in job.Dir, and
// else submits the job. Started is called for each attempt, once that is queued or taken up. Ending ctx cancels the job.
func (c *Client) Run(ctx context.Context, job Job, started func(attemptDir string)) (attemptDir string, err error) {
	defer interrupt.Shield(ctx)()
	if job.Dir, err = filepath.Abs(job.Dir); err != nil {
		return "", err
	} else if strings.ContainsAny(job.Dir, "\n\\") {
		return "", fmt.Errorf("%q: Slurm cannot use a path with a line break or a backslash. Choose another folder", job.Dir)
	}
	current, err := c.resume(ctx, job)
	if err == nil && current.dir == "" {
		if err = c.Check(ctx, job); err == nil {
			current, err = c.submit(ctx, job)
		}
	}
	for count := 1; err == nil; count++ {
		started(current.dir)
		var end status
		if end, err = c.wait(ctx, current, job.tell); err != nil {
			break
		} else if hasResult(current.dir) {
			return current.dir, nil
		}
		output := outputEnd(current.dir)
		next, fate := c.judge(ctx, job, end, output)
		fate = fmt.Sprintf("Slurm job %s %s", current.id, fate)
		if ctx.Err() != nil {
			return "", ctx.Err()
		} else if next == nil {
			return "", fmt.Errorf("%s%s", fate, output)
		} else if count == maxAttempts {
			return "", fmt.Errorf("%s, and was the last of %d attempts%s", fate, count, output)
		}
		job = *next
		job.tell(fate + "; trying again")
		current, err = c.submit(ctx, job)
	}
	return "", err
}

// judge says what became of a job that has no result, and what to try next, if anything.
func (c *Client) judge(ctx context.Context, job Job, end status, output string) (next *Job, fate string) {
	more := job
	switch {
	case end.hopeless():
		return nil, fmt.Sprintf("can never start (%s). Ask for less, or for another partition", end.reason)
	case end.state == "NODE_FAIL" || end.state == "BOOT_FAIL":
		return &job, "lost its node"
	case end.state == "PREEMPTED":
		return &job, "was preempted"
	case end.state == vanished:
		return &job, "vanished from the queue"
	// Without cgroups, Slurm says so only in the output.
	case end.state == "OUT_OF_MEMORY" || strings.Contains(output, "Exceeded job memory limit"):
		more.Memory, fate = 2*job.Memory, "ran out of memory"
	case end.state == "TIMEOUT":
		more.Time, fate = 3*job.Time, "ran out of time"
	case end.state == "CANCELLED":
		return nil, "was cancelled by someone else. Run again to submit it anew"
	default:
		return nil, fmt.Sprintf("ended as %s without a result", end.state)
	}
	if more, err := c.Clamp(ctx, more); err == nil && (more.Memory > job.Memory || more.Time > job.Time) {
		return &more, fate
	}
	return nil, fate + ". Ask for more, on a partition that has it"
}

// resume finds an earlier attempt that has a result or may yet get one.
func (c *Client) resume(ctx context.Context, job Job) (attempt, error) {
	entries, _ := os.ReadDir(job.Dir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return !strings.HasPrefix(entry.Name(), attemptPrefix) })
	var live attempt
	var fault error
	now := time.Now()
	for _, entry := range entries {
		dir := filepath.Join(job.Dir, entry.Name())
		// The queue first: a job that has left it has written all that it will.
		state, err := c.status(ctx, attemptIn(dir), now)
		if hasResult(dir) {
			return attempt{dir, state.id, state.cluster}, nil
		} else if fault = err; !state.ended() && state.state != "COMPLETING" {
			live = attempt{dir, state.id, state.cluster}
		}
	}
	return live, fault
}

// submit passes the command as the script's arguments, which no shell interprets.
func (c *Client) submit(ctx context.Context, job Job) (attempt, error) {
	if ctx.Err() != nil {
		return attempt{}, ctx.Err()
	}
	dir := filepath.Join(job.Dir, attemptPrefix+rand.Text()[:12])
	script := filepath.Join(dir, "job.sh")
	if err := fsx.WriteFile(script, []byte("#!/bin/sh\nexec \"$@\"\n")); err != nil {
		return attempt{}, err
	}
	log := strings.ReplaceAll(filepath.Join(dir, OutputName), "%", "%%")
	// Slurm's own requeue could start a job again while its first run still writes to the folder.
	args := append(c.request(job), "--parsable", "--no-requeue", "--export=ALL", "--job-name="+job.Name,
		"--chdir="+dir, "--output="+log, "--error="+log, script)
	// An interrupted sbatch might leave a job that nobody cancels.
	ctx = context.WithoutCancel(ctx)
	output, err := command(ctx, "sbatch", append(args, job.Args(dir)...)...)
	if err == nil {
		id, cluster, _ := strings.Cut(strings.TrimSpace(output), ";")
		if cluster != "" {
			_ = fsx.WriteFile(filepath.Join(dir, clusterName), []byte(cluster)) // only a later run needs it
		}
		return attempt{dir, id, cluster}, nil
	}
	// A busy controller may have taken the job, though its answer was lost.
	if state, _ := c.status(ctx, attemptIn(dir), time.Now()); state.id != "" {
		return attempt{dir, state.id, state.cluster}, nil
	}
	return attempt{}, err
}

// wait returns when an attempt has a result or never will. It looks less often as the job grows old.
func (c *Client) wait(ctx context.Context, a attempt, waiting func(why string)) (status, error) {
	start, told := time.Now(), false
	asked, answered := start, start
	for !hasResult(a.dir) {
		age := time.Since(start)
		select {
		case <-ctx.Done():
			c.cancel(ctx, a)
			return status{}, ctx.Err()
		case <-time.After(min(max(age/100, 20*time.Millisecond), time.Second)):
		}
		interval := min(max(age/20, 2*time.Second), 15*time.Second)
		if time.Since(asked) < interval {
			continue
		}
		asked = time.Now()
		switch state, err := c.status(ctx, a, asked.Add(-interval)); {
		case err != nil && ctx.Err() == nil && time.Since(answered) > controllerPatience:
			return status{}, fmt.Errorf("%w. Slurm job %s may still run, and the next run takes it up", err, a.id)
		case err != nil:
		case state.hopeless():
			c.cancel(ctx, a)
			return state, nil
		case state.ended():
			return state, nil
		default:
			if answered = asked; state.reason == "PartitionNodeLimit" && !told {
				told = true
				waiting(fmt.Sprintf("Slurm job %s waits for nodes of its partition that are down or drained (%s)", a.id, state.reason))
			}
		}
	}
	return status{}, nil
}

// cancel ends a job, and gives it a moment to stop writing.
func (c *Client) cancel(ctx context.Context, a attempt) {
	const interval = 200 * time.Millisecond
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
	defer stop()
	_, err := command(ctx, "scancel", onCluster(a.cluster, a.id)...)
	for state := (status{state: "COMPLETING"}); err == nil && !state.ended(); {
		since := time.Now()
		time.Sleep(interval)
		state, err = c.status(ctx, a, since)
	}
}

// hasResult reads the folder, because NFS may remember for a minute that a name was missing.
func hasResult(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == ResultName })
}

// outputEnd is the last of what an attempt printed, worded to follow a sentence.
func outputEnd(dir string) string {
	const length = 2000
	file, err := os.Open(filepath.Join(dir, OutputName))
	if err != nil {
		return fmt.Sprintf(". It has no output: it never started, or its node cannot write to %s", dir)
	}
	defer file.Close()
	_, _ = file.Seek(-length, io.SeekEnd)
	end, _ := io.ReadAll(io.LimitReader(file, length))
	if len(end) == 0 {
		return ". It printed nothing"
	}
	return fmt.Sprintf(". The end of %s:\n%s", file.Name(), strings.TrimSpace(strings.ToValidUTF8(string(end), "")))
}
