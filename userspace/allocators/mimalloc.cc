// mimalloc 2 and 3.
#include <cstdint>
#include <string>
#include <vector>

#include "allocators/allocator.h"
#include "allocators/standard_functions.h"
#include "allocators/traced_function.h"
#include "bpf/abi.h"

namespace mlbpf {
namespace {

// Those of mimalloc's functions that also have forms which take a heap, without their "mi_".
std::vector<TracedFunction> MimallocHeapFunctions() {
  return Each({"malloc", "malloc_small", "zalloc", "zalloc_small", "malloc_aligned",
               "malloc_aligned_at", "zalloc_aligned", "zalloc_aligned_at"},
              {.size = 1}) +
         Each({"wmalloc_small", "wzalloc_small"}, {.size = 1, .traits = abi::kSizeInWords}) +
         Each({"calloc", "mallocn", "calloc_aligned", "calloc_aligned_at"},
              {.size = 1, .count = 2}) +
         Each({"realloc", "rezalloc", "realloc_aligned", "realloc_aligned_at", "rezalloc_aligned",
               "rezalloc_aligned_at"},
              {.role = abi::kResize, .address = 1, .size = 2}) +
         Each({"reallocn", "recalloc", "recalloc_aligned", "recalloc_aligned_at"},
              {.role = abi::kResize, .address = 1, .size = 2, .count = 3}) +
         Each({"reallocf"}, ResizeOrFree()) + Each({"strdup"}, StringCopy(1)) +
         Each({"strndup"}, StringCopy(1, 2)) + Each({"realpath"}, RealPath()) +
         Each({"alloc_new", "alloc_new_nothrow", "try_new"},
              {.role = abi::kWrapAllocate, .size = 1, .may_leave = true}) +
         Each({"alloc_new_n"},
              {.role = abi::kWrapAllocate, .size = 1, .count = 2, .may_leave = true});
}

TracedFunction WithOwnerFirst(TracedFunction function) {
  for (int* argument : {&function.address, &function.size, &function.count}) {
    *argument += *argument != 0;
  }
  function.extra = 1;
  function.traits |= abi::kExtraIsOwner;
  return function;
}

// The heap is itself a block, which may have been made by inlined code.
TracedFunction EndOfOwner(abi::OwnerChange change) {
  return {
      .role = abi::kRelease, .address = 1, .traits = abi::kMayBeUnpaired, .owner_change = change};
}

std::vector<TracedFunction> MimallocFunctions() {
  const TracedFunction variable = {
      .out = 1, .flags = abi::kZeroIsSuccess, .traits = abi::kMakesString, .char_size = 1};
  std::vector<TracedFunction> functions =
      Each({"mi_heap_destroy"}, EndOfOwner(abi::kDestroyOwner)) +
      Each({"mi_heap_delete"}, EndOfOwner(abi::kDissolveOwner)) +
      Each({"mi_heap_theap"}, {.extra = 1, .owner_change = abi::kNameOwner}) +
      Each({"mi_heap_set_default", "mi_theap_set_default"},
           {.role = abi::kChooseOwner, .address = 1}) +
      Each({"mi_valloc", "mi_pvalloc", "mi_umalloc", "mi_umalloc_small", "mi_umalloc_aligned",
            "mi_uzalloc_small", "mi_uzalloc_aligned"},
           {.size = 1}) +
      Each({"mi_ucalloc"}, {.size = 1, .count = 2}) +
      Each({"mi_memalign", "mi_aligned_alloc"}, {.size = 2}) +
      Each({"mi_posix_memalign"}, AlignedOut()) + Each({"mi_mbsdup"}, StringCopy(1)) +
      Each({"mi_wcsdup"}, StringCopy(sizeof(uint16_t))) + Each({"mi_dupenv_s"}, variable) +
      Each({"mi_urealloc", "mi_expand", "mi__expand"},
           {.role = abi::kResize, .address = 1, .size = 2}) +
      Each({"mi_reallocarray", "mi_aligned_recalloc", "mi_aligned_offset_recalloc"},
           {.role = abi::kResize, .address = 1, .size = 2, .count = 3}) +
      Each({"mi_reallocarr"}, ResizeInOut()) +
      Each({"mi_new", "mi_new_nothrow", "mi_new_aligned", "mi_new_aligned_nothrow"},
           {.role = abi::kWrapAllocate, .size = 1, .may_leave = true}) +
      Each({"mi_new_n"}, {.role = abi::kWrapAllocate, .size = 1, .count = 2, .may_leave = true}) +
      Each({"mi_new_realloc"}, {.role = abi::kResize, .address = 1, .size = 2, .may_leave = true}) +
      Each({"mi_new_reallocn"},
           {.role = abi::kResize, .address = 1, .size = 2, .count = 3, .may_leave = true}) +
      Each({"mi_cfree"}, {.role = abi::kRelease, .address = 1, .traits = abi::kMayBeUnpaired}) +
      Each({"mi_ufree", "mi_free_small", "mi_free_small_nonnull", "mi_free_small_local",
            "mi_free_small_local_nonnull", "mi_free_size", "mi_free_aligned",
            "mi_free_size_aligned", "mi_free"},
           {.role = abi::kRelease, .address = 1});
  for (const std::string prefix : {"mi_theap_", "mi_heap_", "mi_"}) {
    for (TracedFunction& function : MimallocHeapFunctions()) {
      function.name = prefix + function.name;
      functions.push_back(prefix == "mi_" ? function : WithOwnerFirst(function));
    }
  }
  for (TracedFunction& function : functions) function.family = kAnyFamily;
  return functions;
}

std::vector<std::string> NamesOfSources(const std::vector<TracedFunction>& functions) {
  std::vector<std::string> names;
  for (const TracedFunction& function : functions) {
    if (function.role == abi::kAllocate || function.role == abi::kWrapAllocate)
      names.push_back(function.name);
  }
  return names;
}

}  // namespace

Allocator Mimalloc() {
  return {.name = "mimalloc",
          .signature = {NamesOfSources(MimallocFunctions()), {"mi_free", "_mi_malloc_generic"}},
          .functions = MimallocFunctions(),
          .libc_overrides = LibcOverrides(),
          .library = "mimalloc",
          .may_be_inlined = true,
          .size_functions = {"mi_usable_size", "mi_good_size", "mi_malloc_size",
                             "mi_malloc_usable_size", "mi_umalloc", "mi_ucalloc", "mi_urealloc"}};
}

}  // namespace mlbpf
