package orchestrator

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/orchestrator/proc"
	"rockbuild/stage/artifact"
)

// A Cleaner removes what rockbuild made in a build directory, and nothing else. Its user holds the lock.
type Cleaner struct {
	Dir BuildDir
	// Tell is given a sentence for each thing that is kept.
	Tell func(message string)
}

// Nodes removes the folders and logs of nodes.
func (c Cleaner) Nodes(ids []string) error {
	for _, id := range ids {
		if fsx.Exists(c.Dir.node(id).state(nodeMark)) {
			if err := c.node(id); err != nil {
				return err
			}
		}
	}
	return c.Scratch()
}

func (c Cleaner) node(id string) error {
	node := c.Dir.node(id)
	proc.KillSurvivors(node.state("session"))
	if err := c.saveEdits(c.Dir, id, nil); err != nil {
		return err
	}
	doomed, strangers := []string{string(node)}, node.strangers()
	if len(strangers) > 0 {
		c.Tell("kept " + summarize(strangers) + ", which rockbuild did not create")
		state, _ := os.ReadDir(node.state(""))
		doomed = node.ownEntries()
		for _, entry := range state {
			if entry.Name() != nodeMark { // it lets the next run use the folder beside them
				doomed = append(doomed, node.state(entry.Name()))
			}
		}
	}
	// The rename makes each all or nothing: half a folder would have lost its marks.
	trash := c.Dir.state("trash")
	for _, path := range doomed {
		if err := fsx.RemoveAll(trash); err != nil {
			return err
		}
		if err := os.Rename(path, trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, step := range Steps() {
		_ = os.Remove(c.Dir.Log(id, step))
	}
	return fsx.RemoveAll(trash)
}

// strangers lists what lies in a node's folder beside rockbuild's own entries.
func (d nodeDir) strangers() (paths []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if path := string(d) + "/" + entry.Name(); entry.Name() != fsx.OwnerMark && !slices.Contains(d.ownEntries(), path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// saveEdits keeps a copy of some paths, and of all that a person has changed in a node of dir.
func (c Cleaner) saveEdits(dir BuildDir, id string, paths []string) error {
	paths = append(paths, dir.editsByHand(id)...)
	for _, folder := range []outputFolder{dir.node(id).stageFolder(), dir.node(id).distFolder()} {
		have, err := folder.scan()
		if err != nil {
			return err
		}
		paths = append(paths, folder.editsByHand(have, nil)...)
	}
	return c.save(paths)
}

func (c Cleaner) save(paths []string) error { return c.Dir.save(paths, c.Tell) }

// Scratch removes the build directories that `verify` has kept.
func (c Cleaner) Scratch() error {
	root := filepath.Dir(string(c.Dir.Scratch()[0]))
	var own []string
	for _, dir := range c.Dir.Scratch() {
		own = append(own, dir.Logs(), dir.state(""), string(dir)+"/.gitignore", string(dir)+compileCommandsName)
		for _, id := range dir.Nodes() {
			own = append(own, string(dir.node(id)))
			if err := c.saveEdits(dir, id, dir.node(id).strangers()); err != nil {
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
	return c.Dir.removeCompileCommands()
}
