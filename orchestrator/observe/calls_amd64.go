package observe

import (
	"maps"
	"sync"

	"golang.org/x/sys/unix"
)

const nativeArch = unix.AUDIT_ARCH_X86_64

var callTables = sync.OnceValue(func() map[uint32]map[uint32]call {
	native, i386 := sharedCalls(), shared32BitCalls()
	maps.Copy(native, map[uint32]call{
		unix.SYS_OPEN: callOpen, unix.SYS_CREAT: callCreat, unix.SYS_STAT: callStat, unix.SYS_LSTAT: callLstat,
		unix.SYS_ACCESS: callAccess, unix.SYS_READLINK: callReadlink, unix.SYS_GETDENTS: callGetdents,
		unix.SYS_CHMOD: callModify, unix.SYS_UTIME: callModify, unix.SYS_UTIMES: callModify, unix.SYS_FUTIMESAT: callModifyat,
		unix.SYS_MKDIR: callMkdir, unix.SYS_MKNOD: callMknod, unix.SYS_SYMLINK: callSymlink, unix.SYS_LINK: callLink,
		unix.SYS_UNLINK: callUnlink, unix.SYS_RMDIR: callUnlink, unix.SYS_RENAME: callRename,
	})
	addAtCalls(i386, 295)
	maps.Copy(i386, map[uint32]call{
		30: callModify, 217: callNewRoot, 220: callGetdents, 271: callModify, 320: callUtimens,
		353: callRenameat, 358: callExecveat, 383: callStatx,
	})
	return map[uint32]map[uint32]call{nativeArch: native, unix.AUDIT_ARCH_I386: i386}
})

// exitInstead turns the call at which a native thread is stopped into exit_group(0).
func exitInstead(tid int) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &registers); err != nil {
		return err
	}
	registers.Orig_rax, registers.Rdi = unix.SYS_EXIT_GROUP, 0
	return unix.PtraceSetRegs(tid, &registers)
}
