#include "inventory/python_heap.h"

#include <string>

#include "allocators/pymalloc_walker.h"

namespace mlbpf {

PythonHeap::PythonHeap(TargetMemory& memory, const Platform& platform, const LoadedFiles& files)
    : memory_(memory),
      files_(memory, platform, files.files),
      objects_(*files.python,
               [this](uint64_t address, uint64_t size) { return files_.Bytes(address, size); }) {}

uint32_t PythonHeap::TypeOf(AddressRange block, absl::Span<const uint8_t> bytes,
                            TypeFinder& types) {
  const auto object = objects_.ObjectIn(block, [&](uint64_t address) {
    const uint64_t offset = address - block.start;
    return offset + 8 <= bytes.size() ? LoadWord(&bytes[offset], 8)
                                      : memory_.ReadWord(address, 8).value_or(0);
  });
  if (!object) return 0;
  if (block.size() > kLargestPymallocBlock + 8)
    large_object_bytes_ += static_cast<int64_t>(block.size());
  return types.NumberOf(object->type->name);
}

void PythonHeap::AddVariables(HeapGraph& graph, RootTable& roots) {
  const auto variables = objects_.Variables();
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    const BlockNumber block = graph.blocks.Find(variable->second, 0, graph.listed);
    if (block != kNoBlock)
      graph.seeds.push_front({block, 0, roots.RootOf(RootKind::kGlobal, variable->first)});
  }
}

void PythonHeap::HoldGarbage(HeapGraph& graph, RootTable& roots) {
  std::vector<BlockNumber> numbers;
  std::vector<AddressRange> blocks;
  for (BlockNumber block = 0; block < graph.listed; ++block) {
    if (graph.states[block].reach != BlockState::kUnreached) continue;
    const auto [address, size] = graph.blocks[block];
    numbers.push_back(block);
    blocks.push_back({address, address + size});
  }
  const std::vector<bool> is_garbage = objects_.FindGarbage(blocks);

  const size_t seeds = graph.seeds.size();
  const RootNumber root =
      roots.RootOf(RootKind::kRegister, "garbage that awaits Python's collector");
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (is_garbage[i]) graph.seeds.push_back({numbers[i], 0, root});
  }
  if (graph.seeds.size() != seeds) graph.Spread(roots);
}

void PythonHeap::ClearGarbage(std::vector<Block>& suspects) {
  std::vector<AddressRange> blocks;
  for (const Block& block : suspects) blocks.push_back({block.address, block.address + block.size});
  const std::vector<bool> is_garbage = objects_.FindGarbage(blocks);
  for (size_t i = 0; i < suspects.size(); ++i) {
    if (is_garbage[i]) suspects[i].verdict = Verdict::kReachable;
  }
}

}  // namespace mlbpf
