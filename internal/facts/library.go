package facts

import (
	"debug/elf"
	"errors"
	"fmt"
	"strings"

	"rockbuild/internal/digest"
)

// linkerView covers all that a linker takes from a shared library. Of a function
// that is the name and kind. Of data it is also size and address, from which a
// program's copy gets its space, alignment and aliases.
func linkerView(name string) (digest.Digest, bool) {
	library, err := elf.Open(name)
	if err != nil {
		return digest.Digest{}, false
	}
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	view := fmt.Appendln(nil, library.Class, library.Data, library.OSABI, library.Type, library.Machine)
	for _, tag := range []elf.DynTag{elf.DT_SONAME, elf.DT_NEEDED, elf.DT_RUNPATH, elf.DT_RPATH} {
		values, valueErr := library.DynString(tag)
		view, err = fmt.Appendf(view, "%q\n", values), errors.Join(err, valueErr)
	}
	for _, symbol := range symbols {
		view = fmt.Appendln(view, symbol.Name, symbol.Info, symbol.Other, symbol.Version, symbol.VersionIndex, symbol.Section == elf.SHN_UNDEF)
		if kind := elf.ST_TYPE(symbol.Info); kind != elf.STT_FUNC && symbol.Section != elf.SHN_UNDEF {
			view = fmt.Appendln(view, symbol.Value, symbol.Size, symbol.Section)
		}
	}
	for _, section := range library.Sections {
		if section.Flags&elf.SHF_ALLOC != 0 && section.Flags&elf.SHF_EXECINSTR == 0 {
			view = fmt.Appendln(view, section.Name, section.Flags, section.Addralign)
		}
		if strings.HasPrefix(section.Name, ".gnu.warning") || section.Name == ".note.gnu.property" || strings.HasSuffix(section.Name, "attributes") {
			data, dataErr := section.Data()
			view, err = append(view, data...), errors.Join(err, dataErr)
		}
	}
	return digest.Of(view), err == nil
}
