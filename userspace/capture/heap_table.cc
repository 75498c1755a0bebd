#include "capture/heap_table.h"

#include "absl/strings/str_cat.h"
#include "model/site.h"

namespace mlbpf {
namespace {

using Functions = std::vector<TracedFunction>;
using abi::kAllocate;
using abi::kRelease;
using abi::kReport;
using abi::kResize;

Functions operator+(Functions first, const Functions& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Functions Each(std::initializer_list<const char*> names, TracedFunction shape) {
  Functions functions;
  for (const char* name : names) {
    shape.name = name;
    functions.push_back(shape);
  }
  return functions;
}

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

Functions JemallocFunctions() {
  return {
      {.name = "mallocx", .role = kAllocate, .size = 1, .calls = 0.3},
      {.name = "rallocx", .role = kResize, .address = 1, .size = 2},
      {.name = "xallocx", .role = kResize, .address = 1, .size = 2, .flags = abi::kResultIsSize},
      {.name = "dallocx", .role = kRelease, .address = 1},
      {.name = "sdallocx", .role = kRelease, .address = 1},
  };
}

Functions TcmallocFunctions() {
  constexpr uint8_t kAnyFamily = abi::kFamilyMalloc | abi::kFamilyNew | abi::kFamilyNewArray;
  return Each({"tc_malloc", "tc_malloc_skip_new_handler"}, {.role = kAllocate, .size = 1}) +
         Each({"tc_free", "tc_free_sized"}, {.role = kRelease, .address = 1, .family = kAnyFamily});
}

Functions MimallocFunctions() {
  constexpr uint8_t kAnyFamily = abi::kFamilyMalloc | abi::kFamilyNew | abi::kFamilyNewArray;
  return Each({"mi_malloc", "mi_malloc_small", "mi_zalloc", "mi_zalloc_small", "mi_malloc_aligned",
               "mi_malloc_aligned_at", "mi_zalloc_aligned", "mi_zalloc_aligned_at", "mi_valloc",
               "mi_pvalloc"},
              {.role = kAllocate, .size = 1, .family = kAnyFamily}) +
         Each({"mi_calloc", "mi_mallocn", "mi_calloc_aligned", "mi_calloc_aligned_at"},
              {.role = kAllocate, .size = 1, .count = 2}) +
         Each({"mi_memalign", "mi_aligned_alloc", "mi_heap_malloc", "mi_heap_malloc_small",
               "mi_heap_zalloc", "mi_heap_malloc_aligned", "mi_heap_malloc_aligned_at",
               "mi_heap_zalloc_aligned", "mi_heap_zalloc_aligned_at"},
              {.role = kAllocate, .size = 2, .family = kAnyFamily}) +
         Each({"mi_heap_calloc", "mi_heap_mallocn", "mi_heap_calloc_aligned",
               "mi_heap_calloc_aligned_at"},
              {.role = kAllocate, .size = 2, .count = 3}) +
         Each({"mi_posix_memalign"},
              {.role = kAllocate, .size = 3, .out = 1, .flags = abi::kZeroIsSuccess}) +
         Each({"mi_realloc", "mi_rezalloc", "mi_realloc_aligned", "mi_realloc_aligned_at",
               "mi_rezalloc_aligned", "mi_rezalloc_aligned_at"},
              {.role = kResize, .address = 1, .size = 2, .family = kAnyFamily}) +
         Each({"mi_reallocf", "reallocf"},
              {.role = kResize, .address = 1, .size = 2, .flags = abi::kFreesOnFailure}) +
         Each({"mi_reallocn", "mi_reallocarray", "mi_recalloc", "mi_recalloc_aligned",
               "mi_recalloc_aligned_at"},
              {.role = kResize, .address = 1, .size = 2, .count = 3}) +
         Each({"mi_heap_realloc", "mi_heap_rezalloc", "mi_heap_realloc_aligned",
               "mi_heap_realloc_aligned_at"},
              {.role = kResize, .address = 2, .size = 3}) +
         Each({"mi_heap_reallocn", "mi_heap_recalloc"},
              {.role = kResize, .address = 2, .size = 3, .count = 4}) +
         Each({"mi_free", "mi_free_size", "mi_free_aligned", "mi_free_size_aligned"},
              {.role = kRelease, .address = 1, .family = kAnyFamily});
}

TracedFunction Reported(SystemCall call, bool may_leave, int out = 0) {
  return {.role = kReport,
          .address = 1,
          .size = 2,
          .count = call == SystemCall::kRemap || call == SystemCall::kCloseRange ? 3 : 0,
          .out = out,
          .extra = call == SystemCall::kRemap ? 4 : 0,
          .may_leave = may_leave,
          .call = call};
}

}  // namespace

const std::vector<Allocator>& Allocators() {
  // They are in use up to glibc 2.33.
  static const std::vector<std::string> kGlibcHooks = {"__malloc_hook", "__realloc_hook",
                                                       "__memalign_hook"};
  static const std::vector<Allocator> kAllocators = {
      {.name = "jemalloc",
       .signature = {"mallocx", "dallocx"},
       .functions = JemallocFunctions() + StandardFunctions(),
       .mappers = {"pages_map", "pages_commit", "pages_commit_impl", "pages_decommit",
                   "pages_purge_forced", "extent_alloc_dss"},
       .is_library = true,
       .prefixable = true},
      {.name = "tcmalloc",
       .signature = {"tc_malloc", "tc_free"},
       .functions = TcmallocFunctions() + StandardFunctions(),
       .is_library = true},
      {.name = "mimalloc",
       .signature = {"mi_malloc", "mi_free"},
       .functions = MimallocFunctions() + StandardFunctions(),
       .is_library = true},
      {.name = "glibc",
       .signature = {"malloc", "free", "__libc_malloc", "malloc_info"},
       .functions = StandardFunctions(),
       .hooks = kGlibcHooks,
       .frees_again = true,
       .glibc_chunks = true},
      {.name = "glibc",
       .signature = {"malloc", "free", "__libc_malloc", "__malloc_info"},
       .functions = StandardFunctions(),
       .hooks = kGlibcHooks,
       .frees_again = true,
       .glibc_chunks = true},
      {.name = "musl",
       .signature = {"malloc", "_dl_debug_addr"},
       .functions = StandardFunctions(),
       .follow_jump = true},
      {.name = "musl",
       .signature = {"malloc", "__libc_malloc_impl"},
       .functions = StandardFunctions(),
       .follow_jump = true},
      {.name = "custom", .signature = {"malloc", "free"}, .functions = StandardFunctions()},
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
                                .family = form.family,
                                .forwards_to = form.release + aligned};
      for (const std::string& rest : {size + aligned, aligned + kNothrow, aligned}) {
        release.name = form.release + rest;
        deletes.push_back(release);
      }
      for (const char* nothrow : {kNothrow, ""}) {
        news.push_back({.name = absl::StrCat(form.make, size, aligned, nothrow),
                        .role = abi::kWrapAllocate,
                        .size = 1,
                        .extra = aligned.empty() ? 0 : 2,
                        .flags = static_cast<uint8_t>(aligned.empty() ? 0 : abi::kRoundsSize),
                        .family = form.family,
                        .may_leave = !only_wrap,
                        .calls = aligned.empty() && *nothrow == 0 ? 1 : 0.02});
      }
    }
  }
  return deletes + news;
}

