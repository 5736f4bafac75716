package observe

import (
	"maps"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const nativeArch = unix.AUDIT_ARCH_AARCH64

var callTables = sync.OnceValue(func() map[uint32]map[uint32]call {
	arm := shared32BitCalls()
	addAtCalls(arm, 322)
	maps.Copy(arm, map[uint32]call{
		217: callGetdents, 218: callNewRoot, 269: callModify, 348: callUtimens, 382: callRenameat, 387: callExecveat, 397: callStatx,
	})
	return map[uint32]map[uint32]call{nativeArch: sharedCalls(), unix.AUDIT_ARCH_ARM: arm}
})

// exitInstead turns the call at which a native thread is stopped into exit_group(0).
func exitInstead(tid int) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &registers); err != nil {
		return err
	}
	registers.Regs[0] = 0
	if err := unix.PtraceSetRegs(tid, &registers); err != nil {
		return err
	}
	// The call's number is a register set of its own.
	number := int32(unix.SYS_EXIT_GROUP)
	set := unix.Iovec{Base: (*byte)(unsafe.Pointer(&number)), Len: 4}
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(tid), unix.NT_ARM_SYSTEM_CALL, uintptr(unsafe.Pointer(&set)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
