package layout

import (
	"errors"
	"io/fs"
	"os"

	"rockbuild/internal/aside"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// An Output is a node's stage or dist, of which rockbuild knows every file.
type Output struct {
	node Node
	name string
}

func (f Output) path() string { return string(f.node) + "/" + f.name }

// Manifest is the file that lists what rockbuild last put in the folder.
func (f Output) Manifest() string { return f.node.State(f.name + ".manifest") }

// next holds the manifest of a write that has begun, so that a kill leaves no file unaccounted for.
func (f Output) next() string { return f.node.State(f.name + ".next") }

// Scan describes the folder. It gives nil for a missing folder, and never for an empty one.
func (f Output) Scan() (tree.Manifest, error) {
	node, dir := f.node, f.path()
	if _, err := os.Stat(node.State(nodeMark)); err != nil {
		return nil, nil //nolint:nilerr // not rockbuild's folder, or none yet
	}
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		return nil, nil // a link may lead to the user's own files
	}
	files, err := tree.ScanWithIndex(dir, node.State(f.name+".memo"), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

// EditsByHand lists what rockbuild did not put in the folder, which holds have, and what want would not bring back.
func (f Output) EditsByHand(have, want tree.Manifest) []string {
	if info, err := os.Lstat(f.path()); err == nil && !info.IsDir() {
		return []string{f.path()}
	}
	if _, merged := f.node.DistRecord(); have == nil || f.name == "dist" && have.Digest().String() == merged {
		return nil
	}
	return aside.Unknown(f.path(), have, want, ReadManifest(f.Manifest()), ReadManifest(f.next()))
}

// Rewrite calls write, which makes the folder hold want.
func (f Output) Rewrite(want tree.Manifest, write func() error) error {
	if err := fsx.WriteFile(f.next(), want.Encode()); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	return os.Rename(f.next(), f.Manifest())
}
