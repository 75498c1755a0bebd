// The frame of each small program here: it makes its blocks in run(), each with a size of its own.
// Every program also loses one block of kControlSize, which shows that the scan could accuse.
//
// With the argument "wait" it takes a line of input before run(), and stays until the input ends.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline, unused))

enum { kControlSize = 999 };

static int waits;

// Makes the compiler believe that a value is used.
static inline void keep(const void* value) { __asm__ volatile("" : : "r"(value) : "memory"); }

// Wipes the copies of pointers that calls leave below the stack pointer and in scratch registers.
// It calls nothing, because the loader's lazy binding would save those registers further down.
static NOINLINE void scrub(void) {
  volatile uintptr_t below[4096];
  for (size_t i = 0; i < sizeof below / sizeof *below; ++i) below[i] = 0;
#ifdef __x86_64__
  __asm__ volatile(
      ".irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n xor %%\\r, %%\\r\n .endr\n"
      ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n pxor %%xmm\\n, %%xmm\\n\n .endr"
      :
      :
      : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
#endif
}

static inline void say(const char* line) {
  if (write(STDOUT_FILENO, line, strlen(line)) < 0) abort();
}

// False at the end of the input.
static inline int await_line(void) {
  for (char next = 0; next != '\n';) {
    if (read(STDIN_FILENO, &next, 1) != 1) return 0;
  }
  return 1;
}

static NOINLINE void lose_control(void) { keep(calloc(1, kControlSize)); }

// A case calls this itself if its pointers must still be on the stack.
static NOINLINE __attribute__((noreturn)) void finish(void) {
  scrub();
  say("done\n");
  while (waits && await_line()) continue;
  exit(0);
}

#ifndef OWN_MAIN
static void run(void);

int main(int argc, char** argv) {
  waits = argc > 1 && strcmp(argv[1], "wait") == 0;
  if (waits) {
    say("ready\n");
    await_line();
  }
  lose_control();
  scrub();
  void (*volatile unseen)(void) = run;
  unseen();
  scrub();
  finish();
}
#endif
