#include "cli/capture_server.h"

#include <unistd.h>

#include <filesystem>

#include "absl/time/clock.h"
#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr int kSecondsBetweenLiveSnapshots = 2;
// Snapshots that nobody asked for take at most a tenth of the time.
constexpr int kRestAfterLiveSnapshot = 9;
constexpr int64_t kScratchKeep = 256 << 20;
constexpr absl::Duration kLinger = absl::Seconds(2);

}  // namespace

absl::StatusOr<std::unique_ptr<CaptureServer>> CaptureServer::Open(CaptureFlags& flags) {
  RecorderFlags& recorder = flags.recorder;
  RETURN_IF_ERROR(CheckRecorderFlags(recorder));
  std::unique_ptr<CaptureServer> server(new CaptureServer());
  ASSIGN_OR_RETURN(server->listener_, TcpListener::Open(flags.listen));
  if (recorder.history_path.empty()) {
    ASSIGN_OR_RETURN(server->scratch_, MakeScratchDir());
    recorder.history_path = *server->scratch_ + "/history.mlbpf";
    recorder.history_is_scratch = true;
    recorder.keep = kScratchKeep;
  }
  if (!flags.schedule.interval) server->next_snapshot_ = 0;
  server->status_ = {
      .version = MLBPF_VERSION,
      .pid = getpid(),
      .started = absl::Now(),
      .interval = flags.schedule.interval.value_or(absl::Seconds(kSecondsBetweenLiveSnapshots)),
      .watch = {.exact = true},
      .history_path = std::filesystem::absolute(recorder.history_path),
      .keep = recorder.keep.value_or(0)};
  return server;
}

CaptureServer::~CaptureServer() {
  TurnClientsAway();
  if (inner() != nullptr && listener_->HasHadClient()) absl::SleepFor(kLinger);
  listener_.reset();
}

void CaptureServer::Start(Session& session, Recorder& recorder) {
  session_ = &session;
  recorder_ = &recorder;
  recorder.OnKept(std::bind_front(&CaptureServer::Publish, this));
  AddApiRoutes(listener_->server(), *this);
  listener_->Start();
  PrintNote("Listening on " + listener_->url());
}

absl::Status CaptureServer::AwaitClient(const OwnProcess& self) const {
  PrintNote("The command starts when a client comes. Ctrl-C stops.");
  while (!listener_->HasHadClient()) {
    const std::set<int> signals = self.TakeSignals();
    if (signals.contains(SIGINT) || signals.contains(SIGTERM)) {
      return absl::CancelledError("stopped before a client came, so the command did not run");
    }
    absl::SleepFor(absl::Milliseconds(20));
  }
  return absl::OkStatus();
}

Driver& CaptureServer::Around(Driver& inner) {
  Wrap(*session_, inner);
  // Not at once: a command that has just been started is not loaded yet.
  if (next_snapshot_) next_snapshot_ = MonotonicSeconds() + 0.5;
  return *this;
}

bool CaptureServer::Advance() {
  const bool busy = ServedDriver::Advance();
  const double start = MonotonicSeconds();
  if (!next_snapshot_ || start < *next_snapshot_ || Done()) return busy;
  Record("").IgnoreError();
  const double end = MonotonicSeconds();
  next_snapshot_ =
      end + std::max<double>(kSecondsBetweenLiveSnapshots, kRestAfterLiveSnapshot * (end - start));
  return true;
}

absl::StatusOr<int64_t> CaptureServer::Record(const std::string& name) {
  Snapshot snapshot = session_->TakeSnapshot(/*with_blocks=*/!name.empty());
  snapshot.name = name;
  RETURN_IF_ERROR(recorder_->KeepQuietly(snapshot));
  return snapshot.number;
}

void CaptureServer::Publish(Snapshot& snapshot, const absl::Status& saved) {
  // The single blocks stay behind, without ever being copied.
  std::vector<std::optional<std::vector<Block>>> blocks;
  for (Process& process : snapshot.processes) blocks.push_back(std::exchange(process.blocks, {}));
  const auto latest = std::make_shared<const Snapshot>(snapshot);
  WatchStatus watch{.exact = true};
  for (size_t i = 0; i < blocks.size(); ++i) {
    Process& process = snapshot.processes[i];
    process.blocks = std::move(blocks[i]);
    if (!process.ended) ++(process.coverage == Coverage::kCounters ? watch.counters : watch.traced);
  }
  const std::lock_guard lock(mutex_);
  status_.latest = latest;
  status_.watch = watch;
  status_.history_error = std::string(saved.message());
}

ServiceStatus CaptureServer::Status() {
  const std::lock_guard lock(mutex_);
  return status_;
}

absl::StatusOr<int64_t> CaptureServer::TakeSnapshot(const std::string& name) {
  int64_t number = 0;
  RETURN_IF_ERROR(OnCaptureThread([&]() -> absl::Status {
    ASSIGN_OR_RETURN(number, Record(name));
    return absl::OkStatus();
  }));
  return number;
}

absl::Status CaptureServer::Add(pid_t) {
  return absl::FailedPreconditionError(
      "this is mlbpf run or attach; only the service adds and removes processes");
}

}  // namespace mlbpf
