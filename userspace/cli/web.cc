#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "report/view.h"
#include "service/web_server.h"

namespace mlbpf {
namespace {

class WebCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_);
    flags.Integer("--port", "The port on 127.0.0.1 (any free one)", 0, 65535, &port_);
  }

  absl::StatusOr<int> Run() override {
    std::variant<std::string, ServiceClient> shown = ClientOf(source_.connect);
    std::string state;
    std::optional<SnapshotSource> source;
    const ServiceClient service = ClientOf(source_.connect);
    // A trace that waits for its first client has no snapshot to open yet.
    if (!source_.sources.empty() || source_.pid || !service.StatusJson().ok() ||
        service.IsAgent()) {
      ASSIGN_OR_RETURN(source, SnapshotSource::Open(source_));
      if (!source->is_service()) shown = source->history_file();
      ASSIGN_OR_RETURN(state, StateOf(*source));
    }
    if (!source_.board.symbols.debug_dirs.empty() && std::holds_alternative<ServiceClient>(shown))
      PrintNote(
          "a service's page has the service's names; to use --debug-dir, name its history file");
    sigset_t endings;
    sigemptyset(&endings);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&endings, signal);
    pthread_sigmask(SIG_BLOCK, &endings, nullptr);
    ASSIGN_OR_RETURN(const WebServer server,
                     ServeWebView(shown, port_, source ? source->namer() : FrameNamer()));
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, server.link + state + "\n"));
    PrintNote("open that link in a browser; Ctrl-C stops serving it");
    int signal = 0;
    sigwait(&endings, &signal);
    return kExitClean;
  }

 private:
  // The part of the link that opens the snapshot and the process that were named.
  absl::StatusOr<std::string> StateOf(SnapshotSource& source) const {
    std::string state;
    if (!source.is_newest()) absl::StrAppend(&state, "&at=", source.number());
    if (!source_.pid) return state;
    ASSIGN_OR_RETURN(const Snapshot snapshot, source.Load());
    return state + "&process=" + ViewId({snapshot, snapshot.processes.back()});
  }

  SourceFlags source_;
  int port_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeWebCommand() { return std::make_unique<WebCommand>(); }

}  // namespace mlbpf
