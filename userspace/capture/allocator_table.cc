#include "capture/allocator_table.h"

#include "absl/strings/str_cat.h"
#include "capture/processor.h"

namespace mlbpf {
namespace {

using Functions = std::vector<TracedFunction>;
using abi::kAllocate;
using abi::kRelease;
using abi::kResize;
using abi::kWrapAllocate;

constexpr uint8_t kAnyFamily = abi::kFamilyMalloc | abi::kFamilyNew | abi::kFamilyNewArray;

TracedFunction StringCopy(int char_size, int limit = 0) {
  return {.address = 1,
          .size = limit,
          .traits = abi::kCopiesString,
          .char_size = static_cast<uint8_t>(char_size)};
}

TracedFunction RealPath() { return {.address = 2, .traits = abi::kMakesString, .char_size = 1}; }

TracedFunction AlignedOut() { return {.size = 3, .out = 1, .flags = abi::kZeroIsSuccess}; }

TracedFunction ResizeOrFree() {
  return {.role = kResize, .address = 1, .size = 2, .flags = abi::kFreesOnFailure};
}

TracedFunction ResizeInOut() {
  return {.role = kResize,
          .size = 2,
          .count = 3,
          .out = 1,
          .flags = abi::kZeroIsSuccess,
          .traits = abi::kAddressInOut};
}

Functions StandIns() {
  return Each({"strdup", "__strdup"}, StringCopy(1)) +
         Each({"strndup", "__strndup"}, StringCopy(1, 2)) +
         Each({"wcsdup"}, StringCopy(sizeof(wchar_t))) + Each({"realpath"}, RealPath()) +
         Each({"reallocf"}, ResizeOrFree()) + Each({"reallocarr"}, ResizeInOut()) +
         Each({"__libc_malloc", "__libc_valloc", "__libc_pvalloc"}, {.size = 1}) +
         Each({"__libc_calloc"}, {.size = 1, .count = 2}) +
         Each({"__libc_memalign", "_aligned_malloc"}, {.size = 2}) +
         Each({"__posix_memalign"}, AlignedOut()) +
         Each({"__libc_realloc"}, {.role = kResize, .address = 1, .size = 2}) +
         Each({"__libc_free", "__libc_cfree", "vfree"}, {.role = kRelease, .address = 1});
}

Functions JemallocFunctions() {
  return {
      {.name = "mallocx", .role = kAllocate, .size = 1, .calls = 0.3},
      {.name = "rallocx", .role = kResize, .address = 1, .size = 2},
      {.name = "xallocx", .role = kResize, .address = 1, .size = 2, .flags = abi::kResultIsSize},
      {.name = "dallocx", .role = kRelease, .address = 1},
      {.name = "sdallocx", .role = kRelease, .address = 1},
  };
}

// Its tc_new and tc_delete forms are other names of the operators.
Functions TcmallocFunctions() {
  return Each({"tc_malloc", "tc_malloc_skip_new_handler", "tc_valloc", "tc_pvalloc"}, {.size = 1}) +
         Each({"tc_calloc"}, {.size = 1, .count = 2}) + Each({"tc_memalign"}, {.size = 2}) +
         Each({"tc_posix_memalign"}, AlignedOut()) +
         Each({"tc_realloc"}, {.role = kResize, .address = 1, .size = 2}) +
         Each({"tc_free", "tc_free_sized", "tc_cfree"},
              {.role = kRelease, .address = 1, .family = kAnyFamily});
}

Functions TbbFunctions() {
  return Each({"scalable_malloc", "scalable_aligned_malloc"}, {.size = 1}) +
         Each({"scalable_calloc"}, {.size = 1, .count = 2}) +
         Each({"scalable_posix_memalign"}, AlignedOut()) +
         Each({"scalable_realloc", "scalable_aligned_realloc", "__TBB_malloc_safer_realloc",
               "__TBB_malloc_safer_aligned_realloc"},
              {.role = kResize, .address = 1, .size = 2}) +
         Each({"scalable_free", "scalable_aligned_free", "__TBB_malloc_safer_free"},
              {.role = kRelease, .address = 1});
}

// Those of mimalloc's functions that also have forms which take a heap, without their "mi_".
Functions MimallocHeapFunctions() {
  return Each({"malloc", "malloc_small", "zalloc", "zalloc_small", "malloc_aligned",
               "malloc_aligned_at", "zalloc_aligned", "zalloc_aligned_at"},
              {.size = 1}) +
         Each({"wmalloc_small", "wzalloc_small"}, {.size = 1, .traits = abi::kSizeInWords}) +
         Each({"calloc", "mallocn", "calloc_aligned", "calloc_aligned_at"},
              {.size = 1, .count = 2}) +
         Each({"realloc", "rezalloc", "realloc_aligned", "realloc_aligned_at", "rezalloc_aligned",
               "rezalloc_aligned_at"},
              {.role = kResize, .address = 1, .size = 2}) +
         Each({"reallocn", "recalloc", "recalloc_aligned", "recalloc_aligned_at"},
              {.role = kResize, .address = 1, .size = 2, .count = 3}) +
         Each({"reallocf"}, ResizeOrFree()) + Each({"strdup"}, StringCopy(1)) +
         Each({"strndup"}, StringCopy(1, 2)) + Each({"realpath"}, RealPath()) +
         Each({"alloc_new", "alloc_new_nothrow", "try_new"},
              {.role = kWrapAllocate, .size = 1, .may_leave = true}) +
         Each({"alloc_new_n"}, {.role = kWrapAllocate, .size = 1, .count = 2, .may_leave = true});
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
  return {.role = kRelease, .address = 1, .traits = abi::kMayBeUnpaired, .owner_change = change};
}

Functions MimallocFunctions() {
  const TracedFunction variable = {
      .out = 1, .flags = abi::kZeroIsSuccess, .traits = abi::kMakesString, .char_size = 1};
  Functions functions =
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
      Each({"mi_urealloc", "mi_expand", "mi__expand"}, {.role = kResize, .address = 1, .size = 2}) +
      Each({"mi_reallocarray", "mi_aligned_recalloc", "mi_aligned_offset_recalloc"},
           {.role = kResize, .address = 1, .size = 2, .count = 3}) +
      Each({"mi_reallocarr"}, ResizeInOut()) +
      Each({"mi_new", "mi_new_nothrow", "mi_new_aligned", "mi_new_aligned_nothrow"},
           {.role = kWrapAllocate, .size = 1, .may_leave = true}) +
      Each({"mi_new_n"}, {.role = kWrapAllocate, .size = 1, .count = 2, .may_leave = true}) +
      Each({"mi_new_realloc"}, {.role = kResize, .address = 1, .size = 2, .may_leave = true}) +
      Each({"mi_new_reallocn"},
           {.role = kResize, .address = 1, .size = 2, .count = 3, .may_leave = true}) +
      Each({"mi_cfree"}, {.role = kRelease, .address = 1, .traits = abi::kMayBeUnpaired}) +
      Each({"mi_ufree", "mi_free_small", "mi_free_small_nonnull", "mi_free_small_local",
            "mi_free_small_local_nonnull", "mi_free_size", "mi_free_aligned",
            "mi_free_size_aligned", "mi_free"},
           {.role = kRelease, .address = 1});
  for (const std::string prefix : {"mi_theap_", "mi_heap_", "mi_"}) {
    for (TracedFunction& function : MimallocHeapFunctions()) {
      function.name = prefix + function.name;
      functions.push_back(prefix == "mi_" ? function : WithOwnerFirst(function));
    }
  }
  for (TracedFunction& function : functions) function.family = kAnyFamily;
  return functions;
}

std::vector<std::string> NamesOfSources(const Functions& functions) {
  std::vector<std::string> names;
  for (const TracedFunction& function : functions) {
    if (function.role == kAllocate || function.role == kWrapAllocate)
      names.push_back(function.name);
  }
  return names;
}

}  // namespace

// The busiest come last, because probes are taken off in reverse and that can be slow.
Functions StandardFunctions() {
  return {
      {.name = "pvalloc", .role = kAllocate, .size = 1},
      {.name = "valloc", .role = kAllocate, .size = 1},
      {.name = "memalign", .role = kAllocate, .size = 2},
      {.name = "aligned_alloc", .role = kAllocate, .size = 2},
      {.name = "posix_memalign",
       .role = kAllocate,
       .size = 3,
       .out = 1,
       .flags = abi::kZeroIsSuccess},
      {.name = "cfree", .role = kRelease, .address = 1},
      {.name = "free_aligned_sized", .role = kRelease, .address = 1},
      {.name = "free_sized", .role = kRelease, .address = 1},
      {.name = "reallocarray",
       .role = kResize,
       .address = 1,
       .size = 2,
       .count = 3,
       .forwards_to = "realloc"},
      {.name = "realloc", .role = kResize, .address = 1, .size = 2, .calls = 0.3},
      {.name = "calloc", .role = kAllocate, .size = 1, .count = 2, .calls = 0.3},
      {.name = "free", .role = kRelease, .address = 1},
      {.name = "malloc", .role = kAllocate, .size = 1, .calls = 1},
  };
}

const std::vector<Allocator>& Allocators() {
  static const std::vector<Allocator> kAllocators = {
      {.name = "jemalloc",
       .signature = {{"mallocx", "malloc_message"}, {"dallocx", "sdallocx", "free", "malloc"}},
       .functions = JemallocFunctions(),
       .stand_ins = StandIns(),
       .mappers = {"pages_map", "pages_commit", "pages_commit_impl", "pages_decommit",
                   "pages_purge_forced", "extent_alloc_dss"},
       .library = "jemalloc",
       .prefixable = true},
      {.name = "tcmalloc",
       .signature = {{"tc_malloc"}, {"tc_free"}},
       .functions = TcmallocFunctions(),
       .stand_ins = StandIns(),
       .library = "tcmalloc"},
      {.name = "mimalloc",
       .signature = {NamesOfSources(MimallocFunctions()), {"mi_free", "_mi_malloc_generic"}},
       .functions = MimallocFunctions(),
       .stand_ins = StandIns(),
       .library = "mimalloc",
       .may_be_inlined = true},
      {.name = "tbb",
       .signature = {{"scalable_malloc", "__TBB_malloc_proxy"}},
       .functions = TbbFunctions(),
       .stand_ins = StandIns(),
       .library = "tbbmalloc"},
      {.name = "scudo",
       .signature = {{"__scudo_print_stats"}, {"malloc"}},
       .stand_ins = StandIns(),
       .library = "scudo"},
      {.name = "glibc",
       .signature = {{"malloc"}, {"free"}, {"__libc_malloc"}, {"malloc_info", "__malloc_info"}},
       // They are in use up to glibc 2.33.
       .hooks = {"__malloc_hook", "__realloc_hook", "__memalign_hook"},
       .frees_again = true,
       .glibc_chunks = true},
      {.name = "musl",
       .signature = {{"malloc"}, {"_dl_debug_addr", "__libc_malloc_impl"}},
       .follow_jump = true},
      {.name = kCustomAllocator, .signature = {{"malloc"}, {"free"}}, .stand_ins = StandIns()},
  };
  return kAllocators;
}

// An operator is probed only after those that lead to it, and deletes before news. So a call that
// began before a late attach is never seen with half of its family.
std::vector<TracedFunction> CxxOperators(int word_size, bool only_wrap) {
  const char* size = word_size == 8 ? "m" : "j";
  constexpr char kAligned[] = "St11align_val_t";
  constexpr char kNothrow[] = "RKSt9nothrow_t";
  struct Form {
    const char* make;
    const char* release;
    uint8_t family;
  };
  constexpr Form kForms[] = {{"_Zna", "_ZdaPv", abi::kFamilyNewArray},
                             {"_Znw", "_ZdlPv", abi::kFamilyNew}};
  Functions deletes;
  Functions news;
  for (const Form& form : kForms) {
    for (const std::string aligned : {kAligned, ""}) {
      TracedFunction release = {.role = only_wrap ? abi::kWrapRelease : kRelease,
                                .address = 1,
                                .traits = abi::kKnowsAlignment,
                                .family = form.family};
      for (const std::string& rest : {size + aligned, aligned + kNothrow, aligned}) {
        const bool is_sized = rest == size + aligned;
        release.name = form.release + rest;
        release.size = is_sized ? 2 : 0;
        release.extra = aligned.empty() ? 0 : 2 + is_sized;
        // Only its own probe sees the size. MIPS has no lanes to spare for that.
        release.forwards_to = is_sized && !kOnMips ? "" : form.release + aligned;
        deletes.push_back(release);
      }
      for (const char* nothrow : {kNothrow, ""}) {
        news.push_back({.name = absl::StrCat(form.make, size, aligned, nothrow),
                        .role = abi::kWrapAllocate,
                        .size = 1,
                        .extra = aligned.empty() ? 0 : 2,
                        .flags = static_cast<uint8_t>(aligned.empty() ? 0 : abi::kRoundsSize),
                        .traits = abi::kKnowsAlignment,
                        .family = form.family,
                        .may_leave = !only_wrap,
                        .calls = aligned.empty() && *nothrow == 0 ? 1 : 0.02});
      }
    }
  }
  return deletes + news;
}

}  // namespace mlbpf
