#include "symbolizer/names/board_symbolizer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "symbolizer/names/debug_search.h"

namespace mlbpf {
namespace {

std::string BuildIdText(const std::string& id) {
  return id.empty() ? "no build id" : "build id " + id;
}

}  // namespace

BoardSymbolizer::BoardSymbolizer(const SymbolizerOptions& options, std::string sysroot,
                                 std::function<void(const std::string&)> complain)
    : debug_dirs_(options.debug_dirs),
      asks_debuginfod_(options.asks_debuginfod),
      sysroot_(std::move(sysroot)),
      root_(OpenFile(sysroot_, O_PATH).value_or(Fd())),
      complain_(std::move(complain)),
      symbolizer_(options) {}

// Without a build id to go by, only a file of the sysroot will do.
absl::StatusOr<Fd> BoardSymbolizer::Find(const Module& module) {
  // The sysroot's copy may be stripped, so it comes last.
  std::vector<DebugPath> places;
  if (!module.build_id.empty()) {
    places = DebugFilePaths({module.build_id}, module.path, root_.get(), debug_dirs_);
  }
  const size_t debug_files = places.size();
  if (root_.valid()) {
    // /lib and /bin are links into /usr on some systems, and not on others.
    for (const std::string& path :
         {module.path, "/usr" + module.path, std::string(absl::StripPrefix(module.path, "/usr"))}) {
      places.push_back({root_.get(), path});
    }
  } else if (!module.build_id.empty()) {
    places.push_back({-1, module.path});
  }
  absl::Status why =
      absl::NotFoundError("no copy of it was found; name one with --sysroot or --debug-dir");
  for (size_t i = 0; i < places.size(); ++i) {
    absl::StatusOr<Fd> file = OpenDebugFile(places[i]);
    const absl::StatusOr<ElfSummary> summary =
        file.ok() ? symbolizer_.Summarize(file->get(), {}) : file.status();
    if (!summary.ok()) continue;
    if (summary->build_id == module.build_id) return file;
    const bool in_sysroot = i >= debug_files && root_.valid();
    const bool was_given =
        in_sysroot || std::ranges::any_of(debug_dirs_, [&](const std::string& dir) {
          return places[i].path.starts_with(dir + "/");
        });
    if (!was_given || !absl::IsNotFound(why)) continue;
    why = absl::FailedPreconditionError(
        absl::StrCat(in_sysroot ? sysroot_ : "", places[i].path, " is refused: it has ",
                     BuildIdText(summary->build_id), ", and the file that ran had ",
                     BuildIdText(module.build_id)));
  }
  if (!asks_debuginfod_ || module.build_id.empty()) return why;
  absl::StatusOr<Fd> fetched = FetchDebugFile(module.build_id, /*cancelled=*/false);
  if (!fetched.ok()) return absl::IsNotFound(fetched.status()) ? why : fetched.status();
  ASSIGN_OR_RETURN(const ElfSummary summary, symbolizer_.Summarize(fetched->get(), {}));
  if (summary.build_id == module.build_id) return fetched;
  return absl::FailedPreconditionError("the debuginfod server sent the file of another build");
}

BoardSymbolizer::Copy& BoardSymbolizer::CopyOf(const Module& module) {
  const auto [entry, is_new] = copies_.try_emplace({module.path, module.build_id});
  if (!is_new || !module.path.starts_with('/')) return entry->second;
  absl::StatusOr<Fd> file = Find(module);
  if (file.ok()) {
    entry->second.file = *std::move(file);
  } else {
    complain_(absl::StrCat("no names for ", module.path, ": ", file.status().message()));
  }
  return entry->second;
}

void BoardSymbolizer::Name(std::span<const std::shared_ptr<Frame>> frames) {
  std::map<std::shared_ptr<const Module>, std::vector<Frame*>> by_module;
  for (const std::shared_ptr<Frame>& frame : frames) {
    const bool has_line = !frame->locations.empty() && frame->locations[0].line != 0;
    if (frame->module && !has_line) by_module[frame->module].push_back(frame.get());
  }
  for (const auto& [module, unnamed] : by_module) {
    Copy& copy = CopyOf(*module);
    if (!copy.file.valid()) continue;
    std::vector<uint64_t> calls;
    for (const Frame* frame : unnamed) {
      if (!copy.names.contains(frame->offset - 1)) calls.push_back(frame->offset - 1);
    }
    auto names = symbolizer_.NameCode({copy.file.get(), root_.get(), module->path}, calls);
    for (size_t i = 0; names.ok() && i < calls.size(); ++i)
      copy.names[calls[i]] = std::move((*names)[i]);
    for (Frame* frame : unnamed) {
      const std::vector<Location>& found = copy.names[frame->offset - 1];
      if (frame->locations.empty() || (!found.empty() && found[0].line != 0))
        frame->locations = found;
    }
  }
}

}  // namespace mlbpf
