package gpucode

import (
	"debug/elf"
	"fmt"
	"io"
)

const fatBinaryMagic = "\x50\xed\x55\xba"

// fatBinaryTargets reads a series of CUDA fat binaries. Machine code and PTX count alike.
func fatBinaryTargets(data *io.SectionReader) (targets []string) {
	const alignment, architectureOffset, smallestEntry = 8, 28, 32
	if !startsWith(data, 0, fatBinaryMagic) {
		return nil
	}
	for at := int64(0); at < data.Size(); {
		if !startsWith(data, at, fatBinaryMagic) { // padding
			at += alignment
			continue
		}
		entry := at + number(data, at+6, 2)
		end := min(entry+number(data, at+8, 8), data.Size())
		for entry < end {
			if architecture := number(data, entry+architectureOffset, 4); architecture > 0 {
				targets = append(targets, fmt.Sprint("sm_", architecture))
			}
			entry += max(number(data, entry+4, 4)+number(data, entry+8, 8), smallestEntry)
		}
		at = alignUp(max(end, at+1), alignment)
	}
	return targets
}

func cubinTarget(file *elf.File, flags uint32) string {
	const firstABIWithSecondByte = 8
	if file.ABIVersion >= firstABIWithSecondByte {
		flags >>= 8
	}
	return fmt.Sprint("sm_", flags&0xff)
}
