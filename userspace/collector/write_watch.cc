#include "collector/write_watch.h"

#include "base/clock.h"
#include "proc/identity.h"
#include "watchpoint/address_spec.h"

namespace mlbpf {
namespace {

// How long after a write its trap may be handled, on a virtual processor that has been put aside.
constexpr uint64_t kTrapDelayNs = 100'000'000;
constexpr size_t kMaxWriters = 1000;

}  // namespace

absl::StatusOr<std::unique_ptr<WriteWatch>> WriteWatch::Start(Collector& collector,
                                                              const WriteWatchRequest& request) {
  ProbeMaps& maps = collector.context().engine.maps();
  std::unique_ptr<WriteWatch> watch(new WriteWatch(collector));
  ASSIGN_OR_RETURN(watch->process_events_,
                   ProcessEvents::Start(maps, ProcessEvents::Scope::kFamilies));
  ASSIGN_OR_RETURN(watch->process_, collector.processes().Add(request.pid));
  ProbedProcess& process = *watch->process_;
  RETURN_IF_ERROR(
      watch->process_events_
          ->Follow(request.pid, process.slot(), process.anchor(), /*anchor_is_vital=*/false)
          .status());
  collector.processes().BeginProgram(request.pid, /*from_first_instruction=*/false);
  process.Discover(/*held=*/false);
  ASSIGN_OR_RETURN(const WordPlace place,
                   LocateWord(request.address, request.size, process.code(), process.word_size()));
  ASSIGN_OR_RETURN(watch->word_,
                   WatchedWord::Start(maps, process, place.address, place.size, request.condition));
  collector.events().OnWrite([self = watch.get()](const RawWrite& write) { self->Note(write); });
  Process identity = {.key = {request.pid}};
  ReadIdentity(ProcessDir(process.anchor()), identity);
  watch->result_ = {request.pid, identity.command,          request.address,  place.address,
                    place.size,  watch->word_->is_signed(), request.condition};
  return watch;
}

// A value that was read from memory is not its writer's if another thread is known to have stored
// one that met the condition at about that time.
void WriteWatch::Note(const RawWrite& raw) {
  const std::optional<WatchedWord::Stored> stored = word_->Judge(raw);
  if (!stored) return;
  const Seen seen = {collector_.context().stacks.Get(raw.stack),
                     {raw.old_value, stored->value, raw.thread},
                     raw.time_ns,
                     stored->exact};
  const auto explains = [](const Seen& exact, const Seen& read) {
    return exact.exact && exact.write.thread != read.write.thread &&
           std::max(exact.time_ns, read.time_ns) - std::min(exact.time_ns, read.time_ns) <
               kTrapDelayNs;
  };
  if (result_.condition.empty()) {
    Count(seen);
  } else if (seen.exact) {
    std::erase_if(doubtful_, [&](const Seen& read) { return explains(seen, read); });
    Count(last_exact_ = seen);
  } else if (!explains(last_exact_, seen)) {
    doubtful_.push_back(seen);
  }
}

void WriteWatch::CountDue(uint64_t now_ns) {
  for (; !doubtful_.empty() && doubtful_.front().time_ns + kTrapDelayNs < now_ns;
       doubtful_.pop_front()) {
    Count(doubtful_.front());
  }
}

void WriteWatch::Count(const Seen& seen) {
  if (positions_.size() == kMaxWriters && !positions_.contains(seen.stack)) {
    ++result_.dropped_events;
    return;
  }
  const auto [position, is_new] = positions_.try_emplace(seen.stack, result_.writers.size());
  if (is_new) result_.writers.push_back({seen.stack, seen.write});
  WritingStack& writer = result_.writers[position->second];
  writer.last = seen.write;
  ++writer.count;
  writer.uncertain = !seen.exact && word_->contended();
  if (!is_new) return;
  collector_.context().stacks.Name();
  if (on_writer_) on_writer_(writer);
}

bool WriteWatch::Advance() {
  for (const ProcessChange& change : collector_.events().TakeChanges()) {
    using Kind = ProcessChange::Kind;
    ended_by_exec_ |= change.pid == result_.pid &&
                      (change.kind == Kind::kExec || change.kind == Kind::kExecFromThread);
  }
  CountDue(MonotonicNanos());
  return false;
}

absl::Duration WriteWatch::PollTimeout() const {
  return doubtful_.empty() ? absl::InfiniteDuration() : absl::Nanoseconds(kTrapDelayNs);
}

bool WriteWatch::Done() const { return ended_by_exec_ || process_->HasExited(); }

void WriteWatch::Stopping() {
  word_->Stop();
  collector_.events().Dispatch();
  CountDue(UINT64_MAX);
  result_.writes = word_->writes();
  result_.dropped_events += process_->dropped_events();
}

}  // namespace mlbpf
