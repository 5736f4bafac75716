package observe

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// An operation is what a system call does with its path.
type operation int

const (
	opOpen     operation = iota + 1 // flags follow the path
	opCreate                        // creat
	opStat                          // learns the size
	opProbe                         // learns whether it exists
	opExec                          // argv and envp follow the path
	opList                          // has a descriptor and no path
	opChdir                         // has a path, or else a descriptor
	opModify                        // chmod, truncate, utimes
	opMakeDir                       //
	opMakeNode                      // symlink, mknod
	opRemove                        //
	opRename                        // has a second path
	opLink                          // has a second path
	opNewRoot                       // later paths mean something else
	opDenied                        // would open files unseen; its callers fall back to other calls
)

// A call describes a system call. Its arguments count from 1, and 0 means that there is none.
type call struct {
	op          operation
	dir, path   int
	dir2, path2 int
	flags       int  // AT_ flags
	noFollow    bool // of a link at the end of the path
}

// The shapes of the calls, which the architectures number differently.
var (
	callOpen     = call{op: opOpen, path: 1}
	callOpenat   = call{op: opOpen, dir: 1, path: 2}
	callCreat    = call{op: opCreate, path: 1}
	callStat     = call{op: opStat, path: 1}
	callLstat    = call{op: opStat, path: 1, noFollow: true}
	callFstatat  = call{op: opStat, dir: 1, path: 2, flags: 4}
	callStatx    = call{op: opStat, dir: 1, path: 2, flags: 3}
	callAccess   = call{op: opProbe, path: 1}
	callAccessat = call{op: opProbe, dir: 1, path: 2}
	callAccess2  = call{op: opProbe, dir: 1, path: 2, flags: 4}
	callReadlink = call{op: opProbe, path: 1, noFollow: true}
	callLinkread = call{op: opProbe, dir: 1, path: 2, noFollow: true}
	callExecve   = call{op: opExec, path: 1}
	callExecveat = call{op: opExec, dir: 1, path: 2}
	callGetdents = call{op: opList, dir: 1}
	callChdir    = call{op: opChdir, path: 1}
	callFchdir   = call{op: opChdir, dir: 1}
	callModify   = call{op: opModify, path: 1}
	callModifyat = call{op: opModify, dir: 1, path: 2}
	callUtimens  = call{op: opModify, dir: 1, path: 2, flags: 4}
	callMkdir    = call{op: opMakeDir, path: 1, noFollow: true}
	callMkdirat  = call{op: opMakeDir, dir: 1, path: 2, noFollow: true}
	callMknod    = call{op: opMakeNode, path: 1, noFollow: true}
	callMknodat  = call{op: opMakeNode, dir: 1, path: 2, noFollow: true}
	callSymlink  = call{op: opMakeNode, path: 2, noFollow: true}
	callSymat    = call{op: opMakeNode, dir: 2, path: 3, noFollow: true}
	callUnlink   = call{op: opRemove, path: 1, noFollow: true}
	callUnlinkat = call{op: opRemove, dir: 1, path: 2, noFollow: true}
	callRename   = call{op: opRename, path: 1, path2: 2, noFollow: true}
	callRenameat = call{op: opRename, dir: 1, path: 2, dir2: 3, path2: 4, noFollow: true}
	callLink     = call{op: opLink, path: 1, path2: 2, noFollow: true}
	callLinkat   = call{op: opLink, dir: 1, path: 2, dir2: 3, path2: 4, noFollow: true}
	callNewRoot  = call{op: opNewRoot}
	callDenied   = call{op: opDenied}
)

