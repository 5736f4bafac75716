package orchestrator

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// sourceCopy is the record of a node's private copy of its source.
type sourceCopy struct {
	Source digest.Digest // of the manifest that it was last made equal to
	// Stamps covers the names, sizes and times of its files as the last step left them.
	Stamps digest.Digest
	// ProjectWrote is set if a step has changed it.
	ProjectWrote bool
	// ConfigureRead lists the files that configure read, sorted. It is empty if that is not known.
	ConfigureRead []string
}

// inspectSourceCopy returns what the copy was made from, and whether only the project's own steps have touched it since.
func (b *builder) inspectSourceCopy() (tree.Manifest, bool) {
	if b.tree == nil {
		return nil, false
	}
	copied, ok := loadManifest(b.task.dir.state("copy.manifest"), b.tree.Source.String())
	stamps, _, err := stampFiles(b.task.dir.source())
	return copied, ok && err == nil && stamps == b.tree.Stamps
}

// syncSourceCopy turns the copy, which holds copied, into the task's source.
func (b *builder) syncSourceCopy(copied tree.Manifest) (err error) {
	dir, files := b.task.dir, b.source.Files
	if err := tree.Sync(dir.source(), copied, files, b.source.Path); err != nil {
		return err
	}
	encoded := files.Encode()
	b.tree.Source = digest.Of(encoded)
	if b.tree.Stamps, _, err = stampFiles(dir.source()); err != nil {
		return err
	}
	return fsx.Update(dir.state("copy.manifest"), encoded)
}

// watchSourceReads prepares to learn which files configure reads. CMake does not
// list those of file(STRINGS) or try_compile, but the kernel notes the first
// read of a file whose access time is not later than its mtime.
func (b *builder) watchSourceReads() error {
	root := b.task.dir.source()
	stamps, read, err := stampFiles(root)
	if err != nil || len(read) == 0 {
		b.tree.Stamps = stamps
		return err
	}
	for _, name := range read {
		info, err := os.Lstat(root + "/" + name)
		if err == nil {
			err = os.Chtimes(root+"/"+name, info.ModTime(), time.Time{})
		}
		if err != nil {
			return err
		}
	}
	b.tree.Stamps, _, err = stampFiles(root)
	return err
}

// noteSourceCopy records what a step has done to the copy.
func (b *builder) noteSourceCopy(step Step) error {
	root := b.task.dir.source()
	stamps, read, err := stampFiles(root)
	b.tree.ProjectWrote = b.tree.ProjectWrote || stamps != b.tree.Stamps
	if b.tree.Stamps = stamps; step == Configure {
		// A network's file system may serve a read unnoticed. One mounted with noatime notes none, which also means "unknown".
		if b.tree.ConfigureRead = nil; fsx.IsLocal(root) {
			b.tree.ConfigureRead = read
		}
	}
	return err
}

// stampFiles identifies the state of a folder's files without reading them, and lists those that somebody has read.
func stampFiles(root string) (_ digest.Digest, read []string, _ error) {
	var stamps []byte
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if stamps = append(append(stamps, path[len(root):]...), 0); err != nil || entry.IsDir() {
			return err
		}
		var stat syscall.Stat_t
		if err := syscall.Lstat(path, &stat); err != nil {
			return &fs.PathError{Op: "stat", Path: path, Err: err}
		}
		for _, field := range [...]int64{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()} {
			stamps = binary.LittleEndian.AppendUint64(stamps, uint64(field))
		}
		if entry.Type().IsRegular() && stat.Atim != stat.Mtim {
			read = append(read, path[len(root)+1:])
		}
		return nil
	})
	slices.Sort(read)
	return digest.Of(stamps), read, err
}
