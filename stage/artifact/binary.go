package artifact

import (
	"debug/elf"
	"encoding/hex"
	"os"
	"path"
	"strings"
)

// A Binary is what packaging needs to know of a program or a shared library.
type Binary struct {
	class      elf.Class
	machine    elf.Machine
	needed     []string
	runPath    []string
	buildID    string
	splittable bool // it has both code and debug information
}

// Binaries describes those of a stage, by path.
type Binaries map[string]*Binary

// Binaries reads the headers of the package's programs and libraries.
func (p *Package) Binaries() (Binaries, error) {
	binaries := Binaries{}
	for _, entry := range p.Files {
		if !entry.Kind.HasContent() {
			continue
		}
		binary, err := readBinary(p.Dir + "/" + entry.Path)
		if err != nil {
			return nil, err
		} else if binary != nil {
			binaries[entry.Path] = binary
		}
	}
	return binaries, nil
}

// readBinary returns nil for any other file. GPU code objects are ELF files too, but only data to the host.
func readBinary(name string) (*Binary, error) {
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	file, _ := elf.NewFile(opened)
	if file == nil || file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN || file.Machine == elf.EM_AMDGPU || file.Machine == elf.EM_CUDA {
		return nil, nil
	}
	binary := &Binary{class: file.Class, machine: file.Machine, buildID: buildID(file)}
	binary.needed, _ = file.ImportedLibraries()
	for _, tag := range []elf.DynTag{elf.DT_RUNPATH, elf.DT_RPATH} {
		lists, _ := file.DynString(tag)
		binary.runPath = append(binary.runPath, strings.Split(strings.Join(lists, ":"), ":")...)
	}
	text := file.Section(".text")
	binary.splittable = file.Section(".debug_info") != nil && (text == nil || text.Type != elf.SHT_NOBITS)
	return binary, nil
}

func buildID(file *elf.File) string {
	const header = 16 // three words, and "GNU\0"
	if section := file.Section(".note.gnu.build-id"); section != nil {
		if note, _ := section.Data(); len(note) > header+1 {
			return hex.EncodeToString(note[header:min(len(note), header+int(file.ByteOrder.Uint32(note[4:])))])
		}
	}
	return ""
}

// debugPath is where debuggers look for the debug information of the binary at name.
func (b *Binary) debugPath(name string) string {
	if len(b.buildID) > 2 {
		return ".build-id/" + b.buildID[:2] + "/" + b.buildID[2:] + ".debug"
	}
	return path.Join(path.Dir(name), ".debug", path.Base(name)+".debug")
}
