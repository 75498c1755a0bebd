#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/importer.h"
#include "outputs/output_flags.h"

namespace mlbpf {
namespace {

class PullCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Arguments(
        "URL|FILE", "The agent, as in http://board:7464, or a file that it wrote", 1, 1,
        [this](const std::string& text) { return CheckEndpoint({connect_.address = text}); });
    AddCredentialFlags(flags, &connect_);
    AddHistoryFlags(flags, &output_);
    AddBoardFlags(flags, &board_);
    flags.Repeated("--suppressions", "FILE",
                   "Suppress the leaks that its leak:PATTERN rules match; may be repeated",
                   [this](const std::string& path) { return rules_.Load(path); });
    flags.Duration("--interval", "Go on pulling this often, also after a dropped connection",
                   &interval_);
    flags.Duration("--duration", "Stop doing so after this long", &duration_);
  }

  absl::StatusOr<int> Run() override {
    const std::string& history = output_.history_path;
    if (history.empty()) {
      return WithHint(absl::InvalidArgumentError("pulling needs a history: add -o FILE"),
                      "To only look, use: mlbpf report --connect URL, or: mlbpf report FILE");
    }
    RETURN_IF_ERROR(CheckOutputFlags(output_));
    // The first answer comes before the history is made, so that a mistake leaves no file behind.
    ASSIGN_OR_RETURN(CaptureContents first, Fetch({}));
    ASSIGN_OR_RETURN(importer_, Importer::Open(board_, rules_, history, output_.keep));
    RETURN_IF_ERROR(Save(std::move(first)));
    if (interval_ || duration_) RETURN_IF_ERROR(KeepPulling());
    // An agent that has ended waits to hear that its last snapshot is safe.
    if (is_url()) ClientOf(connect_).Pull(importer_->last()).IgnoreError();
    RETURN_IF_ERROR(WriteAll(
        STDOUT_FILENO,
        absl::StrCat("Pulled ", FormatCount(pulled_, "new snapshot"),
                     missed_ == 0 ? "" : absl::StrCat(", and missed ", FormatCount(missed_)),
                     ". See the last with: mlbpf report ", ShellWord(history), "\n")));
    return kExitClean;
  }

  bool is_url() const { return Endpoint{connect_.address}.is_url(); }

  absl::StatusOr<CaptureContents> Fetch(const Origin& last) const {
    if (!is_url()) return ReadCaptureFile(connect_.address);
    return PullCapture(ClientOf(connect_), last);
  }

  absl::Status Save(CaptureContents capture) {
    return importer_->Add(std::move(capture), [this](const Snapshot& snapshot, bool final) {
      if (const int64_t missed = snapshot.origin->missed) {
        PrintNote(
            absl::StrCat("gap: ", FormatCount(missed, "snapshot"), " had left the agent's buffer"));
        missed_ += missed;
      }
      PrintNote(absl::StrCat("saved snapshot ", snapshot.number, " in ", output_.history_path));
      ++pulled_;
      has_ended_ = final;
    });
  }

  absl::Status KeepPulling() {
    sigset_t endings;
    sigemptyset(&endings);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&endings, signal);
    sigprocmask(SIG_BLOCK, &endings, nullptr);
    const absl::Duration end = Uptime() + duration_.value_or(absl::InfiniteDuration());
    for (absl::Status problem; !has_ended_ && Uptime() < end;) {
      const timespec pause =
          absl::ToTimespec(std::min(interval_.value_or(absl::Seconds(10)), end - Uptime()));
      if (sigtimedwait(&endings, nullptr, &pause) > 0) break;
      absl::StatusOr<CaptureContents> capture = Fetch(importer_->last());
      if (std::exchange(problem, capture.status()) != capture.status()) {
        PrintNote(problem.ok() ? "the agent answers again"
                               : absl::StrCat(problem.message(), "; trying again"));
      }
      if (capture.ok()) RETURN_IF_ERROR(Save(*std::move(capture)));
    }
    return absl::OkStatus();
  }

  ConnectFlags connect_;
  OutputFlags output_;
  BoardFlags board_;
  Suppressions rules_;
  std::optional<absl::Duration> interval_;
  std::optional<absl::Duration> duration_;
  std::unique_ptr<Importer> importer_;
  int64_t pulled_ = 0;
  int64_t missed_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePullCommand() { return std::make_unique<PullCommand>(); }

}  // namespace mlbpf
