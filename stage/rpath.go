package stage

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"rockbuild/internal/fsx"
)

// RPathReserve is the RPATH entry that everything is linked with. The right
// entries depend on where a file is installed, which is known only afterwards;
// this one holds the space for them. It ends in a character that no symbol
// does, because linkers let strings share their ends; -Wl would cut off a comma.
func RPathReserve() string { return Prefix + "/" + strings.Repeat("_", 200) + "/+" }

// relocateELF rewrites a program's or library's RPATH in place, relative to $ORIGIN.
func (in *Install) relocateELF(name string, libraries map[string]string) error {
	file, err := os.OpenFile(in.Dir+"/"+name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	rpath, offset, needed := readRPath(file)
	if rpath == "" {
		return nil
	}
	origin := func(dir string) string { return strings.TrimSuffix("$ORIGIN/"+relative(path.Dir(name), dir), "/.") }
	var entries, hostEntries []string
	for _, library := range needed {
		if dir, ok := libraries[library]; ok {
			entries = append(entries, origin(dir))
		}
	}
	for entry := range strings.SplitSeq(rpath, ":") {
		switch inDist, ok := in.pathInDist(entry); {
		case entry == RPathReserve():
			entries = append(entries, origin("lib")) // for dlopen
		case ok:
			entries = append(entries, origin(inDist))
		case strings.HasPrefix(entry, "$"):
			// Our own guess, made before the file's place was known, is covered by the reserve.
			if entry != "$ORIGIN/../lib" || !strings.Contains(rpath, RPathReserve()) {
				entries = append(entries, entry)
			}
		case path.IsAbs(entry) && !fsx.Within(entry, in.BuildDir) && !isLoaderDefault(entry):
			hostEntries = append(hostEntries, entry)
		}
	}
	var unique []string
	for _, entry := range append(entries, hostEntries...) {
		if !slices.Contains(unique, entry) {
			unique = append(unique, entry)
		}
	}
	result := strings.Join(unique, ":")
	// What follows the reserve stays as it is: a symbol's name may share it.
	before, _, reserved := strings.Cut(rpath, RPathReserve())
	if !reserved {
		if len(result) > len(rpath) {
			return nil // linked by somebody else, with no room
		}
		_, err = file.WriteAt([]byte(result+"\x00"), offset)
		return err
	}
	room := make([]byte, len(before)+len(RPathReserve()))
	if copy(room, result) == len(room) {
		return fmt.Errorf("its RPATH needs more than the %d bytes reserved: %s", len(room), result)
	}
	_, err = file.WriteAt(room, offset)
	return err
}

// isLoaderDefault reports whether the loader searches dir anyway.
func isLoaderDefault(dir string) bool {
	dir = strings.TrimPrefix(path.Clean(dir), "/usr")
	multiarch, _ := path.Match("/lib/*-linux-gnu", dir)
	return dir == "/lib" || dir == "/lib64" || multiarch
}

// readRPath returns a file's RUNPATH or RPATH, where that is stored, and the
// libraries that it needs. Any file but a well-formed dynamic ELF has none.
func readRPath(file io.ReaderAt) (rpath string, offset int64, needed []string) {
	binary, err := elf.NewFile(file)
	if err != nil {
		return "", 0, nil
	}
	strtab := binary.Section(".dynstr")
	for _, tag := range []elf.DynTag{elf.DT_RUNPATH, elf.DT_RPATH} {
		texts, textErr := binary.DynString(tag)
		indexes, indexErr := binary.DynValue(tag)
		if errors.Join(textErr, indexErr) == nil && len(texts) > 0 && len(indexes) > 0 && strtab != nil {
			needed, _ = binary.ImportedLibraries()
			return texts[0], int64(strtab.Offset + indexes[0]), needed
		}
	}
	return "", 0, nil
}
