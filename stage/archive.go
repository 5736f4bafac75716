package stage

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// normaliseArchive gives the members of a static library the time, owner and
// mode that `ar D` does. Not every ar defaults to that, and a Makefile may ask for U.
func normaliseArchive(path string) error {
	const magic, headerSize = "!<arch>\n", 60
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var header [headerSize]byte
	if _, err := file.ReadAt(header[:], 0); err != nil || !bytes.HasPrefix(header[:], []byte(magic)) {
		return nil // empty, or no archive
	}
	for at := int64(len(magic)); ; {
		_, err := file.ReadAt(header[:], at)
		size, sizeErr := strconv.ParseInt(string(bytes.TrimSpace(header[48:58])), 10, 64)
		if err != nil || sizeErr != nil || size < 0 {
			return nil
		}
		name, mode := string(bytes.TrimSpace(header[:16])), "644"
		if name == "/" || name == "/SYM64/" { // the symbol index
			mode = "0"
		}
		fields := fmt.Appendf(nil, "%-12d%-6d%-6d%-8s", 0, 0, 0, mode)
		if name != "//" && !bytes.Equal(fields, header[16:48]) { // the table of long names has no such fields
			if _, err := file.WriteAt(fields, at+16); err != nil {
				return err
			}
		}
		at += headerSize + size + size%2
	}
}
