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

// distRecord returns the closure that a dist was merged from, and the digest of the result.
func (d nodeDir) distRecord() (closure, merged string) {
	record, _ := os.ReadFile(d.state("dist"))
	closure, merged, _ = strings.Cut(string(record), " ")
	return closure, merged
}

// surveyDist notes the closure that a task's dist stands for, if nobody has touched it.
func (t *task) surveyDist() {
	closure, merged := t.dir.distRecord()
	if closure == "" {
		return
	}
	if have, _ := t.dir.distFolder().scan(); have != nil && have.Digest().String() == merged {
		t.distClosure = closure
	}
}

// updateDist makes the dist of a root right. A dist from an earlier run is kept right too.
func (r *run) updateDist(t *task) (err error) {
	if t.distClosure != t.closure.String() && (t.isRoot || fsx.Exists(t.dir.dist())) {
		r.bookkeeping <- struct{}{}
		err = t.writeDist(func(edits []string) error { return r.save(t, edits) })
		<-r.bookkeeping
	}
	if errors.Is(err, tree.ErrChanged) {
		return fmt.Errorf("a stage was changed during the run (%s). Run again", err.Error())
	} else if err == nil && t.isRoot {
		r.emit(Event{Kind: DistReady, Node: t.node.ID, Path: t.dir.dist()})
	}
	return err
}

// writeDist first gives save what it is about to overwrite and did not write.
func (t *task) writeDist(save func(edits []string) error) error {
	merged, err := stage.Merge(t.distStages())
	if err != nil {
		return err
	}
	folder := t.dir.distFolder()
	have, err := folder.scan()
	if err != nil {
		return err
	}
	if err := save(folder.editsByHand(have, merged.Files)); err != nil {
		return err
	}
	if err := folder.rewrite(merged.Files, func() error { return merged.WriteTo(folder.path(), have) }); err != nil {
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
