package observe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tracee is a stopped thread, by its ID.
type tracee int

func (t tracee) request(request int, data uintptr) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t), 0, data, 0, 0)
	return errno
}

// resume ignores errors: a thread that was killed meanwhile reports its end next.
func (t tracee) resume(signal unix.Signal) { _ = t.request(unix.PTRACE_CONT, uintptr(signal)) }

// callInfo is the kernel's ptrace_syscall_info, at a seccomp stop.
type callInfo struct {
	_           uint32
	arch        uint32
	instruction uint64
	_           uint64
	number      uint64
	args        [6]uint64
	_           uint64
}

func (t tracee) callInfo(info *callInfo) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(t), unsafe.Sizeof(*info), uintptr(unsafe.Pointer(info)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

const pageSize = 4096 // or a multiple of it

// read fills as much of buffer as lies in the page of address, since the next may not be mapped.
func (t tracee) read(address uint64, buffer []byte) ([]byte, error) {
	buffer = buffer[:min(uint64(len(buffer)), pageSize-address%pageSize)]
	local, remote := unix.Iovec{Base: &buffer[0], Len: uint64(len(buffer))}, unix.RemoteIovec{Base: uintptr(address), Len: len(buffer)}
	_, _, errno := unix.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(t), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	switch errno {
	case 0:
		return buffer, nil
	case unix.EPERM, unix.ENOSYS: // containers allowed this call later than ptrace
		_, err := unix.PtracePeekData(int(t), uintptr(address), buffer)
		return buffer, err
	}
	return nil, errno
}

func (t tracee) readString(address uint64) (string, error) {
	var buffer [256]byte
	for text := ""; ; {
		chunk, err := t.read(address+uint64(len(text)), buffer[:])
		part, _, ends := bytes.Cut(chunk, []byte{0})
		if text += string(part); ends || err != nil {
			return text, err
		}
	}
}

// readStrings reads an argv or envp of a native process.
func (t tracee) readStrings(address uint64) (list []string, _ error) {
	var buffer [256]byte
	for address != 0 {
		chunk, err := t.read(address, buffer[:])
		if err != nil || len(chunk) < 8 {
			return nil, errors.Join(err, unix.EFAULT)
		}
		for ; len(chunk) >= 8; chunk, address = chunk[8:], address+8 {
			pointer := binary.NativeEndian.Uint64(chunk)
			if pointer == 0 {
				return list, nil
			}
			text, err := t.readString(pointer)
			if err != nil {
				return nil, err
			}
			list = append(list, text)
		}
	}
	return list, nil
}

func (t tracee) proc(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

func (t tracee) descriptor(fd int) string { return t.proc("fd/" + strconv.Itoa(fd)) }

// target reads one of the process's links in /proc. It is empty for a pipe, a socket or a deleted file.
func target(link string) string {
	path, _ := os.Readlink(link)
	if !strings.HasPrefix(path, "/") || strings.HasSuffix(path, " (deleted)") {
		return ""
	}
	return path
}

func (t tracee) commandLine() []string {
	data, _ := os.ReadFile(t.proc("cmdline"))
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// A fileID tells open files apart.
type fileID struct{ device, inode uint64 }

func (t tracee) fileAt(fd string) fileID {
	var stat unix.Stat_t
	_ = unix.Stat(t.proc("fd/"+fd), &stat)
	return fileID{stat.Dev, stat.Ino}
}

// openFiles are a process's, by descriptor.
type openFiles map[string]fileID

const standardOutput = "1"

func (t tracee) openFiles() openFiles {
	files := openFiles{}
	descriptors, _ := os.ReadDir(t.proc("fd"))
	for _, fd := range descriptors {
		files[fd.Name()] = t.fileAt(fd.Name())
	}
	return files
}

func (files openFiles) areAmong(others openFiles) bool {
	for fd, file := range files {
		if others[fd] != file {
			return false
		}
	}
	return true
}

// isInLoader reports whether an instruction is the dynamic loader's. In doubt, it is.
func (t tracee) isInLoader(instruction uint64) bool {
	const atBase, loaderSize = 7, 1 << 19
	vector, err := os.ReadFile(t.proc("auxv"))
	for ; len(vector) >= 16; vector = vector[16:] {
		if base := binary.NativeEndian.Uint64(vector[8:]); binary.NativeEndian.Uint64(vector) == atBase {
			return base != 0 && instruction-base < loaderSize
		}
	}
	return err != nil
}