// sharedCalls have these names on amd64 and arm64 alike.
func sharedCalls() map[uint32]call {
	return map[uint32]call{
		unix.SYS_OPENAT: callOpenat, unix.SYS_NEWFSTATAT: callFstatat, unix.SYS_STATX: callStatx,
		unix.SYS_FACCESSAT: callAccessat, unix.SYS_FACCESSAT2: callAccess2, unix.SYS_READLINKAT: callLinkread,
		unix.SYS_EXECVE: callExecve, unix.SYS_EXECVEAT: callExecveat, unix.SYS_GETDENTS64: callGetdents,
		unix.SYS_CHDIR: callChdir, unix.SYS_FCHDIR: callFchdir,
		unix.SYS_TRUNCATE: callModify, unix.SYS_FCHMODAT: callModifyat, unix.SYS_FCHMODAT2: callUtimens, unix.SYS_UTIMENSAT: callUtimens,
		unix.SYS_MKDIRAT: callMkdirat, unix.SYS_MKNODAT: callMknodat, unix.SYS_SYMLINKAT: callSymat, unix.SYS_UNLINKAT: callUnlinkat,
		unix.SYS_RENAMEAT: callRenameat, unix.SYS_RENAMEAT2: callRenameat, unix.SYS_LINKAT: callLinkat,
		unix.SYS_CHROOT: callNewRoot, unix.SYS_PIVOT_ROOT: callNewRoot,
		unix.SYS_OPENAT2: callDenied, unix.SYS_IO_URING_SETUP: callDenied,
	}
}

// shared32BitCalls have these numbers on i386 and 32-bit Arm alike.
func shared32BitCalls() map[uint32]call {
	return map[uint32]call{
		5: callOpen, 8: callCreat, 9: callLink, 10: callUnlink, 11: callExecve, 12: callChdir, 14: callMknod, 15: callModify,
		33: callAccess, 38: callRename, 39: callMkdir, 40: callUnlink, 61: callNewRoot, 83: callSymlink, 85: callReadlink,
		92: callModify, 106: callStat, 107: callLstat, 133: callFchdir, 141: callGetdents, 193: callModify,
		195: callStat, 196: callLstat, 412: callUtimens, 425: callDenied, 437: callDenied, 439: callAccess2, 452: callUtimens,
	}
}

// addAtCalls adds the 32-bit calls that take a folder's descriptor. They have consecutive numbers, from that of openat.
func addAtCalls(calls map[uint32]call, openat uint32) {
	for offset, c := range map[uint32]call{
		0: callOpenat, 1: callMkdirat, 2: callMknodat, 4: callModifyat, 5: callFstatat, 6: callUnlinkat, 7: callRenameat,
		8: callLinkat, 9: callSymat, 10: callLinkread, 11: callModifyat, 12: callAccessat,
	} {
		calls[openat+offset] = c
	}
}

// Filter returns the seccomp program that stops a process at each call in the tables.
// A process under it that has no tracer cannot use any path.
func Filter() []unix.SockFilter {
	const numberAt, archAt, argumentsAt, x32 = 0, 4, 16, 0x40000000
	const denied = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	load := func(offset int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
	}
	give := func(action uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET, K: action} }
	when := func(test uint16, value uint32, then ...unix.SockFilter) []unix.SockFilter {
		return append([]unix.SockFilter{{Code: unix.BPF_JMP | test, K: value, Jf: uint8(len(then))}}, then...)
	}
	program := []unix.SockFilter{load(archAt)}
	for arch, calls := range callTables() {
		section := append([]unix.SockFilter{load(numberAt)}, when(unix.BPF_JGE, x32, give(denied))...)
		for _, number := range slices.Sorted(maps.Keys(calls)) {
			action := []unix.SockFilter{give(unix.SECCOMP_RET_TRACE)}
			if c := calls[number]; c.op == opDenied {
				action[0] = give(denied)
			} else if c.op == opStat && c.flags > 0 { // with an empty path it is how glibc spells fstat
				isFstat := when(unix.BPF_JSET, unix.AT_EMPTY_PATH, give(unix.SECCOMP_RET_ALLOW))
				action = slices.Concat([]unix.SockFilter{load(argumentsAt + 8*(c.flags-1))}, isFstat, action)
			}
			section = append(section, when(unix.BPF_JEQ, number, action...)...)
		}
		program = append(program, when(unix.BPF_JEQ, arch, append(section, give(unix.SECCOMP_RET_ALLOW))...)...)
	}
	return append(program, give(denied))
}
