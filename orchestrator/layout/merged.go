package layout

import (
	"encoding/json"
	"os"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
)

const compileCommandsName = "/compile_commands.json"

// A MergedFile is the build directory's compile_commands.json, which may be the user's own.
type MergedFile struct {
	// Digest is that of what was written last. The file is still the Previous one if a kill came in between.
	Digest, Previous digest.Digest
	// Parts says what it was made of.
	Parts json.RawMessage

	dir Dir
}

// CompileCommands returns the record of the merged file.
func (d Dir) CompileCommands() MergedFile {
	file, _ := fsx.ReadJSON[MergedFile](d.State("compile-commands"))
	file.dir = d
	return file
}

func (f MergedFile) path() string { return string(f.dir) + compileCommandsName }

// Exists reports whether anything has the file's name.
func (f MergedFile) Exists() bool {
	_, err := os.Lstat(f.path())
	return err == nil
}

// content reports false for a file that rockbuild did not write.
func (f MergedFile) content() (_ digest.Digest, isOwn bool) {
	if info, err := os.Lstat(f.path()); err != nil || !info.Mode().IsRegular() {
		return digest.Digest{}, false
	}
	sum, err := digest.OfFile(f.path())
	return sum, err == nil && (sum == f.Digest || sum == f.Previous)
}

// Replace writes data, unless the file is somebody else's. It records parts last, so that a kill leaves them different.
func (f MergedFile) Replace(data []byte, parts json.RawMessage) error {
	record := f.dir.State("compile-commands")
	if previous, isOwn := f.content(); isOwn || !f.Exists() {
		f.Digest, f.Previous = digest.Of(data), previous
		if err := fsx.WriteJSON(record, MergedFile{Digest: f.Digest, Previous: previous}); err != nil {
			return err
		}
		if err := fsx.Update(f.path(), data); err != nil {
			return err
		}
	}
	f.Parts = parts
	return fsx.WriteJSON(record, f)
}

func (f MergedFile) remove() error {
	if _, isOwn := f.content(); isOwn {
		return os.Remove(f.path())
	}
	return nil
}
