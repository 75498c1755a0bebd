// Tells a program's own code from the allocator's wrappers and the standard library.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "model/stack.h"

namespace mlbpf {

enum class FrameRole {
  kOwn,      // Any library but the standard one counts as the program's own.
  kLibrary,  // A language's standard library or virtual machine, or the dynamic loader.
  kWrapper,  // It only passes a request on to the allocator, as strdup and operator new do.
};

// The location is one of the frame's, or empty if the frame has none.
FrameRole RoleOf(const Frame& frame, const Location& location);

// One call of a stack as its source code sees it. It points into the frame.
struct Call {
  const Frame* frame = nullptr;
  const Location* location = nullptr;  // Never null, but empty for a frame without a name.
  bool inlined = false;

  FrameRole role() const { return RoleOf(*frame, *location); }
};

// Innermost first. An inlined function is a call of its own.
std::vector<Call> CallsOf(const Frame& frame);
std::vector<Call> CallsOf(const Stack& stack);

// The same without the start-up code below main.
std::vector<Call> CallsAboveStart(const Stack& stack);

// Whether it is in Python, Go, JavaScript or Java.
bool IsManaged(const Call& call);

// The call that a site is known by: the first of the program's own, or else the first that is no
// wrapper, or else the first. A managed one goes before a native one. There must be one.
size_t HeadlinePosition(std::span<const Call> calls);

// That call. Absent if the stack is empty.
std::optional<Call> HeadlineOf(const Stack& stack);

}  // namespace mlbpf