Heap MmapHeap() {
  return {.name = kMmapHeap,
          .functions = Each({"mmap", "mmap64"}, Reported(SystemCall::kMap, false)) +
                       Each({"munmap"}, Reported(SystemCall::kUnmap, false)) +
                       Each({"mremap"}, Reported(SystemCall::kRemap, false)) +
                       Each({"sbrk"}, Reported(SystemCall::kMoveBreak, false)),
          .built_in = true};
}

// Cancelling a thread unwinds through these as an exception does.
Heap FdHeap() {
  return {.name = kFdHeap,
          .functions = Each({"open",
                             "open64",
                             "openat",
                             "openat64",
                             "creat",
                             "creat64",
                             "__open_nocancel",
                             "__open64_nocancel",
                             "open_by_handle_at",
                             "socket",
                             "accept",
                             "accept4",
                             "dup",
                             "eventfd",
                             "epoll_create",
                             "epoll_create1",
                             "timerfd_create",
                             "inotify_init",
                             "inotify_init1",
                             "fanotify_init",
                             "memfd_create",
                             "pidfd_open",
                             "pidfd_getfd"},
                            Reported(SystemCall::kOpen, true)) +
                       Each({"pipe", "pipe2"}, Reported(SystemCall::kOpenPair, true, 1)) +
                       Each({"socketpair"}, Reported(SystemCall::kOpenPair, true, 4)) +
                       Each({"dup2", "dup3"}, Reported(SystemCall::kDuplicateOnto, true)) +
                       Each({"fcntl", "fcntl64"}, Reported(SystemCall::kControl, true)) +
                       Each({"signalfd"}, Reported(SystemCall::kSignalFd, true)) +
                       Each({"close", "__close_nocancel"}, Reported(SystemCall::kClose, true)) +
                       Each({"close_range"}, Reported(SystemCall::kCloseRange, true)),
          .built_in = true};
}

}  // namespace mlbpf
