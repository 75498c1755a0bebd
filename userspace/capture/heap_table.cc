#include "capture/heap_table.h"

#include "model/site.h"

namespace mlbpf {
namespace {

TracedFunction Reported(SystemCall call, bool may_leave, int out = 0) {
  return {.role = abi::kReport,
          .address = 1,
          .size = 2,
          .count = call == SystemCall::kRemap || call == SystemCall::kCloseRange ? 3 : 0,
          .out = out,
          .extra = call == SystemCall::kRemap ? 4 : 0,
          .may_leave = may_leave,
          .call = call};
}

}  // namespace

std::vector<TracedFunction> Each(std::initializer_list<const char*> names, TracedFunction shape) {
  std::vector<TracedFunction> functions;
  for (const char* name : names) {
    shape.name = name;
    functions.push_back(shape);
  }
  return functions;
}

std::vector<TracedFunction> operator+(std::vector<TracedFunction> first,
                                      const std::vector<TracedFunction>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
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

Heap ThreadHeap() {
  return {.name = kThreadStackHeap,
          .functions = {{.name = "pthread_create",
                         .role = abi::kReport,
                         .out = 1,
                         .call = SystemCall::kCreateThread}},
          .built_in = true,
          .telltale = kThreadStateField};
}

}  // namespace mlbpf
