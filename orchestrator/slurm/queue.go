package slurm

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A status is a job's line in the queue. The zero value is a job that Slurm does not know.
type status struct{ id, state, reason, cluster string }

const vanished = ""

func (s status) ended() bool {
	return slices.Contains([]string{
		vanished, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "DEADLINE",
	}, s.state)
}

// hopeless reports whether a job waits for something that only an administrator can change. A limit on one job or
// node is such a thing; one on a user or a group ends with other jobs. PartitionNodeLimit is not: nodes may only be drained.
func (s status) hopeless() bool {
	return s.state == "PENDING" && endlessReasons().MatchString(s.reason)
}

var endlessReasons = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((Assoc|QOS)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|MaxMemPerLimit|(QOS|Account)NotAllowed|` +
		`Invalid(Account|QOS)|BadConstraints|PartitionConfig|PartitionTimeLimit|DependencyNeverSatisfied)$`)
})

// A snapshot holds the user's jobs by the name of their folder. That name is unique
// and exists before the job does, so a submitter killed at any moment loses no job.
type snapshot struct {
	asked time.Time
	jobs  map[string]status
	err   error
}

// status tells how an attempt stood at some time after since.
func (c *Client) status(ctx context.Context, a attempt, since time.Time) (status, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	latest := c.latest[a.cluster]
	if !latest.asked.After(since) {
		latest = snapshot{asked: time.Now(), jobs: map[string]status{}}
		var lines string
		lines, latest.err = command(ctx, "squeue", onCluster(a.cluster, "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%r|%Z")...)
		if ctx.Err() != nil {
			return status{}, ctx.Err()
		}
		cluster := a.cluster
		for line := range strings.SplitSeq(lines, "\n") {
			if name, ok := strings.CutPrefix(line, "CLUSTER: "); ok {
				cluster = name
			} else if fields := strings.SplitN(line, "|", 4); len(fields) == 4 {
				latest.jobs[filepath.Base(fields[3])] = status{id: fields[0], state: fields[1], reason: fields[2], cluster: cluster}
			}
		}
		if c.latest == nil {
			c.latest = map[string]snapshot{}
		}
		c.latest[a.cluster] = latest
	}
	return latest.jobs[filepath.Base(a.dir)], latest.err
}

// onCluster directs a command's arguments to a cluster other than the local one, if one is named.
func onCluster(cluster string, args ...string) []string {
	if cluster == "" {
		return args
	}
	return append([]string{"--clusters=" + cluster}, args...)
}
