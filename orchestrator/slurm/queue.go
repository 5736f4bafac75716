package slurm

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A status is a job's line in the queue. The zero value is a job that Slurm does not know.
type status struct{ id, state, reason string }

const vanished = ""

func (s status) ended() bool {
	return slices.Contains([]string{
		vanished, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE",
	}, s.state)
}

// hopeless reports whether a job waits for something that only an administrator can change.
func (s status) hopeless() bool {
	return s.state == "PENDING" && slices.Contains([]string{
		"BadConstraints", "PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "InvalidAccount", "InvalidQOS",
		"QOSMaxWallDurationPerJobLimit", "QOSMaxCpuPerJobLimit", "QOSMaxMemoryPerJob", "AssocMaxWallDurationPerJobLimit",
	}, s.reason)
}

// A snapshot holds the user's jobs by the name of their folder. That name is unique
// and exists before the job does, so a submitter killed at any moment loses no job.
type snapshot struct {
	asked time.Time
	jobs  map[string]status
	err   error
}

// status tells how an attempt stood at some time after since.
func (c *Client) status(ctx context.Context, attempt string, since time.Time) (status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.latest.asked.After(since) {
		fresh := snapshot{asked: time.Now(), jobs: map[string]status{}}
		var lines string
		lines, fresh.err = command(ctx, "squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%r|%Z")
		if ctx.Err() != nil {
			return status{}, ctx.Err()
		}
		for line := range strings.SplitSeq(lines, "\n") {
			if fields := strings.SplitN(line, "|", 4); len(fields) == 4 {
				fresh.jobs[filepath.Base(fields[3])] = status{fields[0], fields[1], fields[2]}
			}
		}
		c.latest = fresh
	}
	return c.latest.jobs[filepath.Base(attempt)], c.latest.err
}
