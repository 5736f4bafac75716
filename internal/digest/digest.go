// Package digest names content by its SHA-256, and remembers the digests of
// files so that an unchanged file is read only once.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"sync"
)

// A Digest is the SHA-256 of some content. The zero value means "none".
type Digest [sha256.Size]byte

// Of returns the digest of data.
func Of(data []byte) Digest { return sha256.Sum256(data) }

// OfStrings returns the digest of a list. Different lists never share an encoding.
func OfStrings(list ...string) Digest {
	var data []byte
	for _, s := range list {
		data = append(binary.AppendUvarint(data, uint64(len(s))), s...)
	}
	return Of(data)
}

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// Copy copies src to dst, and returns the digest and size of what it copied.
func Copy(dst io.Writer, src io.Reader) (Digest, int64, error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	// The bare Reader hides a WriteTo method, which would allocate its own buffer.
	size, err := io.CopyBuffer(io.MultiWriter(hash, dst), struct{ io.Reader }{src}, buffer[:])
	return Digest(hash.Sum(nil)), size, err
}

// OfFile returns the digest of a file's content.
func OfFile(path string) (Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return Digest{}, err
	}
	defer file.Close()
	sum, _, err := Copy(io.Discard, file)
	return sum, err
}

// Parse reads the 64 hexadecimal digits that String writes.
func Parse(text string) (Digest, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%q is not a SHA-256 digest (64 hexadecimal digits)", text)
	}
	return Digest(raw), nil
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// Short is enough of the digest for people to tell two apart.
func (d Digest) Short() string { return hex.EncodeToString(d[:6]) }

// IsZero reports whether d is "none".
func (d Digest) IsZero() bool { return d == Digest{} }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = Parse(string(text))
	return err
}
