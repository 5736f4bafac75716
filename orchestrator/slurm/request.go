package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const megabyte = 1 << 20

// request is what a job asks of the cluster, as sbatch's options.
func (c *Client) request(job Job) (options []string) {
	add := func(name, value string) {
		if value != "" {
			options = append(options, "--"+name+"="+value)
		}
	}
	inUnits := func(amount, unit int64, suffix string) string {
		if amount <= 0 {
			return "" // to Slurm, 0 is everything
		}
		return strconv.FormatInt((amount+unit-1)/unit, 10) + suffix
	}
	add("partition", c.Partition)
	add("account", c.Account)
	add("constraint", c.Constraint)
	add("gres", c.Gres)
	add("cpus-per-task", inUnits(int64(job.CPUs), 1, ""))
	add("mem", inUnits(job.Memory, megabyte, "M"))
	add("time", inUnits(int64(job.Time), int64(time.Minute), ""))
	return append(options, "--nodes=1", "--ntasks=1")
}

// Check refuses a request that the cluster can never meet, which sbatch would queue for ever. It submits nothing.
func (c *Client) Check(ctx context.Context, job Job) error {
	options := c.request(job)
	text := strings.Join(options, " ")
	if _, known := c.accepted.Load(text); known {
		return nil
	}
	if _, err := command(ctx, "sbatch", append(options, "--test-only", "--wrap=true")...); err != nil {
		return fmt.Errorf("a Slurm job with %s cannot run: %w", text, err)
	}
	// By default, that test ignores the partition's time limit.
	if kinds := c.nodeKinds(ctx); len(kinds) > 0 && !slices.ContainsFunc(kinds, func(kind string) bool { return fit(job, kind).Time == job.Time }) {
		return fmt.Errorf("a Slurm job with %s cannot run: the partition's time limit is %v", text, fit(job, kinds[0]).Time)
	}
	c.accepted.Store(text, true)
	return nil
}

// Clamp lowers estimates to the most that a suitable node has, and to its partition's time limit. It prefers
// memory to CPUs, since a job with fewer CPUs is only slower. If no node is suitable, the error is Check's.
func (c *Client) Clamp(ctx context.Context, job Job) (Job, error) {
	refusal := c.Check(ctx, job)
	if refusal == nil {
		return job, nil
	}
	var choices []Job
	for _, kind := range c.nodeKinds(ctx) {
		choices = append(choices, fit(job, kind))
	}
	slices.SortFunc(choices, func(a, b Job) int {
		return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.Time, a.Time))
	})
	// Slurm judges each choice, so that constraints and gres need no interpreting here.
	for _, choice := range choices {
		if c.Check(ctx, choice) == nil {
			return choice, nil
		}
	}
	return job, refusal
}

// nodeKinds describes the nodes of the partitions that jobs go to, for fit.
func (c *Client) nodeKinds(ctx context.Context) []string {
	c.described.Do(func() {
		chosen := strings.Split(cmp.Or(c.Partition, os.Getenv("SBATCH_PARTITION")), ",")
		lines, _ := command(ctx, "sinfo", onCluster(os.Getenv("SBATCH_CLUSTERS"), "--all", "--noheader", "--exact", "--format=%P %c %m %l")...)
		for line := range strings.Lines(lines) {
			partition, kind, _ := strings.Cut(line, " ")
			if name, isDefault := strings.CutSuffix(partition, "*"); slices.Contains(chosen, name) || isDefault && chosen[0] == "" {
				c.kinds = append(c.kinds, kind)
			}
		}
	})
	return c.kinds
}

// fit cuts a job down to a kind of node: its CPUs, its megabytes, and a limit such as 1-12:00:00 or "infinite".
func fit(job Job, node string) Job {
	var cpus int
	var megabytes int64
	var limit string
	if _, err := fmt.Sscan(node, &cpus, &megabytes, &limit); err != nil {
		return job
	}
	job.CPUs, job.Memory = min(job.CPUs, cpus), min(job.Memory, megabytes*megabyte)
	if megabytes == 1 { // a cluster that does not count memory
		job.Memory = 0
	}
	var longest time.Duration
	parts := strings.FieldsFunc(limit, func(r rune) bool { return r == '-' || r == ':' })
	for i, unit := range []time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}[:min(len(parts), 4)] {
		count, _ := strconv.Atoi(parts[len(parts)-1-i])
		longest += time.Duration(count) * unit
	}
	if longest > 0 {
		job.Time = min(job.Time, longest)
	}
	return job
}
