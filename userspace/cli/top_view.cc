#include "cli/top_view.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/stack_text.h"
#include "report/story_text.h"

namespace mlbpf {

int TopView::Table::Position() const {
  const auto row = chosen.empty() ? rows.begin() : std::ranges::find(rows, chosen, &TopRow::key);
  return row == rows.end() ? -1 : static_cast<int>(row - rows.begin());
}

void TopView::SetSnapshot(std::shared_ptr<const Snapshot> snapshot) {
  if (snapshot == snapshot_) return;
  snapshot_ = std::move(snapshot);
  Rebuild();
}

// Where what was opened is gone, the view falls back to the table that listed it.
void TopView::Rebuild() {
  if (snapshot_ == nullptr) return;
  Table& processes = tables_[kProcesses];
  processes.rows = ProcessRows(*snapshot_, processes.order, processes.filter);
  for (int level = kProcesses; level <= level_; ++level) {
    Table& outer = tables_[level];
    const int position = outer.Position();
    if (position < 0) {
      outer.chosen.clear();
      typing_ &= level == level_;
      level_ = level;
    }
    if (level == level_) break;
    Table& inner = tables_[level + 1];
    const TopRow& row = outer.rows[position];
    inner.rows =
        row.site || row.error ? DetailRows(row) : SiteRows(*row.process, inner.order, inner.filter);
  }
}

void TopView::Move(int rows) {
  Table& shown = table();
  if (shown.rows.empty()) return;
  const int last = static_cast<int>(shown.rows.size()) - 1;
  shown.chosen = shown.rows[std::clamp(shown.Position() + rows, 0, last)].key;
}

void TopView::Descend() {
  if (level_ == kDetails || table().rows.empty()) return;
  Move(0);
  ++level_;
  table() = {.order = table().order};
  Rebuild();
}

void TopView::Type(int key) {
  std::string& filter = table().filter;
  typing_ = key != kEnterKey && key != kEscapeKey;
  if (key == kEscapeKey) {
    filter.clear();
  } else if (key == kBackspaceKey) {
    while (filter.size() > 1 && (filter.back() & 0xc0) == 0x80) filter.pop_back();  // UTF-8.
    if (!filter.empty()) filter.pop_back();
  } else if (key >= ' ' && key < kBackspaceKey) {
    filter += static_cast<char>(key);
  }
  Rebuild();
}

TopView::Request TopView::Press(int key) {
  if (key == kTerminalGone) return Request::kQuit;
  if (key == kNoKey) return Request::kNothing;
  if (typing_) {
    Type(key);
    return Request::kNothing;
  }
  const int all = static_cast<int>(table().rows.size());
  const std::pair<int, int> moves[] = {
      {kUpKey, -1},     {'k', -1},      {kDownKey, 1},        {'j', 1},
      {kHomeKey, -all}, {kEndKey, all}, {kPageUpKey, -page_}, {kPageDownKey, page_}};
  for (const auto& [mover, rows] : moves) {
    if (key == mover) Move(rows);
  }
  if (key == kEnterKey || key == kRightKey) {
    Descend();
  } else if (key == kEscapeKey && !table().filter.empty()) {
    Type(key);
  } else if (key == kEscapeKey || key == kLeftKey || key == kBackspaceKey) {
    level_ = std::max<int>(level_ - 1, kProcesses);
  } else if (key == '/' && level_ != kDetails) {
    typing_ = true;
  } else if (key == 's' && level_ != kDetails) {
    TopOrder& order = table().order;
    order = order == TopOrder::kName ? TopOrder::kLost : TopOrder{static_cast<int>(order) + 1};
    table().chosen.clear();
    Rebuild();
  }
  if (key == 'n') return Request::kSnapshot;
  return key == 'q' ? Request::kQuit : Request::kNothing;
}

std::string TopView::Title() const {
  if (snapshot_ == nullptr) return "mlbpf top: no snapshot yet, from " + Printable(source_);
  const absl::Duration age = std::max(absl::Now() - snapshot_->time, absl::ZeroDuration());
  const int64_t seconds = absl::ToInt64Seconds(age);
  return absl::StrCat("mlbpf top: snapshot ", snapshot_->number, ", ",
                      seconds == 0 ? "just now" : FormatTimeSpan(absl::Seconds(seconds)) + " ago",
                      ", from ", Printable(source_));
}

std::string TopView::Subtitle() const {
  const Table& processes = tables_[kProcesses];
  const Table& shown = tables_[level_];
  std::string text = FormatCount(std::ssize(shown.rows), "process");
  if (level_ != kProcesses) {
    const Process& process = *processes.rows[processes.Position()].process;
    text = absl::StrCat(ProcessTitle(process), ", ", NameOf(process.coverage));
    if (level_ == kDetails) return text;
    if (process.sites.empty() && !process.coverage_reason.empty()) {
      return text + ": " + Printable(process.coverage_reason);
    }
    text += ": " + FormatCount(std::ranges::count(shown.rows, nullptr, &TopRow::error), "site");
  }
  const char* orders[] = {"lost", "growth", "live", level_ == kSites ? "blocks" : "RSS", "name"};
  if (!shown.filter.empty()) absl::StrAppend(&text, " with '", Printable(shown.filter), "'");
  return absl::StrCat(text, ", by ", orders[static_cast<int>(shown.order)]);
}

std::string TopView::Footer() const {
  if (typing_) return "Filter: " + Printable(tables_[level_].filter) + "_";
  constexpr const char* kKeys[] = {"Enter sites  s sort  / filter",
                                   "Enter stack  Esc back  s sort  / filter", "Esc back"};
  return absl::StrCat(kKeys[level_], "  n new snapshot  q quit");
}

std::vector<ScreenLine> TopView::Draw(int height, const std::string& problem) {
  using Style = ScreenLine::Style;
  std::vector<ScreenLine> lines = {{Title(), Style::kBold}};
  if (!problem.empty()) lines.push_back({Printable(problem), Style::kInverse});
  const auto drops = [](const Process& process) { return process.dropped_events > 0; };
  if (snapshot_ != nullptr && std::ranges::any_of(snapshot_->processes, drops)) {
    lines.push_back({"WARNING: events were dropped, so findings may be missing", Style::kInverse});
  }
  lines.push_back({Subtitle()});
  if (level_ == kSites) {
    const Table& processes = tables_[kProcesses];
    for (const std::string& line : StoryOf(*processes.rows[processes.Position()].process))
      lines.push_back({line});
  }
  const char* headings[] = {kProcessHeading, kSiteHeading, ""};
  lines.push_back({headings[level_], Style::kBold});

  Table& shown = table();
  const int count = static_cast<int>(shown.rows.size());
  const int position = std::max(shown.Position(), 0);
  page_ = std::max(height - static_cast<int>(lines.size()) - 1, 1);
  shown.top =
      std::clamp(std::min(shown.top, count - page_), std::max(position - page_ + 1, 0), position);
  for (int row = shown.top; row < std::min(shown.top + page_, count); ++row) {
    lines.push_back({shown.rows[row].text, row == position ? Style::kInverse : Style::kPlain});
  }
  lines.resize(std::max(height - 1, 1));
  lines.push_back({Footer(), Style::kBold});
  return lines;
}

}  // namespace mlbpf
