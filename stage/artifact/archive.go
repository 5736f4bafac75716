package artifact

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

const (
	// format is part of every archive's key. Raise it with any change to the bytes written.
	format       = "1"
	manifestName = "artifact_manifest.txt"
	// epoch is the time of every member, and of the SBOM: that of the builds' SOURCE_DATE_EPOCH.
	epoch = 315532800
)

// An Archive is one component of a package.
type Archive struct {
	Name      string // of its file
	Package   *Package
	Component string
	// Digest and Size are known once it is in a folder. Written is set unless it was there already.
	Digest  digest.Digest
	Size    int64
	Written bool

	members []member // sorted, with their folders
}

// A member is an entry of an archive. Its size and digest are those of the file that it is made from.
type member struct {
	tree.Entry
	from string // in the stage
	form form
}

// A form is what becomes of a file on its way into an archive.
type form byte

const (
	verbatim form = iota
	debugOnly
	stripped
	strippedWithLink // names its debug file, for want of a build id
)

// Archives plans an archive for each component that claims anything.
func (p *Package) Archives(binaries Binaries) (archives []*Archive, _ error) {
	byComponent, err := p.members(binaries)
	for _, component := range slices.Sorted(maps.Keys(byComponent)) {
		byPath := map[string]member{} // copies of a binary share one debug file
		for _, m := range byComponent[component] {
			byPath[m.Path] = m
			for dir := path.Dir(m.Path); dir != "."; dir = path.Dir(dir) {
				byPath[dir] = member{Entry: tree.Entry{Path: dir, Kind: tree.Dir}}
			}
		}
		archives = append(archives, &Archive{
			Name: archiveName(p.Name, component, p.Family), Package: p, Component: component,
			members: slices.SortedFunc(maps.Values(byPath), func(a, b member) int { return strings.Compare(a.Path, b.Path) }),
		})
	}
	return archives, err
}

// archiveName has exactly two underscores, as TheRock's parser demands.
func archiveName(name, component, family string) string {
	return fmt.Sprintf("%s_%s_%s.tar.zst", strings.ReplaceAll(name, "_", "-"), component, strings.ReplaceAll(family, "_", "-"))
}

// Splits reports whether writing the archive takes objcopy.
func (a *Archive) Splits() bool {
	return slices.ContainsFunc(a.members, func(m member) bool { return m.form != verbatim })
}

// key identifies all that decides the archive's bytes.
func (a *Archive) key(objcopy digest.Digest) digest.Digest {
	files := make(tree.Manifest, len(a.members))
	for i, m := range a.members {
		files[i] = m.Entry
	}
	inputs := []string{format, a.Name, files.Digest().String()}
	if a.Splits() {
		inputs = append(inputs, objcopy.String())
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "github.com/klauspost/compress" {
				inputs = append(inputs, module.Version)
			}
		}
	}
	return digest.OfStrings(inputs...)
}

// An archiveWriter streams one archive.
type archiveWriter struct {
	*tar.Writer
	archive          *Archive
	objcopy, scratch string
}

// For an archive below this size, setting up the parallel compressor takes longer than compressing.
const smallArchive = 256 << 10

func (a *Archive) write(ctx context.Context, w io.Writer, objcopy, scratch string, jobs int) error {
	// The bytes are the same for any concurrency but 1. Each job holds a few windows of memory.
	options := []zstd.EOption{zstd.WithConcurrentBlocks(true), zstd.WithEncoderConcurrency(min(max(jobs, 2), 8))}
	var size int64
	for _, m := range a.members {
		size += m.Size + 512
	}
	if size < smallArchive {
		options = []zstd.EOption{zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(smallArchive), zstd.WithLowerEncoderMem(true)}
	}
	compressor, err := zstd.NewWriter(w, options...)
	if err != nil {
		return err
	}
	out, root := &archiveWriter{tar.NewWriter(compressor), a, objcopy, scratch}, a.Package.Name+"/stage"
	if err = out.header(tree.Entry{Path: manifestName, Kind: tree.File, Size: int64(len(root) + 1)}); err == nil {
		_, err = io.WriteString(out, root+"\n")
	}
	for _, m := range a.members {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			m.Path = root + "/" + m.Path
			err = out.add(ctx, m)
		}
	}
	return cmp.Or(err, out.Close(), compressor.Close())
}

func (w *archiveWriter) header(entry tree.Entry) error {
	header := &tar.Header{Name: entry.Path, Size: entry.Size, Linkname: entry.Target, Mode: int64(entry.Kind.Mode()), ModTime: time.Unix(epoch, 0)}
	switch entry.Kind {
	case tree.Dir:
		header.Typeflag, header.Name = tar.TypeDir, entry.Path+"/"
	case tree.Symlink:
		header.Typeflag = tar.TypeSymlink
	default:
		header.Typeflag = tar.TypeReg
	}
	return w.WriteHeader(header)
}

func (w *archiveWriter) add(ctx context.Context, m member) (err error) {
	if !m.Kind.HasContent() {
		return w.header(m.Entry)
	}
	name := w.archive.Package.Dir + "/" + m.from
	if m.form != verbatim {
		if name, err = w.split(ctx, name, m.form); err != nil {
			return err
		}
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if m.Size, err = file.Seek(0, io.SeekEnd); err != nil {
		return err
	} else if err := w.header(m.Entry); err != nil {
		return err
	}
	sum, _, err := digest.Copy(w, io.NewSectionReader(file, 0, m.Size))
	if err == nil && m.form == verbatim && sum != m.Digest {
		return fmt.Errorf("%s was changed during the run. Run again", name)
	}
	return err
}

// split returns a scratch file that holds one half of a binary.
func (w *archiveWriter) split(ctx context.Context, binary string, f form) (string, error) {
	objcopy := func(args ...string) error {
		command := exec.CommandContext(ctx, w.objcopy, args...)
		command.Env = []string{"LC_ALL=C"}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("objcopy cannot split %s (%w): %s", binary, err, bytes.TrimSpace(output))
		}
		return nil
	}
	debugFile, rest := w.scratch+"/"+path.Base(binary)+".debug", w.scratch+"/stripped"
	err := fsx.EmptyDir(w.scratch)
	if f != stripped {
		err = errors.Join(err, objcopy("--only-keep-debug", binary, debugFile))
	}
	if f == debugOnly || err != nil {
		return debugFile, err
	}
	args := []string{"--strip-debug", binary, rest}
	if f == strippedWithLink {
		args = append(args, "--add-gnu-debuglink="+debugFile)
	}
	return rest, objcopy(args...)
}
