#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/top_view.h"

namespace mlbpf {
namespace {

// Asks the service on threads of its own, so that the keys work whatever the network does. Those
// may be waiting for a dead machine, so they are never joined, and this is never destroyed.
class TopFeed {
 public:
  struct State {
    std::shared_ptr<const Snapshot> snapshot;
    std::string problem;
  };

  explicit TopFeed(ServiceClient service) : service_(std::move(service)) {
    std::thread([this] { Follow(); }).detach();
  }

  State state() {
    const std::lock_guard lock(mutex_);
    return state_;
  }

  void AskForSnapshot() {
    if (asking_.exchange(true)) return;
    std::thread([this] {
      if (const absl::Status taken = service_.TakeSnapshot("").status(); !taken.ok()) {
        ShowProblem(absl::StrCat("No new snapshot: ", taken.message()));
      }
      asking_ = false;
    }).detach();
  }

 private:
  [[noreturn]] void Follow() {
    while (true) {
      const absl::Status lost = service_.Follow([this](const std::string& status) {
        if (status.empty() && !behind_) return true;
        const absl::Status fetched = FetchNewest();
        behind_ = !fetched.ok();
        ShowProblem(behind_ ? absl::StrCat("NOT UP TO DATE: ", fetched.message()) : "");
        return true;
      });
      ShowProblem(absl::StrCat("DISCONNECTED, trying again: ", lost.message()));
      absl::SleepFor(absl::Seconds(1));
    }
  }

  // Not the one that the event names: more may have come while the last was being fetched.
  absl::Status FetchNewest() {
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, service_.List());
    if (all.empty() || all.back().time == fetched_) return absl::OkStatus();
    ASSIGN_OR_RETURN(Snapshot snapshot, service_.Load(all.back().number, /*with_blocks=*/false));
    fetched_ = all.back().time;
    const std::lock_guard lock(mutex_);
    state_.snapshot = std::make_shared<const Snapshot>(std::move(snapshot));
    return absl::OkStatus();
  }

  void ShowProblem(std::string problem) {
    const std::lock_guard lock(mutex_);
    state_.problem = std::move(problem);
  }

  const ServiceClient service_;
  absl::Time fetched_;
  bool behind_ = false;
  std::atomic<bool> asking_ = false;
  std::mutex mutex_;
  State state_;
};

class TopCommand : public Command {
  void AddFlags(Flags& flags) override { AddConnectFlags(flags, &connect_); }

  absl::StatusOr<int> Run() override {
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) {
      return WithHint(absl::InvalidArgumentError("top needs a terminal"),
                      "For text, use: mlbpf report" + connect_.ToFlags());
    }
    const ServiceClient service = ClientOf(connect_);
    RETURN_IF_ERROR(service.StatusJson().status());
    ASSIGN_OR_RETURN(std::unique_ptr<Terminal> terminal, Terminal::Open());
    TopFeed feed(service);
    TopView view(service.address());
    for (auto request = TopView::Request::kNothing; request != TopView::Request::kQuit;) {
      if (request == TopView::Request::kSnapshot) feed.AskForSnapshot();
      const TopFeed::State state = feed.state();
      view.SetSnapshot(state.snapshot);
      terminal->Show(view.Draw(terminal->height(), state.problem));
      request = view.Press(terminal->ReadKey());
    }
    terminal.reset();
    _exit(kExitClean);
  }

  ConnectFlags connect_;
};

}  // namespace

std::unique_ptr<Command> MakeTopCommand() { return std::make_unique<TopCommand>(); }

}  // namespace mlbpf
