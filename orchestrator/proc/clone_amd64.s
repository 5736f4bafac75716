#include "textflag.h"

#define SYS_write 1
#define SYS_clone 56
#define SYS_exit_group 231

// func clone(flags uintptr, calls *call, reporter uintptr) (pid int)
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ flags+0(FP), DI
	MOVQ calls+8(FP), R12
	MOVQ reporter+16(FP), R13
	XORL SI, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ   next
	MOVQ  AX, pid+24(FP)
	RET

next:
	MOVQ 0(R12), AX
	MOVQ 8(R12), DI
	MOVQ 16(R12), SI
	MOVQ 24(R12), DX
	MOVQ 32(R12), R10
	SYSCALL
	ADDQ  $40, R12
	TESTQ AX, AX
	JGE   next

	// The errno takes the place of the failed call's last argument.
	NEGQ AX
	LEAQ -8(R12), SI
	MOVQ AX, 0(SI)
	MOVQ R13, DI
	MOVL $1, DX
	MOVL $SYS_write, AX
	SYSCALL
	MOVL $127, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	INT  $3
