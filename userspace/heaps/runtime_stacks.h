// The stacks whose ids hold only for one program, as those do that pass through an interpreter or
// generated code. They get the frames of its runtime, and leave the table when this goes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "heaps/stack_table.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/probed_process.h"
#include "runtimes/go.h"
#include "runtimes/jit.h"
#include "runtimes/perf_map.h"
#include "runtimes/python_frames.h"

namespace mlbpf {

class RuntimeStacks {
 public:
  RuntimeStacks(ProbeEngine& engine, StackTable& stacks, const ProbedProcess& process)
      : engine_(engine), stacks_(stacks), process_(process) {}
  RuntimeStacks(const RuntimeStacks&) = delete;
  RuntimeStacks& operator=(const RuntimeStacks&) = delete;
  ~RuntimeStacks();

  void Add(StackId id, const RawStack& stack);
  void Add(const PythonStack& stack);
  void Note(const PythonCodePart& part);

  // Names the frames that its perf map lacked, if that has changed.
  void Refresh();
  // Adds its runtime, what keeps that one's frames from having names, and the sites of Go's
  // profile.
  void AddTo(Process& process);

 private:
  // Null unless it has one.
  const Jit* jit() const;
  void AddWithJitNames(StackId id, RawStack stack);

  ProbeEngine& engine_;
  StackTable& stacks_;
  const ProbedProcess& process_;
  std::set<StackId> ids_;
  PythonFrames python_;
  std::optional<PerfMapFile> perf_map_;
  std::map<StackId, RawStack> partly_named_;
  GoProfile go_profile_;
};

}  // namespace mlbpf
