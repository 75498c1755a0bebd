// CPython's frames, as bpf/python.h reads them.
#pragma once

#include "bpf/abi/basics.h"

ABI_BEGIN

// Offsets within the interpreter's structures. runtimes/python.cc has those of each version.
struct PythonLayout {
  __u64 interpreters;  // The address of the list's head. 0: the process has no known CPython.
  __u16 next_interpreter, first_thread;
  __u16 next_thread, thread_id;
  __u16 c_frame;  // It points into the thread's stack. In 3.11 and 3.12, `frame` counts from there.
  __u16 frame;
  __u16 previous, code, position, mark;
  __u16 frame_bytes;  // Enough to hold those four.
  __u16 least_shim;   // A frame with such a mark or more has no code. 0: none is so.
  __u16 file, name, lines, first_line;
  __u16 instructions;  // Of a code object. If it is 0, `position` counts instructions.
  __u16 code_bytes;
  __u16 ascii_header;  // The characters of a str follow this many bytes,
  __u16 wide_header;   // and so many more unless they are ASCII.
};
ABI_SIZE(PythonLayout, 48);

// These are alike in all versions. A str and a bytes both have a length and a hash.
enum {
  kPythonLength = 16,
  kPythonHash = 24,
  kPythonBytesHeader = 32,
  kPythonTextState = 32,  // Bits 2 to 4 are the size of a character.
  kPythonCompact = 1 << 5,
  kPythonAscii = 1 << 6,
  kLongestPythonText = 4096,
};

enum { kMaxPythonFrames = 200, kPythonChunkBytes = 480, kMaxPythonChunks = 256 };

struct PythonFrame {
  __u64 code;    // An id, or 0 for a shim.
  __s32 offset;  // In bytes, of the instruction that is running.
  __u32 mark;
};

struct PythonStackEvent {
  struct EventHeader header;
  __u64 stack;
  __u64 native_stack;
  __u32 count;
  __u32 truncated;
  struct PythonFrame frames[kMaxPythonFrames];  // Only `count` are sent.
};

enum PythonPart { kPythonName, kPythonFile, kPythonLines, kPythonParts };

// Some bytes of an object that a code object points to. They come before any stack with that code.
struct PythonCodeEvent {
  struct EventHeader header;
  __u64 code;
  __u64 object;
  __u32 first_line;
  __u32 part;
  __u32 offset;
  __u32 size;  // 0 if that page of the target is not in memory.
  __u8 bytes[kPythonChunkBytes];
};

ABI_END
