#include "collector/event_dispatcher.h"

#include <algorithm>
#include <csignal>
#include <variant>

#include "absl/strings/str_cat.h"
#include "collector/process_tracker.h"
#include "heaps/stack_table.h"
#include "probes/probed_process.h"
#include "target/code_map.h"
#include "target/object_file.h"
#include "target/raw_stack.h"

namespace mlbpf {

void EventDispatcher::Dispatch() {
  if (in_a_change_) return;
  for (Event& event : context_.engine.events().Take()) {
    if (!held_back_.empty() ||
        (holds_events_ && std::holds_alternative<ProcessChange>(event.what))) {
      held_back_.push_back(std::move(event));
    } else {
      Handle(event);
    }
  }
}

void EventDispatcher::HandleChanges(const std::function<void(const ProcessChange&)>& handle) {
  in_a_change_ = true;
  context_.engine.records().ShareOneReading(true);
  for (; !held_back_.empty(); held_back_.pop_front()) {
    if (const auto* change = std::get_if<ProcessChange>(&held_back_.front().what)) {
      handle(*change);
    } else {
      Handle(held_back_.front());
    }
  }
  context_.engine.records().ShareOneReading(false);
  in_a_change_ = false;
}

void EventDispatcher::Handle(const Event& event) {
  if (const auto* change = std::get_if<ProcessChange>(&event.what)) {
    if (change->kind == ProcessChange::Kind::kExit && change->other == SIGTRAP) {
      NoteFatalTrap(change->pid);
    }
    return changes_.push_back(*change);
  }
  ProcessTable::Entry* const entry = processes_.FindProgram(event.program);
  // Such a stack is sent once for all processes, unless it passes through generated code.
  if (const auto* walked = std::get_if<WalkedStack>(&event.what)) {
    const bool is_own = std::ranges::count(walked->stack.frames, kNoModule, &RawFrame::module) > 0;
    if (!is_own) return context_.stacks.Add(walked->id, walked->stack);
    if (entry != nullptr) entry->own_stacks->Add(walked->id, walked->stack);
    return;
  }
  if (entry == nullptr) return;
  ProbedProcess& process = *entry->process;
  // A source of stacks has none, and sends nothing but stacks.
  ProcessTracker* const tracker = entry->tracker.get();
  if (const auto* copy = std::get_if<CopiedStack>(&event.what)) {
    entry->own_stacks->Add(copy->id, process.Unwind(*copy));
  } else if (const auto* trace = std::get_if<FramePointerStack>(&event.what)) {
    entry->own_stacks->Add(trace->id, process.Unwind(*trace));
  } else if (const auto* python = std::get_if<PythonStack>(&event.what)) {
    entry->own_stacks->Add(*python);
  } else if (const auto* code = std::get_if<PythonCodePart>(&event.what)) {
    entry->own_stacks->Note(*code);
  } else if (const auto* libraries = std::get_if<LoadedLibraries>(&event.what)) {
    process.NoteLibraries(*libraries);
  } else if (const auto* release = std::get_if<BadRelease>(&event.what)) {
    tracker->Note(*release);
  } else if (const auto* overflow = std::get_if<Overflow>(&event.what)) {
    tracker->Note(*overflow);
  } else if (const auto* request = std::get_if<WatchRequest>(&event.what)) {
    tracker->Note(*request);
  } else if (const auto* write = std::get_if<RawWrite>(&event.what)) {
    on_write_(*write);
  } else {
    tracker->Note(std::get<FinishedCall>(event.what));
  }
}

void EventDispatcher::NoteFatalTrap(pid_t pid) {
  ProbedProcess* process = processes_.Find(pid);
  if (const ObjectFile* file = process ? process->NoteFatalTrap() : nullptr) {
    context_.options.on_warning(absl::StrCat("pid ", pid,
                                             " died of SIGTRAP, perhaps in a copy of its code. ",
                                             file->path(), " gets no more probes"));
  }
}

}  // namespace mlbpf
