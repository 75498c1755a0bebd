// A stack as its source code sees it: an inlined function is a call of its own.
#pragma once

#include <string>
#include <vector>

#include "model/stack.h"

namespace mlbpf {

// It points into the frame.
struct Call {
  const Frame* frame = nullptr;
  const Location* location = nullptr;  // Never null, but empty for a frame without a name.
  bool inlined = false;
};

// Innermost first.
std::vector<Call> CallsOf(const Frame& frame);
std::vector<Call> CallsOf(const Stack& stack);

// Both are printable. What is unknown becomes the frame's file and offset: "libz.so.1+0x13fd".
std::string FunctionName(const Call& call);
std::string PlaceOf(const Call& call);  // "billing.cc:15"

// Stands in an export for the callers that a cut stack lacks.
inline constexpr char kCutStackName[] = "[stack cut]";

}  // namespace mlbpf
