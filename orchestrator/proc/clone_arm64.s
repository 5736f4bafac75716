#include "textflag.h"

#define SYS_write 64
#define SYS_clone 220
#define SYS_exit_group 94

// func clone(flags uintptr, calls *call, reporter uintptr) (pid int)
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-32
	MOVD flags+0(FP), R0
	MOVD calls+8(FP), R12
	MOVD reporter+16(FP), R13
	MOVD $0, R1
	MOVD $0, R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, next
	MOVD R0, pid+24(FP)
	RET

next:
	MOVD 0(R12), R8
	MOVD 8(R12), R0
	MOVD 16(R12), R1
	MOVD 24(R12), R2
	MOVD 32(R12), R3
	SVC
	ADD  $40, R12
	TBZ  $63, R0, next

	// The errno takes the place of the failed call's last argument.
	NEG  R0, R0
	SUB  $8, R12, R1
	MOVD R0, 0(R1)
	MOVD R13, R0
	MOVD $1, R2
	MOVD $SYS_write, R8
	SVC
	MOVD $127, R0
	MOVD $SYS_exit_group, R8
	SVC
	UNDEF
