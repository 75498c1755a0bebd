// What an inspection adds for CPython: classes, the variables of modules, and garbage.
//
// An object to which nothing leads is garbage if such objects hold all of its references. Only one
// that counts more has been leaked.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "inventory/heap_graph.h"
#include "inventory/loaded_files.h"
#include "inventory/root_table.h"
#include "inventory/type_finder.h"
#include "model/block.h"
#include "runtimes/python_objects.h"
#include "target/target.h"

namespace mlbpf {

class PythonHeap {
 public:
  // The memory must outlive this.
  PythonHeap(TargetMemory& memory, const Platform& platform, const LoadedFiles& files);

  PythonObjects& objects() { return objects_; }

  // These are the steps of a survey, in their order.

  // The number of the class of the block's object among `types`, or 0. `bytes` start the block.
  uint32_t TypeOf(AddressRange block, absl::Span<const uint8_t> bytes, TypeFinder& types);
  // Of the objects that TypeOf has met in the blocks of malloc. It counts from zero again.
  int64_t TakeLargeObjectBytes() { return std::exchange(large_object_bytes_, 0); }
  // Puts the modules' variables before the other roots of a graph.
  void AddVariables(HeapGraph& graph, RootTable& roots);
  // Gives what awaits the collector a root of its own. The graph has been spread.
  void HoldGarbage(HeapGraph& graph, RootTable& roots);

  // Calls those reachable that have become garbage since. They are ascending.
  void ClearGarbage(std::vector<Block>& suspects);

 private:
  TargetMemory& memory_;
  TypeFinder files_;
  PythonObjects objects_;
  int64_t large_object_bytes_ = 0;
};

}  // namespace mlbpf
