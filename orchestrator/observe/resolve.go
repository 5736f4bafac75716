package observe

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"rockbuild/internal/facts"
	"rockbuild/internal/fsx"
	"rockbuild/internal/tree"
)

// A file is what a path led to, just now. Its Path is absolute, and free of links but for the last name.
type file = facts.File

// resolve walks a name from the real folder start, as the kernel is about to, and
// notes each link on the way. It reports false if the name leads to no path of the file system.
func (f *files) resolve(p *process, start, name string, follow bool) (_ file, ok bool) {
	const mostLinks = 40
	var buffer [512]byte
	at, links, entered := append(buffer[:0], strings.TrimSuffix(start, "/")...), 0, false
	if strings.HasPrefix(name, "/") {
		at = at[:0]
	}
	for rest, more := name, true; more; {
		var part string
		switch part, rest, more = strings.Cut(rest, "/"); {
		case part == "" || part == ".":
			continue
		case part == "..":
			if entered { // the way leads through this folder, though no later fact shows it
				f.note(p.recorders, facts.Presence, file{Entry: tree.Entry{Path: string(at), Kind: tree.Dir}})
			}
			at, entered = at[:max(bytes.LastIndexByte(at, '/'), 0)], false
			continue
		case (part == "self" || part == "thread-self") && string(at) == "/proc":
			part = strconv.Itoa(p.pid)
		}
		parent := len(at)
		if at, entered = append(append(at, '/'), part...), true; more && f.folders[string(at)] {
			continue
		}
		switch found := facts.Look(string(at)); {
		case found.Kind == tree.Symlink && (more || follow):
			f.note(p.recorders, facts.Presence, found)
			if links++; links > mostLinks || strings.HasPrefix(found.Path, "/proc/") && target(found.Path) == "" {
				return file{}, false
			}
			if at, entered = at[:parent], false; strings.HasPrefix(found.Target, "/") {
				at = at[:0]
			}
			if more {
				rest = found.Target + "/" + rest
			} else {
				rest, more = found.Target, true
			}
		case !more:
			return found, true
		case found.Kind == tree.Dir:
			f.rememberFolder(found.Path)
		case found.Kind == 0 && !slices.Contains(strings.Split(rest, "/"), ".."):
			found.Path = path.Join(found.Path, rest)
			return found, true
		default:
			f.note(p.recorders, facts.Presence, found)
			return file{}, false
		}
	}
	return facts.Look(path.Join("/", string(at))), true
}

// rememberFolder spares later walks a look, unless the folder could be moved or removed at any moment.
func (f *files) rememberFolder(dir string) {
	for above := dir; above != "/"; above = path.Dir(above) {
		if f.unsteady[above] {
			return
		}
	}
	f.folders[dir] = true
}

// forgetFolder is called before a folder is moved or removed. Nobody sees when that has happened, so it is never remembered again.
func (f *files) forgetFolder(dir string) {
	if f.unsteady[dir] = true; !f.folders[dir] {
		return
	}
	for known := range f.folders {
		if fsx.Within(known, dir) {
			delete(f.folders, known)
		}
	}
}

// interpreterOf returns the program in a script's first line, or the loader of an ELF file.
func (f *files) interpreterOf(program file) string {
	interpreter, known := f.interpreters[program]
	if !known && program.Kind == tree.Executable {
		interpreter = readInterpreter(program.Path)
		f.interpreters[program] = interpreter
	}
	return interpreter
}

func readInterpreter(program string) string {
	opened, err := os.Open(program)
	if err != nil {
		return ""
	}
	defer opened.Close()
	var head [256]byte
	n, _ := opened.Read(head[:])
	if script, ok := strings.CutPrefix(string(head[:n]), "#!"); ok {
		line, _, _ := strings.Cut(script, "\n")
		return append(strings.Fields(line), "")[0]
	}
	binary, err := elf.NewFile(opened)
	if err != nil {
		return ""
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(io.LimitReader(segment.Open(), pageSize))
			return strings.TrimRight(string(name), "\x00")
		}
	}
	return ""
}
