package gpucode

import (
	"bufio"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"io"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	bundleMagic     = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"
	// A linked binary has one bundle for each source file, each on a boundary of this size.
	bundleAlignment = 4096
)

// bundles lists the targets of each in a series of clang's offload bundles, compressed or not.
func bundles(data *io.SectionReader) (targets [][]string) {
	if !startsWith(data, 0, bundleMagic) && !startsWith(data, 0, compressedMagic) {
		return nil
	}
	for at := int64(0); at < data.Size(); {
		var found []string
		var size int64
		if rest := io.NewSectionReader(data, at, data.Size()-at); startsWith(rest, 0, compressedMagic) {
			found, size = readCompressedBundle(rest)
		} else {
			found, size = readBundle(rest)
		}
		targets, at = append(targets, found), alignUp(at+max(size, 1), bundleAlignment)
	}
	return targets
}

// readBundle reads the table at the start of a bundle, and returns the bundle's size too.
func readBundle(stream io.Reader) (targets []string, size int64) {
	const longestID, largestSize = 1024, 1 << 48
	in := bufio.NewReader(stream)
	var header struct {
		Magic   [len(bundleMagic)]byte
		Entries uint64
	}
	if binary.Read(in, binary.LittleEndian, &header) != nil || string(header.Magic[:]) != bundleMagic {
		return nil, 0
	}
	for range header.Entries {
		var entry struct{ Offset, Size, IDLength uint64 }
		if binary.Read(in, binary.LittleEndian, &entry) != nil || entry.IDLength == 0 || entry.IDLength > longestID || max(entry.Offset, entry.Size) > largestSize {
			break
		}
		id := make([]byte, entry.IDLength)
		if _, err := io.ReadFull(in, id); err != nil {
			break
		}
		targets, size = append(targets, targetOfEntry(string(id))...), max(size, int64(entry.Offset+entry.Size))
	}
	return targets, size
}

// readCompressedBundle decompresses only the table. The size is 0 for the first version of the format, which does not give it.
func readCompressedBundle(data *io.SectionReader) (targets []string, size int64) {
	const zlibMethod, zstdMethod = 0, 1
	var headerSize int64
	switch version := number(data, 4, 2); version {
	case 1:
		headerSize = 20
	case 2:
		headerSize, size = 24, number(data, 8, 4)
	default:
		headerSize, size = 32, number(data, 8, 8)
	}
	payload := io.NewSectionReader(data, headerSize, data.Size())
	switch method := number(data, 6, 2); method {
	case zlibMethod:
		if stream, err := zlib.NewReader(payload); err == nil {
			targets, _ = readBundle(stream)
		}
	case zstdMethod:
		if stream, err := zstd.NewReader(payload, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<31)); err == nil {
			defer stream.Close()
			targets, _ = readBundle(stream)
		}
	}
	return targets, size
}

// targetOfEntry reads an ID such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-. The host's entry has no target.
func targetOfEntry(id string) []string {
	if _, target, ok := strings.Cut(id, "-amdhsa-"); ok {
		return []string{strings.TrimPrefix(strings.TrimPrefix(target, "unknown"), "-")}
	}
	return nil
}

// codeObjectTargets reads an AMD code object's header. A processor that is newer than the table is named in the metadata.
func codeObjectTargets(file *elf.File, flags uint32) []string {
	if target := processorNames()[flags&0xff]; target != "" {
		const firstABIWithFeatures = 2 // code object version 4
		for _, feature := range []struct {
			name  string
			shift int
		}{{"sramecc", 10}, {"xnack", 8}} {
			if setting := flags >> feature.shift & 3; setting >= 2 && file.ABIVersion >= firstABIWithFeatures {
				target += ":" + feature.name + string("-+"[setting-2])
			}
		}
		return []string{target}
	}
	var metadata []byte
	if note := file.Section(".note"); note != nil {
		metadata, _ = note.Data()
	}
	return targetOfEntry(string(regexp.MustCompile(`-amdhsa--gfx[a-z0-9:+-]+`).Find(metadata)))
}

// processorNames has the values of EF_AMDGPU_MACH.
func processorNames() map[uint32]string {
	return map[uint32]string{
		0x2a: "gfx803", 0x2c: "gfx900", 0x2d: "gfx902", 0x2e: "gfx904", 0x2f: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c",
		0x3f: "gfx90a", 0x40: "gfx940", 0x4b: "gfx941", 0x4c: "gfx942", 0x4f: "gfx950",
		0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x42: "gfx1013",
		0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3e: "gfx1034", 0x3d: "gfx1035", 0x45: "gfx1036",
		0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103", 0x43: "gfx1150", 0x4a: "gfx1151", 0x55: "gfx1152", 0x58: "gfx1153",
		0x48: "gfx1200", 0x4e: "gfx1201", 0x49: "gfx1250",
		0x51: "gfx9-generic", 0x5f: "gfx9-4-generic", 0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic", 0x54: "gfx11-generic", 0x59: "gfx12-generic",
	}
}

const offloadBinaryMagic = "\x10\xff\x10\xad"

// offloadBinaryTargets reads what clang's new driver leaves in an object for a later link: a series of images, each with a table of strings.
func offloadBinaryTargets(data *io.SectionReader) (targets []string) {
	const mostStrings, longestString = 64, 128
	for at := int64(0); startsWith(data, at, offloadBinaryMagic) && number(data, at+4, 4) == 1; {
		text := func(pointer int64) string {
			before, _, _ := strings.Cut(string(chunk(data, at+number(data, pointer, 8), longestString)), "\x00")
			return before
		}
		entry := at + number(data, at+16, 8)
		table, count := at+number(data, entry+8, 8), number(data, entry+16, 8)
		for i := range min(count, mostStrings) {
			if text(table+16*i) == "arch" {
				targets = append(targets, text(table+16*i+8))
			}
		}
		at = alignUp(at+max(number(data, at+8, 8), 1), 8)
	}
	return targets
}
