#include "heaps/background_symbolizer.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace mlbpf {
namespace {

constexpr absl::Duration kSlowNaming = absl::Seconds(5);

}  // namespace

bool BackgroundSymbolizer::IsBusyWith(const FileIdentity& file) const {
  return std::ranges::any_of(
      jobs_, [&](const Job& job) { return job.identity == file && job.names.valid(); });
}

void BackgroundSymbolizer::Start(const ObjectFile& file,
                                 std::vector<std::shared_ptr<Frame>> frames) {
  for (const auto& frame : frames) unfinished_.insert(frame.get());
  to_release_.erase(file.identity());
  // A second job on a slow file would only parse it once more, so it waits for the first.
  const auto waiting = std::ranges::find_if(
      jobs_, [&](const Job& job) { return job.identity == file.identity() && !job.names.valid(); });
  if (waiting != jobs_.end()) {
    waiting->frames.insert(waiting->frames.end(), frames.begin(), frames.end());
    return;
  }
  Job& job = jobs_.emplace_back(
      Job{file.identity(), file.module(), file.ContentsCheck(), std::move(frames), Uptime()});
  if (!IsBusyWith(job.identity)) Submit(job);
}

void BackgroundSymbolizer::Submit(Job& job) {
  // A return address may already belong to the line or function after the call.
  std::vector<uint64_t> calls;
  for (const auto& frame : job.frames) calls.push_back(frame->offset - 1);
  job.names = workers_.Submit(
      [this, module = job.module, is_unchanged = job.is_unchanged, calls = std::move(calls)] {
        if (!is_unchanged()) return Names(std::vector<std::vector<Location>>(calls.size()));
        return symbolizer_.NameCode(module.Borrow(), calls);
      });
}

void BackgroundSymbolizer::Collect(absl::Duration timeout) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (!job->names.valid() && !IsBusyWith(job->identity)) Submit(*job);
    if (job->names.valid() && waiter_.Await(job->names, job->started + timeout) && Finish(*job)) {
      job = jobs_.erase(job);
      continue;
    }
    if (job->names.valid() && Uptime() - job->started > kSlowNaming &&
        !std::exchange(job->is_late, true)) {
      warn_("the debug information of " + job->module.path +
            " is slow to read, so its frames have no names for now");
    }
    ++job;
  }
  std::erase_if(to_release_, [&](const FileIdentity& file) {
    if (std::ranges::count(jobs_, file, &Job::identity) != 0) return false;
    failed_.erase(file);
    later_identities_[file].insert(file);
    workers_.Submit([this, identities = later_identities_.extract(file).mapped()] {
      for (const FileIdentity& identity : identities) symbolizer_.Forget(identity);
    });
    return true;
  });
}

bool BackgroundSymbolizer::Finish(Job& job) {
  Names names = job.names.get();
  if (const FileIdentity now = Identify(job.module.Borrow().fd); now != job.identity)
    later_identities_[job.identity].insert(now);
  if (shortages_.Note(names.status())) return false;
  if (!names.ok() && failed_.insert(job.identity).second) {
    warn_(std::string(names.status().message()));
  }
  for (size_t i = 0; i < job.frames.size(); ++i) {
    if (names.ok()) job.frames[i]->locations = std::move((*names)[i]);
    unfinished_.erase(job.frames[i].get());
  }
  return true;
}

bool BackgroundSymbolizer::IsUnfinished(const Stack& stack) const {
  return std::ranges::any_of(stack.frames,
                             [&](const auto& frame) { return unfinished_.contains(frame.get()); });
}

void BackgroundSymbolizer::CopyUnfinishedStacks(Process& process) const {
  if (unfinished_.empty()) return;
  absl::flat_hash_map<StackRef, StackRef> copies;
  const auto replace = [&](StackRef& stack) {
    if (stack == nullptr || !IsUnfinished(*stack)) return;
    StackRef& copy = copies[stack];
    if (copy == nullptr) {
      Stack whole = *stack;
      for (auto& frame : whole.frames) {
        if (unfinished_.contains(frame.get())) frame = std::make_shared<Frame>(*frame);
      }
      copy = std::make_shared<Stack>(std::move(whole));
    }
    stack = copy;
  };
  for (Site& site : process.sites) replace(site.stack);
  for (FreedBlock& freed : process.freed_blocks) replace(freed.free_stack);
  for (MemoryError& error : process.errors) {
    for (StackRef* stack : {&error.stack, &error.alloc_stack, &error.free_stack}) replace(*stack);
  }
}

}  // namespace mlbpf
