#include "allocators/standard_functions.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "arch/processor.h"

namespace mlbpf {

TracedFunction StringCopy(int char_size, int limit) {
  return {.address = 1,
          .size = limit,
          .traits = abi::kCopiesString,
          .char_size = static_cast<uint8_t>(char_size)};
}

TracedFunction RealPath() { return {.address = 2, .traits = abi::kMakesString, .char_size = 1}; }

TracedFunction AlignedOut() { return {.size = 3, .out = 1, .flags = abi::kZeroIsSuccess}; }

TracedFunction ResizeOrFree() {
  return {.role = abi::kResize, .address = 1, .size = 2, .flags = abi::kFreesOnFailure};
}

TracedFunction ResizeInOut() {
  return {.role = abi::kResize,
          .size = 2,
          .count = 3,
          .out = 1,
          .flags = abi::kZeroIsSuccess,
          .traits = abi::kAddressInOut};
}

std::vector<TracedFunction> LibcOverrides() {
  return Each({"strdup", "__strdup"}, StringCopy(1)) +
         Each({"strndup", "__strndup"}, StringCopy(1, 2)) +
         Each({"wcsdup"}, StringCopy(sizeof(wchar_t))) + Each({"realpath"}, RealPath()) +
         Each({"reallocf"}, ResizeOrFree()) + Each({"reallocarr"}, ResizeInOut()) +
         Each({"__libc_malloc", "__libc_valloc", "__libc_pvalloc"}, {.size = 1}) +
         Each({"__libc_calloc"}, {.size = 1, .count = 2}) +
         Each({"__libc_memalign", "_aligned_malloc"}, {.size = 2}) +
         Each({"__posix_memalign"}, AlignedOut()) +
         Each({"__libc_realloc"}, {.role = abi::kResize, .address = 1, .size = 2}) +
         Each({"__libc_free", "__libc_cfree", "vfree"}, {.role = abi::kRelease, .address = 1});
}

// The busiest come last, because probes are taken off in reverse and that can be slow.
std::vector<TracedFunction> StandardFunctions() {
  return {
      {.name = "pvalloc", .role = abi::kAllocate, .size = 1},
      {.name = "valloc", .role = abi::kAllocate, .size = 1},
      {.name = "memalign", .role = abi::kAllocate, .size = 2},
      {.name = "aligned_alloc", .role = abi::kAllocate, .size = 2},
      {.name = "posix_memalign",
       .role = abi::kAllocate,
       .size = 3,
       .out = 1,
       .flags = abi::kZeroIsSuccess},
      {.name = "cfree", .role = abi::kRelease, .address = 1},
      {.name = "free_aligned_sized", .role = abi::kRelease, .address = 1},
      {.name = "free_sized", .role = abi::kRelease, .address = 1},
      {.name = "reallocarray",
       .role = abi::kResize,
       .address = 1,
       .size = 2,
       .count = 3,
       .forwards_to = "realloc"},
      {.name = "realloc", .role = abi::kResize, .address = 1, .size = 2, .calls = 0.3},
      {.name = "calloc", .role = abi::kAllocate, .size = 1, .count = 2, .calls = 0.3},
      {.name = "free", .role = abi::kRelease, .address = 1},
      {.name = "malloc", .role = abi::kAllocate, .size = 1, .calls = 1},
  };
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
  std::vector<TracedFunction> deletes;
  std::vector<TracedFunction> news;
  for (const Form& form : kForms) {
    for (const std::string aligned : {kAligned, ""}) {
      TracedFunction release = {.role = only_wrap ? abi::kWrapRelease : abi::kRelease,
                                .address = 1,
                                .traits = abi::kKnowsAlignment,
                                .family = form.family};
      for (const std::string& rest : {size + aligned, aligned + kNothrow, aligned}) {
        const bool is_sized = rest == size + aligned;
        release.name = form.release + rest;
        release.size = is_sized ? 2 : 0;
        release.extra = aligned.empty() ? 0 : 2 + is_sized;
        // Only its own probe sees the size. MIPS has no probe slots to spare for that.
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
