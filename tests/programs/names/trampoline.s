# A file of one function: a signal trampoline, with its interrupted stack pointer at rsp + 160.
	.text
	.globl _start
_start:
	.cfi_startproc
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06  # CFA = *(rsp + 160)
	mov $15, %eax
	syscall
	.cfi_endproc
	.section .note.GNU-stack, "", @progbits
