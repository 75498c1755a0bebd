#include "agent/agent.h"

#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "agent/snapshot_buffer.h"
#include "analysis/outcome.h"
#include "analysis/summary.h"
#include "app/control.h"
#include "app/snapshot_sink.h"
#include "app/target_flags.h"
#include "base/clock.h"
#include "base/exit_status.h"
#include "base/json_text.h"
#include "base/units.h"
#include "codec/api.h"
#include "collector/system_monitor.h"
#include "http/message.h"
#include "http/token.h"
#include "model/enum_names.h"
#include "model/memory_error.h"
#include "model/symbolizer.h"
#include "probes/options.h"
#include "symbolizer/elf/local_elf_reader.h"

namespace mlbpf {
namespace {

absl::Status SetMemory(const std::string& text, AgentFlags* agent) {
  ASSIGN_OR_RETURN(agent->memory, ParseSize(text));
  if (agent->memory >= kLeastAgentMemory && agent->memory <= kMostAgentMemory)
    return absl::OkStatus();
  return absl::InvalidArgumentError("it must be from " + FormatSize(kLeastAgentMemory) + " to " +
                                    FormatSize(kMostAgentMemory));
}

std::string ProcessName(const Process& process) {
  return absl::StrCat(process.command, " (pid ", process.key.pid, ")");
}

}  // namespace

void AddAgentFlags(Flags& flags, AgentFlags* agent) {
  flags.Text("-o,--output", "FILE", "Keep the newest snapshots in this capture file",
             &agent->capture_path);
  flags.Text("--listen", "HOST:PORT", "Answer clients on this TCP port; 0 is any free one",
             &agent->port.address);
  flags.Option("--token-file", "FILE", "The token that they must send",
               [agent](const std::string& path) -> absl::Status {
                 ASSIGN_OR_RETURN(agent->port.token, ReadToken(path));
                 return absl::OkStatus();
               });
  flags.Switch("--plain-http", "Allow listening off loopback", &agent->port.plain_http);
  flags.Option("--memory", "SIZE", "All that the agent and its maps may take (16MiB)",
               [agent](const std::string& text) { return SetMemory(text, agent); });
  AddScheduleFlags(flags, &agent->schedule, &agent->no_scan);
  AddReadSwapFlag(flags, &agent->collector);
  AddNoInspectFlag(flags, &agent->collector);
  ProbeOptions& probes = agent->collector.probes;
  AddAllocatorFlags(flags, &probes);
  AddDepthFlag(flags, &probes);
  flags.Choice("--unwind", "Where stacks are walked (dwarf: in the kernel)",
               {{"dwarf", Unwind::kDwarf}, {"user-space", Unwind::kUserSpace}}, &probes.unwind);
}

Agent::Agent(AgentFlags flags, OwnProcess self, size_t buffer_bytes)
    : flags_(std::move(flags)),
      capture_(buffer_bytes, flags_.capture_path),
      runner_(std::move(self)) {
  runner_.AddSink(capture_);
  runner_.hooks().must_end = [this] { return IsRingExhausted(); };
}

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(AgentFlags flags) {
  if (flags.capture_path.empty() && flags.port.address.empty()) {
    return WithHint(
        absl::InvalidArgumentError("the snapshots need a way out: add -o FILE or --listen"),
        "A workstation reads either with: mlbpf --connect FILE|URL -o HISTORY");
  }
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
  CollectorOptions options = flags.collector;
  options.scan = !flags.no_scan;
  options.keep_blocks = true;
  options.on_warning = [](const std::string& message) { PrintNote(message); };
  options.on_error = [](const Process& process, const MemoryError& error) {
    PrintNote(absl::StrCat(ProcessName(process), ": ", NameOf(error.kind), " at ",
                           FormatAddress(error.address)));
  };
  const size_t buffer_bytes = PlanMemory(flags.memory, options);
  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
  std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<Agent> agent(new Agent(flags, std::move(self), buffer_bytes));
  if (!flags.port.address.empty()) {
    ASSIGN_OR_RETURN(agent->server_, OpenAgentServer(flags.port));
    agent->AddRoutes();
  }
  RETURN_IF_ERROR(agent->capture_.Open());
  RETURN_IF_ERROR(agent->runner_.StartCollector(
      std::move(options), std::make_shared<LocalElfReader>(), std::make_shared<Symbolizer>()));
  return agent;
}

void Agent::Run(Driver& driver) {
  monitors_all_ = dynamic_cast<SystemMonitor*>(&driver) != nullptr;
  if (monitors_all_)
    runner_.Deliver(collector().TakeSnapshot(false, absl::InfiniteDuration()),
                    SnapshotReason::kScheduled);
  if (server_ != nullptr) {
    const absl::Status started = server_->Start();
    started.ok() ? PrintNote("Listening on " + server_->url()) : PrintError(started);
  }
  runner_.hooks().on_stop = [&] { was_stopped_ = !driver.Done(); };
  last_ = runner_.Deliver(runner_.Run(driver, flags_.schedule), SnapshotReason::kFinal).snapshot;
}

// Whoever stops the agent is waiting for it, so then only a client that has been pulling gets time.
void Agent::AwaitPull() {
  constexpr absl::Duration kTimeForAClient = absl::Seconds(15);
  const auto pulled = [this] { return capture_.buffer().state().pulled; };
  const bool must = !was_stopped_ && (flags_.capture_path.empty() || !capture_.written().ok());
  if (server_ == nullptr || (!must && pulled() == 0)) return;
  PrintNote("Waiting for a client to pull the last snapshot. Ctrl-C stops.");
  const absl::Duration end = must ? absl::InfiniteDuration() : Uptime() + kTimeForAClient;
  runner_.WaitUntil([&] { return pulled() >= last_->number || Uptime() >= end; });
}

absl::StatusOr<int> Agent::Finish() {
  const SnapshotSummary sum = Summarize(*last_);
  PrintNote(absl::StrCat(FormatCount(sum.processes, "process"), ", ", FormatCount(sum.untraced),
                         " of them untraced: ", FormatCount(sum.errors, "error"), ", ",
                         sum.lost_bytes ? FormatSize(*sum.lost_bytes) + " proved lost" : "no scan",
                         ", ", FormatCount(sum.dropped_events, "event"),
                         " dropped. A workstation shows the rest."));
  absl::Status problem = collector().failure();
  if (IsRingExhausted()) {
    problem = absl::ResourceExhaustedError(
        "the tracing has ended, because its ring buffer can carry no more events on a 32-bit "
        "kernel");
  }
  if (!problem.ok()) PrintError(problem);
  AwaitPull();
  if (monitors_all_) return capture_.written().ok() ? kExitClean : kExitFailure;
  const int status = ExitStatusOf(*last_);
  return status == kExitClean && (IsRingExhausted() || !capture_.written().ok()) ? kExitFailure
                                                                                 : status;
}

void Agent::AddRoutes() {
  const std::string root = kApiRoot;
  server_->Get(root + "status", {}, [this](const HttpRequest&) {
    const SnapshotBuffer::State buffer = capture_.buffer().state();
    return JsonText({{"agent", true},
                     {"version", MLBPF_VERSION},
                     {"pid", getpid()},
                     {"started", TimeJson(started_)},
                     {"memory_bytes", flags_.memory},
                     {"oldest_snapshot", buffer.oldest},
                     {"newest_snapshot", buffer.newest}});
  });
  const auto pull = [this](const HttpRequest& request) -> absl::StatusOr<std::string> {
    Origin last;
    if (!request.parameters.empty() && (!absl::SimpleAtoi(request.Get("capture"), &last.capture) ||
                                        !absl::SimpleAtoi(request.Get("after"), &last.number))) {
      return absl::InvalidArgumentError("capture and after must both be numbers");
    }
    return capture_.buffer().Pull(last);
  };
  server_->Get(root + "capture", {"capture", "after"}, pull, "application/octet-stream");
  AddControlRoutes(*server_, runner_);
  server_->OnNoRoute([](const HttpRequest&) {
    return WithHint(absl::NotFoundError("this is an agent, which makes no reports"),
                    "Pull its snapshots into a history with: mlbpf --connect URL -o FILE");
  });
}

}  // namespace mlbpf
