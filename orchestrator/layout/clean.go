package layout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/event"
	"rockbuild/orchestrator/proc"
	"rockbuild/stage/artifact"
)

// A Cleaner removes what rockbuild made in a build directory, and nothing else. Its user holds the lock.
type Cleaner struct {
	Dir Dir
	// Tell is given a sentence for each thing that is kept.
	Tell func(message string)
}

// Nodes removes the folders and logs of nodes.
func (c Cleaner) Nodes(ids []string) error {
	for _, id := range ids {
		if fsx.Exists(c.Dir.Node(id).State(nodeMark)) {
			if err := c.remove(id); err != nil {
				return err
			}
		}
	}
	return c.Scratch()
}

func (c Cleaner) remove(id string) error {
	node := c.Dir.Node(id)
	proc.KillSurvivors(node.State("session"))
	if err := c.saveEdits(c.Dir, id, nil); err != nil {
		return err
	}
	doomed, strangers := []string{string(node)}, node.strangers()
	if len(strangers) > 0 {
		c.Tell("kept " + event.Summarize(strangers) + ", which rockbuild did not create")
		state, _ := os.ReadDir(node.State(""))
		doomed = node.ownEntries()
		for _, entry := range state {
			if entry.Name() != nodeMark { // it lets the next run use the folder beside them
				doomed = append(doomed, node.State(entry.Name()))
			}
		}
	}
	// The rename makes each all or nothing: half a folder would have lost its marks.
	trash := c.Dir.State("trash")
	for _, path := range doomed {
		if err := fsx.RemoveAll(trash); err != nil {
			return err
		}
		if err := os.Rename(path, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, step := range event.Steps() {
		_ = os.Remove(c.Dir.Log(id, step))
	}
	return fsx.RemoveAll(trash)
}

// saveEdits keeps a copy of some paths, and of all that a person has changed in a node of dir.
func (c Cleaner) saveEdits(dir Dir, id string, paths []string) error {
	paths = append(paths, dir.EditsByHand(id)...)
	for _, folder := range []Output{dir.Node(id).StageFolder(), dir.Node(id).DistFolder()} {
		have, err := folder.Scan()
		if err != nil {
			return err
		}
		paths = append(paths, folder.EditsByHand(have, nil)...)
	}
	return c.save(paths)
}

func (c Cleaner) save(paths []string) error { return c.Dir.Save(paths, c.Tell) }

// Scratch removes the build directories that `verify` has kept.
func (c Cleaner) Scratch() error {
	root := filepath.Dir(string(c.Dir.Scratch()[0]))
	var own []string
	for _, dir := range c.Dir.Scratch() {
		own = append(own, dir.Logs(), dir.State(""), string(dir)+"/.gitignore", string(dir)+compileCommandsName)
		for _, id := range dir.Nodes() {
			own = append(own, string(dir.Node(id)))
			if err := c.saveEdits(dir, id, dir.Node(id).strangers()); err != nil {
				return err
			}
		}
	}
	isStranger := func(path string) bool {
		return path != root && !slices.ContainsFunc(own, func(other string) bool {
			return fsx.Within(path, filepath.Clean(other)) || fsx.Within(other, path)
		})
	}
	if err := c.save(aside.Find(root, isStranger)); err != nil {
		return err
	}
	return fsx.RemoveAll(root)
}

// Shared removes what belongs to no one node: the artifacts and the merged compile commands.
func (c Cleaner) Shared(ctx context.Context) error {
	folder := artifact.Folder{Dir: c.Dir.Artifacts(), Save: c.save}
	if fsx.Exists(folder.Dir + "/" + fsx.OwnerMark + "/record") {
		if err := folder.Update(ctx, nil, nil); err != nil {
			return err
		}
		if left, _ := os.ReadDir(folder.Dir); len(left) == 1 {
			if err := fsx.RemoveAll(folder.Dir); err != nil {
				return err
			}
		}
	}
	return c.Dir.CompileCommands().remove()
}
