package tree

import (
	"bytes"
	"encoding/binary"
	"os"
	"strings"

	"rockbuild/internal/digest"
	"rockbuild/internal/fsx"
	"rockbuild/internal/record"
)

// An index is an earlier scan: for each folder's prefix, its block of the file.
//
// The record has for each folder its prefix, NUL, the block's size
// and the block. A block has the folder's stamp and number
// of items, then for each item its stamp, digest, name and NUL.
type index map[string][]byte

const (
	indexFormat record.Format = "rockbuild index 2"
	itemHead                  = digest.StampSize + len(digest.Digest{})
)

// readIndex gives an empty index for a missing or damaged file.
func readIndex(path string) index {
	data, _ := os.ReadFile(path)
	data, ok := indexFormat.Open(data)
	if !ok {
		return nil
	}
	blocks := index{}
	for len(data) > 0 {
		prefix, rest, _ := bytes.Cut(data, []byte{0})
		size := 4 + int(binary.LittleEndian.Uint32(rest))
		blocks[string(prefix)], data = rest[4:size], rest[size:]
	}
	return blocks
}

// folder returns what is known of a folder. Its items have a path, a stamp and a digest.
func (x index) folder(prefix string) (stamp digest.Stamp, items []item) {
	block := x[prefix]
	if block == nil {
		return stamp, nil
	}
	stamp, items = digest.DecodeStamp(block), make([]item, binary.LittleEndian.Uint32(block[digest.StampSize:]))
	block = block[digest.StampSize+4:]
	var paths strings.Builder // one allocation for all
	paths.Grow(len(block) + len(items)*(len(prefix)-itemHead))
	for i := range items {
		items[i].stamp, items[i].Digest = digest.DecodeStamp(block), digest.Digest(block[digest.StampSize:])
		var name []byte
		name, block, _ = bytes.Cut(block[itemHead:], []byte{0})
		start := paths.Len()
		paths.WriteString(prefix)
		paths.Write(name)
		items[i].Path = paths.String()[start:]
	}
	return stamp, items
}

func writeIndex(path string, top *folder) error {
	var data, block []byte
	for queue := []*folder{top}; len(queue) > 0; queue = queue[1:] {
		f := queue[0]
		block = binary.LittleEndian.AppendUint32(f.stamp.Append(block[:0]), uint32(len(f.items)))
		for _, it := range f.items {
			block = append(append(append(it.stamp.Append(block), it.Digest[:]...), it.Path[len(f.prefix):]...), 0)
			if it.below != nil {
				queue = append(queue, it.below)
			}
		}
		data = append(binary.LittleEndian.AppendUint32(append(append(data, f.prefix...), 0), uint32(len(block))), block...)
	}
	return fsx.WriteFile(path, indexFormat.Seal(data))
}
