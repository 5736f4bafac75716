package source

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// The limits on one archive, far above what a compiler's monorepo needs.
const (
	maxBytes   = 32 << 30
	maxEntries = 2_000_000
)

type limits struct{ bytes, entries int64 }

func tooLarge(limit int64) error {
	return fmt.Errorf("it holds more than %d GiB, the limit for an archive. Unpack it yourself and use the folder", limit>>30)
}

// unpack extracts the archive in file into the empty folder dir, and returns
// the source's root: dir, or the only folder in it.
func unpack(ctx context.Context, file, dir string, limit limits) (string, error) {
	archive, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	x := extractor{root: root, limit: limit, buffer: make([]byte, 128<<10)}
	defer x.leaveFolder()
	if err := x.extract(ctx, archive); errors.Is(err, io.ErrUnexpectedEOF) {
		return "", errors.New("it is cut short")
	} else if err != nil {
		return "", err
	}
	top, err := os.ReadDir(dir)
	if len(top) == 1 && top[0].IsDir() {
		return filepath.Join(dir, top[0].Name()), err
	}
	return dir, err
}

// An extractor writes an archive's members. All writes go through root, which no name or link can lead out of.
type extractor struct {
	root        *os.Root
	limit, used limits
	buffer      []byte
	// The folder of the last member stays open, since the next is usually in it too.
	folder     *os.Root
	folderName string
}

func (x *extractor) extract(ctx context.Context, archive *os.File) error {
	in := bufio.NewReaderSize(archive, 256<<10)
	head, _ := in.Peek(512)
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	var stream io.Reader = in
	var err error
	switch {
	case len(head) == 512 && string(head[257:262]) == "ustar":
	case starts("PK"):
		return x.extractZip(ctx, archive)
	case starts("\x1f\x8b"):
		stream, err = gzip.NewReader(in)
	case starts("\xfd7zXZ\x00"):
		stream, err = xz.NewReader(in)
	case starts("BZh"):
		stream = bzip2.NewReader(in)
	case starts("\x28\xb5\x2f\xfd"), starts("\x50\x2a\x4d\x18"): // pzstd starts with a skippable frame
		decoder, err := zstd.NewReader(in)
		if err != nil {
			return err
		}
		defer decoder.Close()
		stream = decoder
	default:
		err = errNoArchive
	}
	if err != nil {
		return err
	}
	return x.extractTar(ctx, stream)
}

var errNoArchive = errors.New("it is not a tar, tar.gz, tar.xz, tar.bz2, tar.zst or zip archive")

func (x *extractor) extractTar(ctx context.Context, stream io.Reader) error {
	members := tar.NewReader(stream)
	for ctx.Err() == nil {
		header, err := members.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The compression's checksum comes last.
			_, err := io.Copy(io.Discard, io.LimitReader(stream, 1<<20))
			return err
		case errors.Is(err, tar.ErrHeader) && x.used.entries == 0:
			return errNoArchive
		case err != nil:
			return err
		}
		if err := x.add(header, members); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (x *extractor) extractZip(ctx context.Context, archive *os.File) error {
	info, err := archive.Stat()
	if err != nil {
		return err
	}
	members, err := zip.NewReader(archive, info.Size())
	if err != nil {
		return err
	}
	for _, member := range members.File {
		if strings.HasPrefix(member.Name, "__MACOSX/") { // Finder's metadata, which would hide the single top folder
			continue
		}
		if err := errors.Join(ctx.Err(), x.addZipped(member)); err != nil {
			return err
		}
	}
	return nil
}

func (x *extractor) addZipped(member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	header := &tar.Header{Typeflag: tar.TypeReg, Name: member.Name, Mode: int64(member.Mode().Perm()), Size: int64(min(member.UncompressedSize64, maxBytes+1))}
	switch member.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, 4096))
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
	}
	return x.add(header, content)
}

// add writes one member. Devices and pipes are left out, and of a mode only "executable" is kept.
func (x *extractor) add(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	if header.Typeflag == tar.TypeXGlobalHeader || name == "." {
		return nil
	} else if !filepath.IsLocal(name) {
		return fmt.Errorf("its member %q would lie outside its folder", header.Name)
	}
	size := header.Size
	if header.Typeflag == tar.TypeLink { // each name becomes a file of its own in a build's copy
		if info, err := x.root.Lstat(header.Linkname); err == nil {
			size = info.Size()
		}
	}
	if x.used.entries++; x.used.entries > x.limit.entries {
		return fmt.Errorf("it holds more than %d entries, the limit for an archive. Unpack it yourself and use the folder", x.limit.entries)
	} else if size > x.limit.bytes-x.used.bytes {
		return tooLarge(x.limit.bytes)
	}
	x.used.bytes += max(size, 0)
	if err := x.enterFolder(path.Dir(name)); err != nil {
		return fmt.Errorf("its member %q: %w", header.Name, err)
	}
	err := x.create(name, header, content)
	if errors.Is(err, fs.ErrExist) { // the later of two members with one name wins
		if header.Typeflag == tar.TypeLink && path.Clean(header.Linkname) == name {
			return nil
		} else if err = x.root.Remove(name); err == nil {
			err = x.create(name, header, content)
		}
	}
	if err != nil {
		return fmt.Errorf("its member %q: %w", header.Name, err)
	}
	return nil
}

func (x *extractor) create(name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return x.root.MkdirAll(name, 0o777)
	case tar.TypeSymlink:
		return x.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return x.root.Link(header.Linkname, name)
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		mode := fs.FileMode(0o644)
		if header.Mode&0o100 != 0 {
			mode = 0o755
		}
		file, err := x.folder.OpenFile(path.Base(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		// The bare Writer hides a ReadFrom method, which would allocate its own buffer.
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, x.buffer)
		return errors.Join(err, file.Close())
	}
	return nil
}

func (x *extractor) enterFolder(name string) (err error) {
	if x.folder != nil && x.folderName == name {
		return nil
	}
	x.leaveFolder()
	if err = x.root.MkdirAll(name, 0o777); err == nil {
		x.folderName = name
		x.folder, err = x.root.OpenRoot(name)
	}
	return err
}

func (x *extractor) leaveFolder() {
	if x.folder != nil {
		_ = x.folder.Close()
		x.folder = nil
	}
}
