package budget

import "slices"

// defaultEstimate is the memory assumed for work that has neither a history nor an estimate.
const defaultEstimate = 512 << 20

// A claim is a request that waits or runs.
type claim struct {
	message
	measured bool // Memory comes from the history
	blocked  bool // it was next but did not fit; nothing overtakes it now, so it cannot starve
	held     int  // the jobs granted
	grant    func(jobs int)
}

// goesBefore reports whether a new claim overtakes one that waits.
func (c *claim) goesBefore(waiting *claim) bool {
	if c.Spare != waiting.Spare {
		return waiting.Spare
	}
	return !waiting.blocked && c.Priority > waiting.Priority
}

// A queue decides who runs.
type queue struct {
	limits     Limits
	freeMemory func() int64
	waiting    []*claim // in the order of service
	jobs       int      // in use
	memory     int64    // promised
}

func (q *queue) add(c *claim) {
	if c.Memory <= 0 {
		c.Memory = defaultEstimate
	}
	place := slices.IndexFunc(q.waiting, c.goesBefore)
	if place < 0 {
		place = len(q.waiting)
	}
	q.waiting = slices.Insert(q.waiting, place, c)
	q.admit()
}

func (q *queue) remove(c *claim) {
	if c.held > 0 {
		q.jobs -= c.held
		q.memory -= c.Memory
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(other *claim) bool { return other == c })
	q.admit()
}

func (q *queue) admit() {
	for len(q.waiting) > 0 && q.jobs < q.limits.Jobs {
		next := q.waiting[0]
		if q.jobs > 0 && !q.fits(next) {
			next.blocked = true
			return
		}
		q.waiting = q.waiting[1:]
		// Further jobs are given only where nobody waits for them, and their memory is there.
		jobs := min(next.Jobs, q.limits.Jobs-q.jobs-len(q.waiting))
		if q.limits.Memory > 0 {
			jobs = min(jobs, int((q.limits.Memory-q.memory)/next.Memory))
		}
		jobs = max(jobs, 1)
		next.held = jobs
		if next.Alone {
			jobs, next.held = 1, q.limits.Jobs
		}
		next.Memory *= int64(jobs)
		q.jobs += next.held
		q.memory += next.Memory
		next.grant(jobs)
	}
}

// fits reports whether c can run beside what runs already.
func (q *queue) fits(c *claim) bool {
	if c.Alone || q.limits.Memory > 0 && q.memory+c.Memory > q.limits.Memory {
		return false
	}
	return c.measured || c.Memory <= q.freeMemory()
}
