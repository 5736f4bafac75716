package store

import (
	"errors"
	"fmt"
	"os"

	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/action"
	"rockbuild/stage"
	"rockbuild/stage/cache"
)

// A Saver keeps a copy of paths that are about to be overwritten, and that rockbuild did not write.
type Saver func(edits []string) error

// Unpack writes an action's result into a new folder, which it returns. If that stage is damaged or gone, the error is cache.ErrDamaged.
func (s *Store) Unpack(a *action.Action) (fresh string, files tree.Manifest, err error) {
	fresh = a.Dir.State("restored")
	if err = fsx.EmptyDir(fresh); err == nil && a.IsPrebuilt() {
		files, err = action.CopyPrebuilt(a, fresh)
	} else if err == nil {
		files, err = s.Cache.Restore(a.Result, fresh)
	}
	return fresh, files, err
}

// ReplaceStage makes the folder fresh, which holds files, an action's stage.
func ReplaceStage(a *action.Action, fresh string, files tree.Manifest, save Saver) error {
	folder := a.Dir.StageFolder()
	have, err := folder.Scan() // the survey may be hours old
	if err != nil {
		return err
	}
	if err := save(folder.EditsByHand(have, files)); err != nil {
		return err
	}
	err = folder.Rewrite(files, func() error { return fsx.Swap(fresh, a.Dir.Stage()) })
	if err == nil {
		a.SetStage(append(tree.Manifest{}, files...))
	}
	return err
}

// LastResult returns what an action's stage is said to hold, or nil. isOutdated is set if an earlier release said it.
func LastResult(a *action.Action) (_ *cache.Result, isOutdated bool) {
	data, _ := os.ReadFile(a.Dir.State("result"))
	result, _ := cache.DecodeResult(data)
	return result, cache.IsOutdated(data)
}

// RecordResult notes what the stage now holds. The source manifest serves only to explain.
func RecordResult(a *action.Action) error {
	return errors.Join(
		fsx.Update(a.Dir.State("source.manifest"), a.SourceFiles.Encode()),
		fsx.Update(a.Dir.StageFolder().Manifest(), a.Stage.Encode()),
		fsx.WriteFile(a.Dir.State("result"), a.Result.Encode()))
}

// DistClosure returns the closure that an action's dist stands for, if nobody has touched it.
func DistClosure(a *action.Action) string {
	closure, merged := a.Dir.DistRecord()
	if closure == "" {
		return ""
	}
	if have, _ := a.Dir.DistFolder().Scan(); have == nil || have.Digest().String() != merged {
		return ""
	}
	return closure
}

// WriteDist merges an action's stage with those that it needs at run time.
func WriteDist(a *action.Action, save Saver) error {
	merged, err := stage.Merge(a.DistStages())
	if err != nil {
		return err
	}
	folder := a.Dir.DistFolder()
	have, err := folder.Scan()
	if err != nil {
		return err
	}
	if err := save(folder.EditsByHand(have, merged.Files)); err != nil {
		return err
	}
	if err := folder.Rewrite(merged.Files, func() error { return merged.WriteTo(a.Dir.Dist(), have) }); err != nil {
		return err
	}
	return fsx.Update(a.Dir.State("dist"), fmt.Append(nil, a.Closure, merged.Files.Digest()))
}
