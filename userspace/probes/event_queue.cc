#include "probes/event_queue.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/units.h"
#include "bpf/abi.h"
#include "probes/overflow_check.h"
#include "probes/record_store.h"

namespace mlbpf {
namespace {

// More than the ring holds, so that one call empties it yet ends under a flood.
constexpr size_t kRecordsPerCall = 300'000;
constexpr int kMaxWaitsForWriter = 2000;

size_t WordsPerPage() { return getpagesize() / sizeof(unsigned long); }

template <typename T>
const T& As(const void* record) {
  return *static_cast<const T*>(record);
}

RawFrame FromWire(uint64_t frame) {
  if (frame & ABI_ANONYMOUS_FRAME) return {kNoModule, frame & ~ABI_ANONYMOUS_FRAME};
  return {static_cast<ModuleId>(frame >> 32), static_cast<uint32_t>(frame)};
}

void DescribeMismatch(const abi::BadReleaseEvent& event, BadRelease& release) {
  const abi::Block& block = event.known.block;
  release.kind = MemoryErrorKind::kMismatchedFree;
  release.made_by = block.family & abi::kFamilyMalloc ? "malloc"
                    : block.family & abi::kFamilyNew  ? "new"
                                                      : "new[]";
  release.released_by = event.family & abi::kFamilyMalloc ? "free"
                        : event.family & abi::kFamilyNew  ? "delete"
                                                          : "delete[]";
  if (event.what == abi::kReleasedWithWrongSize) {
    release.made_by += " of " + FormatCount(static_cast<int64_t>(block.size), "byte");
    release.released_by += " of " + FormatCount(static_cast<int64_t>(event.size), "byte");
  } else if (event.what == abi::kReleasedWithWrongAlignment) {
    const auto aligned = [](uint64_t alignment) {
      return alignment == 0 ? " without an alignment" : absl::StrCat(" aligned to ", alignment);
    };
    release.made_by += aligned(AlignmentOf(block));
    release.released_by += aligned(event.alignment);
  }
}

BadRelease FromWire(const abi::BadReleaseEvent& event) {
  BadRelease release = {MemoryErrorKind::kInvalidFree, HeapId{event.known.key.heap}, event.address,
                        StackId{event.stack}};
  if (event.what != abi::kReleasedUnknown) release.known = mlbpf::FromWire(event.known);
  if (event.what == abi::kReleasedTwice) release.kind = MemoryErrorKind::kDoubleFree;
  if (event.what >= abi::kReleasedMismatched) DescribeMismatch(event, release);
  return release;
}

FinishedCall FromWire(const abi::CallEvent& event) {
  return {static_cast<SystemCall>(event.tag),
          event.inside_allocator != 0,
          static_cast<pid_t>(event.pid),
          event.thread,
          StackId{event.stack},
          event.entered_ns,
          event.returned_ns,
          {event.arguments[0], event.arguments[1], event.arguments[2], event.arguments[3]},
          event.result,
          event.out};
}

RawWrite FromWire(const abi::WriteEvent& event) {
  RawWrite write = {static_cast<uint32_t>(event.thread),
                    StackId{event.stack},
                    event.time_ns,
                    event.old_value,
                    event.value_read,
                    event.unloads};
  write.registers.assign(event.registers, event.registers + abi::kWatchRegisters);
  return write;
}

PythonStack FromWire(const abi::PythonStackEvent& event) {
  return {StackId{event.stack},
          StackId{event.native_stack},
          {event.frames, event.frames + event.count},
          event.truncated != 0};
}

PythonCodePart FromWire(const abi::PythonCodeEvent& event) {
  return {event.code, event.object, event.first_line,
          event.part, event.offset, std::string(event.bytes, event.bytes + event.size)};
}

ProcessChange FromWire(const abi::LifecycleEvent& event) {
  using Kind = ProcessChange::Kind;
  const std::map<uint32_t, Kind> kinds = {
      {abi::kEventFork, Kind::kFork},
      {abi::kEventVfork, Kind::kVfork},
      {abi::kEventExec, event.other ? Kind::kExecFromThread : Kind::kExec},
      {abi::kEventAnchorExit, Kind::kAnchorExit},
      {abi::kEventExit, Kind::kExit}};
  ProcessChange change = {kinds.at(event.header.kind),
                          static_cast<pid_t>(event.pid),
                          static_cast<pid_t>(event.other),
                          event.serial,
                          event.out_of_memory != 0,
                          event.name,
                          event.time_ns};
  if (event.slot != abi::kNoSlot) change.slot = {event.slot, event.epoch, event.time_ns};
  const absl::string_view names(As<abi::ProgramEvent>(&event).path, event.path_size);
  for (absl::string_view name : absl::StrSplit(names, '\0', absl::SkipEmpty())) {
    change.exe = absl::StrCat("/", name, change.exe);
  }
  return change;
}

}  // namespace

absl::StatusOr<std::unique_ptr<EventQueue>> EventQueue::Create(int ring_map, LinkTable& links,
                                                               size_t limit) {
  std::unique_ptr<EventQueue> queue(new EventQueue(links, limit));
  const auto on_record = [](void* context, void* record, size_t size) {
    auto* self = static_cast<EventQueue*>(context);
    self->Decode(record, size);
    self->queued_bytes_ += size + sizeof(Event);
    return --self->records_left_ == 0 || self->queued_bytes_ > self->limit_ ? -EAGAIN : 0;
  };
  queue->ring_ = ring_buffer__new(ring_map, on_record, queue.get(), nullptr);
  queue->waiting_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  queue->stop_.Reset(eventfd(0, EFD_CLOEXEC));
  if (!queue->ring_ || !queue->stop_.valid()) return ErrnoError("cannot read the ring buffer");
  RETURN_IF_ERROR(queue->positions_.Map(ring_map, 2 * WordsPerPage(), PROT_READ));
  queue->reader_ = std::thread(&EventQueue::ReadLoop, queue.get());
  return queue;
}

EventQueue::~EventQueue() {
  eventfd_write(stop_.get(), 1);
  if (reader_.joinable()) reader_.join();
  ring_buffer__free(ring_);
}

void EventQueue::ReadLoop() {
  pollfd sources[] = {{stop_.get(), POLLIN}, {ring_buffer__epoll_fd(ring_), POLLIN}};
  while (poll(sources, 2, -1) < 0 || !sources[0].revents) {
    std::unique_lock lock(mutex_);
    const size_t before = queued_bytes_;
    if (before <= limit_) Consume();
    const bool stalled = queued_bytes_ == before;
    lock.unlock();
    eventfd_write(waiting_.get(), 1);
    // The queue is full, or a producer was preempted in the middle of a record.
    if (stalled) poll(sources, 1, 1);
  }
}

void EventQueue::Consume() {
  records_left_ = kRecordsPerCall;
  ring_buffer__consume(ring_);
}

std::vector<Event> EventQueue::Take() {
  eventfd_t ignored = 0;
  eventfd_read(waiting_.get(), &ignored);
  const std::lock_guard lock(mutex_);
  // A writer that was preempted in the middle of its record holds up all records behind it.
  const unsigned long end = Shared(positions_[WordsPerPage()]);
  for (int waits = 0; waits < kMaxWaitsForWriter; ++waits) {
    queued_bytes_ = 0;
    Consume();
    if (static_cast<long>(Shared(positions_[0]) - end) >= 0) break;
    poll(nullptr, 0, /*timeout=*/1);
  }
  queued_bytes_ = 0;
  return std::exchange(events_, {});
}

void EventQueue::Decode(const void* record, size_t size) {
  const auto& header = As<abi::EventHeader>(record);
  const ProgramId program{header.process};
  switch (header.kind) {
    case abi::kEventStack:
    case abi::kEventFramePointers:
    case abi::kEventStackChunk:
    case abi::kEventStackCopy:
      return DecodeStack(record, size);
    case abi::kEventLibrary:
    case abi::kEventLibrariesEnd:
      return DecodeLibrary(record, size);
    case abi::kEventBadRelease:
      return events_.push_back({program, FromWire(As<abi::BadReleaseEvent>(record))});
    case abi::kEventEpochEnd: {
      const auto& event = As<abi::EpochEndEvent>(record);
      return links_.Cut(event.slot, event.epoch);
    }
    case abi::kEventOverflow:
      return events_.push_back({program, MeasureOverflow(As<abi::OverflowEvent>(record))});
    case abi::kEventWatchRequest: {
      const auto& event = As<abi::WatchRequestEvent>(record);
      return events_.push_back({program, WatchRequest{StackId{event.stack}, event.block,
                                                      event.end.address, event.end.task_group}});
    }
    case abi::kEventWrite:
      return events_.push_back({program, FromWire(As<abi::WriteEvent>(record))});
    case abi::kEventPythonStack:
      return events_.push_back({program, FromWire(As<abi::PythonStackEvent>(record))});
    case abi::kEventPythonCode:
      return events_.push_back({program, FromWire(As<abi::PythonCodeEvent>(record))});
    case abi::kEventCall:
      return events_.push_back({program, FromWire(As<abi::CallEvent>(record))});
    default:
      return events_.push_back({program, FromWire(As<abi::LifecycleEvent>(record))});
  }
}

void EventQueue::DecodeStack(const void* record, size_t size) {
  const auto& header = As<abi::EventHeader>(record);
  const ProgramId program{header.process};
  if (header.kind == abi::kEventStack) {
    const auto& event = As<abi::StackEvent>(record);
    WalkedStack walked = {StackId{event.stack}, {.truncated = event.truncated != 0}};
    for (uint32_t i = 0; i < event.count; ++i)
      walked.stack.frames.push_back(FromWire(event.frames[i]));
    events_.push_back({program, std::move(walked)});
  } else if (header.kind == abi::kEventFramePointers) {
    const auto& event = As<abi::FramePointersEvent>(record);
    events_.push_back({program, FramePointerStack{StackId{event.stack}, event.pc, event.trace}});
  } else if (header.kind == abi::kEventStackChunk) {
    const auto& event = As<abi::StackChunkEvent>(record);
    PartialCopy& copy = copies_[event.thread];
    if (event.address != copy.address + copy.bytes.size()) copy = {event.address};
    copy.bytes.append(event.bytes, static_cast<const uint8_t*>(record) + size);
  } else {
    const auto& event = As<abi::StackCopyEvent>(record);
    CopiedStack stack = {StackId{event.stack}, event.pc, event.sp, event.fp};
    // The chunks of an earlier copy that was given up may precede this one's.
    if (PartialCopy& copy = copies_[event.thread]; event.sp - copy.address < copy.bytes.size()) {
      stack.bytes = copy.bytes.substr(event.sp - copy.address);
    }
    copies_.erase(event.thread);
    events_.push_back({program, std::move(stack)});
  }
}

void EventQueue::DecodeLibrary(const void* record, size_t size) {
  const auto& event = As<abi::LibraryEvent>(record);
  const ProgramId program{event.header.process};
  LoadedLibraries& list = lists_[program];
  if (event.index == 0) list = {.unloads = event.unloads};
  if (event.header.kind == abi::kEventLibrary) {
    const size_t length = strnlen(event.path, size - offsetof(abi::LibraryEvent, path));
    list.libraries.push_back({std::string(event.path, length), event.bias, event.dynamic});
    return;
  }
  if (list.libraries.size() == event.index) events_.push_back({program, std::move(list)});
  lists_.erase(program);
}

}  // namespace mlbpf
