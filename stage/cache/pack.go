package cache

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"

	"rockbuild/internal/digest"
	"rockbuild/internal/tree"
)

// A pack is one zstd stream that holds a stage: a header line with the size of
// the manifest, the manifest, and the content of each file in its order. The
// manifest's digest is the pack's name, so that name vouches for every byte.
const (
	packHeader      = "rockbuild stage 1 %d\n"
	maxManifestSize = 1 << 30
	// Below this size a second core costs more than it saves.
	parallelSize = 8 << 20
)

var (
	smallEncoders = sync.Pool{New: func() any { return newEncoder(1) }}
	decoders      = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxWindow(64<<20), zstd.WithDecoderConcurrency(min(2, runtime.GOMAXPROCS(0))))
		return decoder
	}}
)

func newEncoder(concurrency int) *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(concurrency))
	return encoder
}

func writePack(w io.Writer, files tree.Manifest, origin func(tree.Entry) string) error {
	var encoder *zstd.Encoder
	if files.Size() < parallelSize {
		encoder = smallEncoders.Get().(*zstd.Encoder)
		defer smallEncoders.Put(encoder)
	} else {
		encoder = newEncoder(runtime.GOMAXPROCS(0))
	}
	encoder.Reset(w)
	manifest := files.Encode()
	_, err := encoder.Write(append(fmt.Appendf(nil, packHeader, len(manifest)), manifest...))
	for _, entry := range files {
		if err == nil && entry.Kind.HasContent() {
			err = packFile(encoder, origin(entry), entry)
		}
	}
	return errors.Join(err, encoder.Close())
}

func packFile(w io.Writer, path string, entry tree.Entry) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, _, err := digest.Copy(w, file)
	if err == nil && sum != entry.Digest {
		err = fmt.Errorf("%s: %w", file.Name(), tree.ErrChanged)
	}
	return err
}

// readPack hands each entry of the pack named output to take, which must read
// and check its content. A fault in the pack gives ErrDamaged.
func readPack(r io.Reader, output digest.Digest, take func(tree.Entry, io.Reader) error) (tree.Manifest, error) {
	decoder := decoders.Get().(*zstd.Decoder)
	defer func() {
		_ = decoder.Reset(nil)
		decoders.Put(decoder)
	}()
	if err := decoder.Reset(r); err != nil {
		return nil, ErrDamaged
	}
	in := bufio.NewReader(endOnError{decoder})
	var size int64
	if _, err := fmt.Fscanf(in, packHeader, &size); err != nil || size > maxManifestSize {
		return nil, ErrDamaged
	}
	encoded, _ := io.ReadAll(io.LimitReader(in, size))
	files, err := tree.Decode(encoded)
	if err != nil || digest.Of(encoded) != output {
		return nil, ErrDamaged
	}
	for _, entry := range files {
		if err := take(entry, io.LimitReader(in, entry.Size)); errors.Is(err, tree.ErrChanged) {
			return nil, ErrDamaged
		} else if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// endOnError ends a broken stream early. The digests then show the damage, and
// any other error is known to come from writing, such as a full disk.
type endOnError struct{ io.Reader }

func (r endOnError) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

// unpack writes a pack's content into the empty folder dir.
func unpack(r io.Reader, output digest.Digest, dir string) (tree.Manifest, error) {
	return readPack(r, output, func(entry tree.Entry, content io.Reader) error {
		return tree.Create(dir, entry, content, tree.TimeOf(entry))
	})
}

// CheckPack reads a pack to its end, and reports whether it holds the stage named output.
func CheckPack(r io.Reader, output digest.Digest) error {
	_, err := readPack(r, output, func(entry tree.Entry, content io.Reader) error {
		if sum, _, _ := digest.Copy(io.Discard, content); entry.Kind.HasContent() && sum != entry.Digest {
			return tree.ErrChanged
		}
		return nil
	})
	return err
}
