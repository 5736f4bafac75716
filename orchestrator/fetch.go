package orchestrator

import (
	"context"

	"golang.org/x/sync/errgroup"

	"rockbuild/recipes"
	"rockbuild/recipes/source"
)

const parallelDownloads = 6

// Fetch puts the sources of all nodes into the cache, so that a later run can be offline.
func Fetch(ctx context.Context, graph *recipes.Graph, machine *Machine, options Options) error {
	r := newRun(graph, machine, options)
	r.fetchSources(ctx, func(t *task) bool { return !t.isPrebuilt() })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.obstacles()
}

// fetchSources gets the sources of the wanted tasks. One that cannot be had becomes its task's obstacle.
func (r *run) fetchSources(ctx context.Context, wanted func(*task) bool) {
	var group errgroup.Group
	group.SetLimit(parallelDownloads)
	for _, t := range r.tasks {
		if t.obstacle == nil && wanted(t) {
			group.Go(func() error {
				t.obstacle = r.sources.Fetch(ctx, t.node.Source)
				return nil
			})
		}
	}
	_ = group.Wait()
}

func (r *run) reportDownload(p source.Progress) {
	kind := DownloadProgress
	if p.Finished {
		kind = DownloadFinished
	}
	r.emit(Event{Kind: kind, Text: p.Name, Done: p.Done, Total: p.Total})
}
