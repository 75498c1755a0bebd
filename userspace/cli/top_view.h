// What `mlbpf top` shows, and what its keys do. It knows neither the terminal nor the service.
#pragma once

#include <array>
#include <memory>

#include "cli/terminal.h"
#include "cli/top_rows.h"

namespace mlbpf {

class TopView {
 public:
  enum class Request { kNothing, kQuit, kSnapshot };

  explicit TopView(std::string source) : source_(std::move(source)) {}

  void SetSnapshot(std::shared_ptr<const Snapshot> snapshot);
  Request Press(int key);
  // `problem` is shown above the table, unless it is empty.
  std::vector<ScreenLine> Draw(int height, const std::string& problem);

 private:
  enum Level { kProcesses, kSites, kDetails };
  struct Table {
    std::vector<TopRow> rows;
    TopOrder order = TopOrder::kLost;
    std::string filter;
    std::string chosen;  // A key. Until the user picks one, the first row is chosen.
    int top = 0;

    // Negative if the chosen row is gone.
    int Position() const;
  };

  Table& table() { return tables_[level_]; }
  void Rebuild();
  void Move(int rows);
  void Descend();
  void Type(int key);
  std::string Title() const;
  std::string Subtitle() const;
  std::string Footer() const;

  const std::string source_;
  std::shared_ptr<const Snapshot> snapshot_;  // The rows point into it.
  std::array<Table, 3> tables_;
  int level_ = kProcesses;
  int page_ = 1;
  bool typing_ = false;
};

}  // namespace mlbpf
