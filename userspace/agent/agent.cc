#include "agent/agent.h"

#include <malloc.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "analysis/outcome.h"
#include "analysis/summary.h"
#include "api/json_text.h"
#include "api/protocol.h"
#include "api/token.h"
#include "base/clock.h"
#include "base/private_file.h"
#include "codec/capture_file.h"
#include "front/target_flags.h"
#include "model/words.h"
#include "symbolizer/elf/local_elf_reader.h"

namespace mlbpf {
namespace {

// A reader, or a power cut, meets either the old file or the new one.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  unlink(draft.c_str());
  ASSIGN_OR_RETURN(const Fd file, OpenPrivateFile(draft, O_WRONLY | O_EXCL));
  absl::Status status = WriteAll(file.get(), bytes);
  if (status.ok() && (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)) {
    status = ErrnoError("cannot replace it");
  }
  if (!status.ok()) unlink(draft.c_str());
  return WithContext(status, path);
}

// The capture of the run before, which may have ended with the board's crash, becomes FILE.old.
absl::Status MakeWayFor(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status file = std::filesystem::symlink_status(path, error);
  if (!exists(file) || (is_regular_file(file) && std::filesystem::is_empty(path, error))) {
    return absl::OkStatus();
  }
  if (!is_regular_file(file) || !IsCaptureFile(path)) {
    return absl::InvalidArgumentError(path + " is not a capture, so it will not be replaced");
  }
  if (rename(path.c_str(), (path + ".old").c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot keep the last capture as " + path + ".old");
}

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
  AddReadSwapFlag(flags, &agent->session);
  CaptureOptions& capture = agent->session.capture;
  AddAllocatorFlags(flags, &capture);
  AddDepthFlag(flags, &capture);
  flags.Choice("--unwind", "Where stacks are walked (dwarf: in the kernel)",
               {{"dwarf", Unwind::kDwarf}, {"user-space", Unwind::kUserSpace}}, &capture.unwind);
}

Agent::Agent(AgentFlags flags, OwnProcess self, size_t buffer_bytes)
    : flags_(std::move(flags)),
      self_(std::move(self)),
      started_(absl::Now()),
      buffer_(buffer_bytes) {}

Agent::~Agent() { TurnClientsAway(); }

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(AgentFlags flags) {
  if (flags.capture_path.empty() && flags.port.address.empty()) {
    return WithHint(
        absl::InvalidArgumentError("the snapshots need a way out: add -o FILE or --listen"),
        "A workstation reads either with: mlbpf --connect FILE|URL -o HISTORY");
  }
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
  SessionOptions options = flags.session;
  options.scan = !flags.no_scan;
  options.keep_blocks = true;
  options.on_warning = [](const std::string& message) { PrintNote(message); };
  options.on_finding = [](const Process& process, const Finding& error) {
    PrintNote(absl::StrCat(ProcessName(process), ": ", NameOf(error.kind), " at ",
                           FormatAddress(error.address)));
  };
  const size_t buffer_bytes = PlanMemory(flags.memory, options);
  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
  std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<Agent> agent(new Agent(flags, std::move(self), buffer_bytes));
  if (!flags.port.address.empty()) {
    ASSIGN_OR_RETURN(agent->listener_, AgentListener::Open(flags.port));
  }
  if (!flags.capture_path.empty()) {
    RETURN_IF_ERROR(MakeWayFor(flags.capture_path));
    RETURN_IF_ERROR(ReplaceFile(flags.capture_path, agent->buffer_.Contents()));
  }
  ASSIGN_OR_RETURN(agent->session_,
                   Session::Create(std::move(options), std::make_shared<LocalElfReader>(),
                                   std::make_shared<Namer>()));
  return agent;
}

void Agent::Run(Driver& driver) {
  Wrap(*session_, driver);
  watch_ = dynamic_cast<Watch*>(&driver);
  if (watch_ != nullptr) {
    Snapshot first = session_->TakeSnapshot();
    Record(first, /*final=*/false);
  }
  if (listener_) {
    listener_->Start(Routes());
    PrintNote("Listening on " + listener_->url());
  }
  last_ = RunCapture(self_, *session_, *this, flags_.schedule,
                     [this](Snapshot snapshot) { Record(snapshot, /*final=*/false); });
  Record(last_, /*final=*/true);
}

void Agent::Stopping() {
  was_stopped_ = !inner()->Done();
  ServedDriver::Stopping();
}

void Agent::Record(Snapshot& snapshot, bool final) {
  buffer_.Add(snapshot, final);
  if (!flags_.capture_path.empty()) {
    const absl::Status written = ReplaceFile(flags_.capture_path, buffer_.Contents());
    if (std::exchange(written_, written) != written && !written.ok()) PrintError(written);
  }
  malloc_trim(0);
}

// Whoever stops the agent is waiting for it, so then only a client that has been pulling gets time.
void Agent::AwaitPull() const {
  constexpr double kSecondsForAClient = 15;
  constexpr int kPollMilliseconds = 100;
  const bool must = !was_stopped_ && (flags_.capture_path.empty() || !written_.ok());
  if (!listener_ || (!must && buffer_.state().pulled == 0)) return;
  PrintNote("Waiting for a client to pull the last snapshot. Ctrl-C stops.");
  const double end = MonotonicSeconds() + kSecondsForAClient;
  while (buffer_.state().pulled < last_.number && (must || MonotonicSeconds() < end)) {
    pollfd signals = {self_.signal_fd(), POLLIN};
    poll(&signals, 1, kPollMilliseconds);
    const std::set<int> taken = self_.TakeSignals();
    if (taken.contains(SIGINT) || taken.contains(SIGTERM)) return;
  }
}

absl::StatusOr<int> Agent::Finish() {
  const SnapshotSummary sum = Summarize(last_);
  PrintNote(absl::StrCat(FormatCount(sum.processes, "process"), ", ", FormatCount(sum.untraced),
                         " of them untraced: ", FormatCount(sum.errors, "error"), ", ",
                         sum.lost_bytes ? FormatSize(*sum.lost_bytes) + " proved lost" : "no scan",
                         ", ", FormatCount(sum.dropped_events, "event"),
                         " dropped. A workstation shows the rest."));
  absl::Status trouble = session_->Trouble();
  if (IsWornOut()) {
    trouble = absl::ResourceExhaustedError(
        "the capture has ended, because its ring buffer can carry no more events on a 32-bit "
        "kernel");
  }
  if (!trouble.ok()) PrintError(trouble);
  AwaitPull();
  if (watch_ != nullptr) return written_.ok() ? kExitClean : kExitFailure;
  const int status = ExitStatusOf(last_);
  return status == kExitClean && (IsWornOut() || !written_.ok()) ? kExitFailure : status;
}

std::string Agent::Status() const {
  const SnapshotBuffer::State buffer = buffer_.state();
  return JsonText({{"agent", true},
                   {"version", MLBPF_VERSION},
                   {"pid", getpid()},
                   {"started", TimeJson(started_)},
                   {"memory_bytes", flags_.memory},
                   {"oldest_snapshot", buffer.oldest},
                   {"newest_snapshot", buffer.newest}});
}

absl::StatusOr<std::string> Agent::TakeSnapshot(const std::string& name) {
  int64_t number = 0;
  RETURN_IF_ERROR(OnCaptureThread([&]() -> absl::Status {
    if (!name.empty()) RETURN_IF_ERROR(buffer_.CheckName(name));
    Snapshot snapshot = session_->TakeSnapshot(/*with_blocks=*/!name.empty());
    snapshot.name = name;
    Record(snapshot, /*final=*/false);
    number = snapshot.number;
    return absl::OkStatus();
  }));
  return JsonText({{"snapshot", number}});
}

absl::StatusOr<std::string> Agent::Steer(const std::string& pid,
                                         absl::Status (Watch::*change)(pid_t)) {
  if (watch_ == nullptr)
    return absl::FailedPreconditionError("only --all-pids can add and remove processes");
  ASSIGN_OR_RETURN(const int64_t number, Flags::ParseInteger(pid, 1, INT32_MAX));
  RETURN_IF_ERROR(OnCaptureThread([&] { return (watch_->*change)(static_cast<pid_t>(number)); }));
  return "{}\n";
}

AgentListener::Routes Agent::Routes() {
  using Parameters = AgentListener::Parameters;
  using Body = absl::StatusOr<std::string>;
  const auto pull = [this](Parameters& given) -> Body {
    Origin last;
    if (!given.empty() && (!absl::SimpleAtoi(given["capture"], &last.capture) ||
                           !absl::SimpleAtoi(given["after"], &last.number))) {
      return absl::InvalidArgumentError("capture and after must both be numbers");
    }
    return buffer_.Pull(last);
  };
  const auto quit = [this](Parameters&) -> Body {
    RETURN_IF_ERROR(AskToQuit());
    return "{}\n";
  };
  return {{"GET status", {kJsonType, [this](Parameters&) { return Status(); }}},
          {"GET capture", {"application/octet-stream", pull}},
          {"POST snapshots",
           {kJsonType, [this](Parameters& given) { return TakeSnapshot(given["name"]); }}},
          {"POST add",
           {kJsonType, [this](Parameters& given) { return Steer(given["pid"], &Watch::Add); }}},
          {"POST remove",
           {kJsonType, [this](Parameters& given) { return Steer(given["pid"], &Watch::Remove); }}},
          {"POST quit", {kJsonType, quit}}};
}

}  // namespace mlbpf
