// A function that opens or closes blocks, as data: what it does, and with which arguments.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bpf/abi.h"

namespace mlbpf {

enum class SystemCall : uint8_t {
  kNone,
  kMap,
  kUnmap,
  kRemap,
  kMoveBreak,
  kOpen,
  kOpenPair,
  kDuplicateOnto,
  kControl,
  kSignalFd,
  kClose,
  kCloseRange,
  kCreateThread,
};

struct TracedFunction {
  std::string name;
  abi::Role role = abi::kAllocate;
  // Which argument holds each operand of abi::Probe, from 1. 0: none.
  int address = 0;
  int size = 0;
  int count = 0;
  int out = 0;
  int extra = 0;
  uint8_t flags = 0;
  uint8_t traits = 0;
  uint8_t char_size = 0;
  abi::OwnerChange owner_change = abi::kKeepOwner;
  uint8_t family = abi::kFamilyMalloc;
  uint64_t failure = 0;
  // It may throw or switch stacks, which a return trampoline would turn into a crash.
  bool may_leave = false;
  // It needs no probe where it only jumps to this function.
  std::string forwards_to;
  SystemCall call = SystemCall::kNone;
  bool glibc_chunks = false;
  // A guess at how often it is called, with 1 for malloc. It decides whose returns are worth more
  // probes, if those are cheaper.
  double calls = 0.02;
};

// Functions that differ only in their names.
std::vector<TracedFunction> Each(std::initializer_list<const char*> names, TracedFunction shape);
std::vector<TracedFunction> operator+(std::vector<TracedFunction> first,
                                      const std::vector<TracedFunction>& second);

// Gives the shape of a wrapper of a system call, whose calls the probes hand to user space.
TracedFunction Reported(SystemCall call, bool may_leave, int out = 0);

}  // namespace mlbpf
