#include "watchpoint/watched_site.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "probes/overflow_watchpoints.h"

namespace mlbpf {

bool WatchedSite::Owns(const std::vector<RawFrame>& stack) {
  const bool owns = std::ranges::any_of(stack, [&](const RawFrame& frame) {
    const auto [entry, is_new] = frames_.try_emplace(frame);
    if (is_new) entry->second = IsInFunction(frame);
    return entry->second;
  });
  has_matched_ |= owns;
  return owns;
}

// A frame without a name goes by its file and offset, as the reports print it.
bool WatchedSite::IsInFunction(const RawFrame& frame) {
  if (frame.module == kNoModule) return false;
  const std::string& wanted = engine_.options().watched_site;
  const ObjectFile& file = engine_.files().Get(frame.module);
  const std::string name = std::filesystem::path(file.path()).filename();
  if (wanted == absl::StrCat(name, "+", FormatAddress(frame.offset))) return true;
  const auto names = symbolizer_.NameCode(file.module().Borrow(), {frame.offset - 1});
  return names.ok() && std::ranges::any_of(names->front(), [&](const Location& location) {
           return location.function == wanted || location.function.starts_with(wanted + "(");
         });
}

absl::Status WatchedSite::Check() const {
  const std::string& wanted = engine_.options().watched_site;
  if (wanted.empty() || has_matched_) return WithContext(failure_, "--watch-site");
  return WithHint(
      absl::NotFoundError("--watch-site: no block of glibc's was allocated in " + wanted),
      "Write it as a report does. A C++ function may leave out its parameters. If it ends in a "
      "tail call of malloc it has no frame, so name its caller");
}

std::string WatchedSite::Remark() const {
  const int64_t unwatched = CountUnwatchedBlocks(engine_.maps());
  // The count includes blocks whose stack had not been judged yet.
  if (unwatched == 0 || !has_matched_) return "";
  return absl::StrCat("--watch-site: up to ", FormatCount(unwatched, "block"),
                      " got a watchpoint late or never, so as not to hold up the program");
}

}  // namespace mlbpf
