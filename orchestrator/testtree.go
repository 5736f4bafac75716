package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
	"rockbuild/orchestrator/buildsys"
	"rockbuild/orchestrator/suite"
)

// inputTested is in a tree's record while tests may have left something in it.
// The next build takes it for a changed define, and so trusts the objects at most.
const inputTested = inputDefine + "(changed by a test)"

func (d nodeDir) testOutput() string { return string(d) + "/test-output" }

// testInTree brings a task's build tree up to date, without touching its stage,
// and calls test. Afterwards it undoes what the tests wrote, or notes that it cannot.
func (r *run) testInTree(ctx context.Context, t *task, test func(*builder) error) error {
	b, dirty, err := r.openForTests(ctx, t)
	if err != nil {
		return err
	}
	source, sourceErr := statesOf(t.dir.source())
	built, builtErr := statesOf(t.dir.build())
	if err := cmp.Or(sourceErr, builtErr, fsx.RemoveAll(t.dir.testOutput()), b.tree.markTested(true)); err != nil {
		return err
	}
	testErr := test(b)
	if err := r.save(t, t.dir.sourceEdits(aside.ReadMark(t.dir.state(idleMark)))); err != nil {
		return cmp.Or(testErr, err)
	}

	// Where objects cannot outlive an edit anyway, `make check` may keep what it has compiled.
	system, incremental := t.system.(buildsys.Incremental)
	if incremental && system.KeepsObjects(t.node) && !b.tree.ProjectWrote {
		var changed []string
		changed, builtErr = built.sweep(t.dir.build(), t.dir.testOutput()+"/build")
		dirty = dirty || len(changed) > 0
	} else {
		dirty = true
	}
	if !b.tree.ProjectWrote {
		sourceErr = b.restoreSourceCopy(source, !dirty)
	}
	if err := cmp.Or(builtErr, sourceErr); err != nil {
		return cmp.Or(testErr, err)
	}
	b.tree.Stamps, _, err = stampFiles(t.dir.source())
	return cmp.Or(testErr, err, b.tree.markTested(dirty), b.saveAbsorbed())
}

// openForTests returns a builder whose tree is built. It goes on with one that only tests have changed, which is then dirty.
func (r *run) openForTests(ctx context.Context, t *task) (b *builder, dirty bool, err error) {
	if kept := loadTree(t.dir); kept != nil && slices.Equal(changedInputs(kept.Inputs, t.inputs), []string{inputTested}) {
		if dirty, err = true, kept.markTested(false); err != nil {
			return nil, false, err
		}
		defer func() {
			if now := loadTree(t.dir); now != nil {
				err = cmp.Or(err, now.markTested(true))
			}
		}()
	}
	if b, err = r.newBuilder(ctx, t); err != nil {
		return nil, false, err
	}
	if !b.tree.Built {
		r.emit(Event{Kind: Notice, Text: t.node.ID + " is compiled now, because its tests run in its build tree"})
	}
	return b, dirty, b.compile(ctx, nil)
}

func (w *workTree) markTested(tested bool) error {
	w.Inputs = maps.Clone(w.Inputs) // the task's key is made of the same map
	if delete(w.Inputs, inputTested); tested {
		w.Inputs[inputTested] = "yes"
	}
	return w.save()
}

// restoreSourceCopy makes the copy equal to the source again. If the tests built
// nothing from their edits, the old mtimes come back too, so the build tool sees no change.
func (b *builder) restoreSourceCopy(before fileStates, withTimes bool) error {
	dir := b.task.dir
	changed, err := before.sweep(dir.source(), dir.testOutput()+"/src")
	if err != nil || len(changed) == 0 {
		return err
	}
	intact := slices.DeleteFunc(slices.Clone(b.source.Files), func(e tree.Entry) bool {
		_, found := slices.BinarySearch(changed, e.Path)
		return found
	})
	for _, name := range changed {
		err = errors.Join(err, fsx.RemoveAll(dir.source()+"/"+name))
	}
	if err = cmp.Or(err, tree.Sync(dir.source(), intact, b.source.Files, b.source.Path)); err != nil || !withTimes {
		return err
	}
	for _, name := range changed {
		if state := before[name]; state.mode&syscall.S_IFMT == syscall.S_IFREG {
			err = errors.Join(err, syscall.UtimesNano(dir.source()+"/"+name, []syscall.Timespec{state.mtime, state.mtime}))
		}
	}
	return err
}

// fileStates tells, by relative path, whether the files of a folder are as they were.
type fileStates map[string]fileState

type fileState struct {
	mode         uint32
	size         int64
	mtime, ctime syscall.Timespec
}

// statesOf leaves out what the build tool and the test runner keep for themselves.
func statesOf(root string) (fileStates, error) {
	states := fileStates{}
	return states, filepath.WalkDir(root, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == root {
			return err
		}
		var stat syscall.Stat_t
		switch name := full[len(root)+1:]; {
		case name == suite.MesonLogs && entry.IsDir():
			return fs.SkipDir
		case name == ".ninja_log" || name == ".ninja_deps":
		case entry.IsDir():
			states[name] = fileState{mode: syscall.S_IFDIR}
		default:
			err = syscall.Lstat(full, &stat)
			states[name] = fileState{stat.Mode, stat.Size, stat.Mtim, stat.Ctim}
		}
		return err
	})
}

// sweep moves what is new in root to the folder aside, and lists what was changed or deleted, sorted.
func (before fileStates) sweep(root, aside string) (changed []string, _ error) {
	after, err := statesOf(root)
	if err != nil {
		return nil, err
	}
	for name := range after {
		_, known := before[name]
		if parent := path.Dir(name); !known && (parent == "." || before[parent].mode == syscall.S_IFDIR) {
			err = errors.Join(err, os.MkdirAll(aside+"/"+parent, 0o777), os.Rename(root+"/"+name, aside+"/"+name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] != before[name] {
			changed = append(changed, name)
		}
	}
	return changed, err
}
