package orchestrator

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/stage"
)

// A dist's record is the closure that it was merged from and the digest of the result, with a space between.

// surveyDist notes the closure that a task's dist stands for, if nobody has touched it.
func (t *task) surveyDist() {
	record, err := os.ReadFile(t.dir.state("dist"))
	if err != nil {
		return
	}
	closure, merged, _ := strings.Cut(string(record), " ")
	if have, _ := scanOwn(t.dir, t.dir.dist(), "dist.memo"); have != nil && have.Digest().String() == merged {
		t.distClosure = closure
	}
}

// updateDist makes the dist of a root right. A dist from an earlier run is kept right too.
func (r *run) updateDist(t *task) (err error) {
	if t.distClosure != t.closure.String() && (t.isRoot || fsx.Exists(t.dir.dist())) {
		r.bookkeeping <- struct{}{}
		err = t.writeDist()
		<-r.bookkeeping
	}
	if errors.Is(err, tree.ErrChanged) {
		return fmt.Errorf("a stage was changed during the run (%s). Run again", err.Error())
	} else if err == nil && t.isRoot {
		r.emit(Event{Kind: DistReady, Node: t.node.ID, Path: t.dir.dist()})
	}
	return err
}

func (t *task) writeDist() error {
	merged, err := stage.Merge(t.distStages())
	if err != nil {
		return err
	}
	have, err := scanOwn(t.dir, t.dir.dist(), "dist.memo")
	if err == nil {
		err = merged.WriteTo(t.dir.dist(), have)
	}
	if err != nil {
		return err
	}
	return fsx.Update(t.dir.state("dist"), fmt.Append(nil, t.closure, merged.Files.Digest()))
}

func (t *task) distStages() (stages []*stage.Stage) {
	for _, part := range append([]*task{t}, t.needsAtRunTime()...) {
		stages = append(stages, part.asStage())
	}
	return stages
}
