#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "report/block_text.h"

namespace mlbpf {
namespace {

class ShowCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    flags.Arguments("ADDRESS", "An address such as 0x55d0c2a4f2a0, a handle or a descriptor", 1, 1,
                    [this](const std::string& text) { return ParseAddress(text); });
    AddSourceFlags(flags, &source_);
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(SnapshotSource source, SnapshotSource::Open(source_));
    ASSIGN_OR_RETURN(const Snapshot snapshot, source.Load(/*with_blocks=*/true));
    const std::string text = RenderAddress(snapshot, address_);
    if (text.empty()) {
      RETURN_IF_ERROR(source.RequireBlocks());
      return WithHint(absl::NotFoundError(source.ArgumentFor(source.number()) +
                                          " has no block at " + FormatAddress(address_)),
                      "A freed block is known only if the trace had --keep-freed.");
    }
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
    return kExitClean;
  }

 private:
  absl::Status ParseAddress(const std::string& text) {
    const bool hex = absl::StartsWithIgnoreCase(text, "0x");
    if (hex ? absl::SimpleHexAtoi(text, &address_) : absl::SimpleAtoi(text, &address_)) {
      return absl::OkStatus();
    }
    return WithHint(absl::InvalidArgumentError("'" + text + "' is not an address"),
                    "Give it in hex after 0x, or in decimal.");
  }

  uint64_t address_ = 0;
  SourceFlags source_;
};

}  // namespace

std::unique_ptr<Command> MakeShowCommand() { return std::make_unique<ShowCommand>(); }

}  // namespace mlbpf
