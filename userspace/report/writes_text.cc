#include "report/writes_text.h"

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

// A large one may well be a pointer or a pattern.
std::string ValueText(const WatchedWrites& watched, uint64_t bits) {
  const int64_t number = SignedValue(watched, bits);
  const std::string text = watched.is_signed ? absl::StrCat(number) : absl::StrCat(bits);
  return number > -65536 && number < 65536 ? text
                                           : absl::StrCat(text, " (", FormatAddress(bits), ")");
}

std::string ChangeText(const WatchedWrites& watched, const Write& write) {
  return ValueText(watched, write.old_value) + " -> " + ValueText(watched, write.new_value);
}

const char* Doubt(const WritingStack& writer) {
  return writer.uncertain ? " (uncertain: the value may be another thread's)" : "";
}

}  // namespace

int64_t SignedValue(const WatchedWrites& watched, uint64_t bits) {
  const int unused = 64 - 8 * watched.size;
  return static_cast<int64_t>(bits << unused) >> unused;
}

std::string DescribeWord(const WatchedWrites& watched) {
  const std::string place =
      FormatCount(watched.size, "byte") + " at " + FormatAddress(watched.address);
  const bool named = watched.name != FormatAddress(watched.address);
  return absl::StrCat(named ? Printable(watched.name) + " (" + place + ")" : place, " in ",
                      Printable(watched.command), " (pid ", watched.pid, ")");
}

std::string RenderWriter(const WatchedWrites& watched, const WritingStack& writer,
                         bool every_frame) {
  const uint32_t thread = writer.first.thread;
  return absl::StrCat("\nWRITE  ", ChangeText(watched, writer.first),
                      thread == 0 ? "" : absl::StrCat(", by thread ", thread), Doubt(writer), "\n",
                      RenderStack(*writer.stack, "  ", {.all = every_frame}));
}

std::string RenderWrites(const WatchedWrites& watched) {
  int64_t shown = 0;
  std::string lines;
  for (const WritingStack& writer : watched.writers) {
    shown += writer.count;
    absl::StrAppend(&lines, "  ", FormatCount(writer.count, "time"), " from ",
                    Headline(*writer.stack), ", last ", ChangeText(watched, writer.last),
                    Doubt(writer), "\n");
  }
  std::string text =
      absl::StrCat("\n", DescribeWord(watched), ": ", FormatCount(watched.writes, "write"));
  if (!watched.condition.empty()) {
    absl::StrAppend(&text, ", ", FormatCount(shown), " of them with ",
                    Printable(watched.condition));
  }
  absl::StrAppend(&text, "\n", lines);
  if (watched.dropped_events > 0) {
    absl::StrAppend(&text, "  WARNING: ", FormatCount(watched.dropped_events, "event"),
                    " dropped. Writers may be missing.\n");
  }
  return text;
}

}  // namespace mlbpf
