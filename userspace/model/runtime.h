// The language runtimes that mlbpf knows, by the names that it stores and publishes.
#pragma once

#include <string_view>

namespace mlbpf {

inline constexpr char kPython[] = "python";
inline constexpr char kGo[] = "go";
inline constexpr char kNode[] = "node";
inline constexpr char kJava[] = "java";

struct ManagedHeap {
  const char* runtime;
  const char* name;
  const char* next_step;  // For when it grows.
};

inline constexpr ManagedHeap kManagedHeaps[] = {
    {kPython, "Python's heap", "mlbpf inspect names the classes, and the variables that hold them"},
    {kGo, "the Go heap", "--heap pages shows who fills it, as does Go's heap profile"},
    {kNode, "the JavaScript heap",
     "compare two heap snapshots: node --heapsnapshot-signal=SIGUSR2"},
    {kJava, "the Java heap", "see its classes with: jcmd PID GC.class_histogram"},
};

// Null if mlbpf does not know that runtime.
inline const ManagedHeap* ManagedHeapOf(std::string_view runtime) {
  for (const ManagedHeap& heap : kManagedHeaps) {
    if (runtime == heap.runtime) return &heap;
  }
  return nullptr;
}

}  // namespace mlbpf
