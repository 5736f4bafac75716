// Package gpucode reads from installed binaries which GPUs they have code for.
package gpucode

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Code is the device code in one file.
type Code struct {
	Targets []string // sorted, with features
	// Parts has the targets of each source file, where a program or library keeps those apart.
	Parts [][]string
	// Standalone is set for a code object, bundle or fat binary that no host code surrounds. There may be one for each target.
	Standalone bool
}

// Read finds the targets in a program, library, object, offload bundle, code object, fat binary or cubin. Any other file has none.
func Read(path string) (Code, error) {
	file, err := os.Open(path)
	if err != nil {
		return Code{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Code{}, err
	}
	code := read(io.NewSectionReader(file, 0, info.Size()))
	code.Targets = sortedSet(code.Targets)
	return code, nil
}

func read(data *io.SectionReader) Code {
	switch {
	case startsWith(data, 0, elf.ELFMAG):
		return readELF(data)
	case startsWith(data, 0, archiveMagic):
		return codeOf(archiveParts(data))
	}
	return Code{Targets: slices.Concat(slices.Concat(bundles(data)...), fatBinaryTargets(data), offloadBinaryTargets(data)), Standalone: true}
}

func codeOf(parts [][]string) Code { return Code{Targets: slices.Concat(parts...), Parts: parts} }

func readELF(data *io.SectionReader) (code Code) {
	file, err := elf.NewFile(data)
	if err != nil {
		return code
	}
	const flagsOffset = 48 // e_flags, which debug/elf does not keep
	switch flags := uint32(number(data, flagsOffset, 4)); file.Machine {
	case elf.EM_AMDGPU:
		return Code{Targets: codeObjectTargets(file, flags), Standalone: true}
	case elf.EM_CUDA:
		return Code{Targets: []string{cubinTarget(file, flags)}, Standalone: true}
	}
	for _, section := range file.Sections {
		content := io.NewSectionReader(data, int64(section.Offset), int64(section.FileSize))
		switch id, isBundled := strings.CutPrefix(section.Name, bundleMagic); {
		case section.Type == elf.SHT_NOBITS: // as in a file of debug information
		case isBundled: // an object with relocatable device code has a section for each target
			code.Targets = append(code.Targets, targetOfEntry(id)...)
		case section.Name == ".hip_fatbin":
			code.Parts = bundles(content)
			code.Targets = append(code.Targets, slices.Concat(code.Parts...)...)
		case section.Name == ".nv_fatbin" || section.Name == "__nv_relfatbin":
			code.Targets = append(code.Targets, fatBinaryTargets(content)...)
		case section.Name == ".llvm.offloading":
			code.Targets = append(code.Targets, offloadBinaryTargets(content)...)
		}
	}
	return code
}

const archiveMagic = "!<arch>\n"

// archiveParts lists the targets of each member of a static library.
func archiveParts(data *io.SectionReader) (parts [][]string) {
	const headerSize, sizeOffset, sizeLength = 60, 48, 10
	for at := int64(len(archiveMagic)); ; {
		size, err := strconv.ParseInt(string(bytes.TrimSpace(chunk(data, at+sizeOffset, sizeLength))), 10, 64)
		if err != nil || size < 0 {
			return parts
		}
		if member := io.NewSectionReader(data, at+headerSize, size); !startsWith(member, 0, archiveMagic) {
			parts = append(parts, read(member).Targets)
		}
		at += headerSize + size + size%2
	}
}

// chunk returns up to size bytes.
func chunk(data io.ReaderAt, at int64, size int) []byte {
	buffer := make([]byte, size)
	n, _ := data.ReadAt(buffer, at)
	return buffer[:n]
}

func startsWith(data io.ReaderAt, at int64, magic string) bool {
	return string(chunk(data, at, len(magic))) == magic
}

// number reads a little-endian number of size bytes. It is 0 past the end, and where it is too large to be an offset.
func number(data io.ReaderAt, at int64, size int) int64 {
	var buffer [8]byte
	copy(buffer[:], chunk(data, at, size))
	if value := binary.LittleEndian.Uint64(buffer[:]); value < 1<<48 {
		return int64(value)
	}
	return 0
}

func alignUp(offset, alignment int64) int64 { return (offset + alignment - 1) / alignment * alignment }
