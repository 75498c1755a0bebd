// Decides what the service's log says: each finding once, and a few lines on what changed.
//
//   for (const NewsItem& item : news.In(snapshot)) Log(item.priority, item.text);
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/diff.h"
#include "model/news_item.h"

namespace mlbpf {

class News {
 public:
  // Empty if it has been told.
  std::optional<NewsItem> Of(const Process& process, const Finding& error);
  // Every snapshot, in order. What was told of a process that it lacks is forgotten.
  std::vector<NewsItem> In(const Snapshot& snapshot);

 private:
  struct Told {
    std::set<std::string> errors;
    std::set<std::string> leaks;
    bool growing = false;
    bool dropping = false;
    bool out_of_memory = false;
    bool failed = false;
    bool partly_judged = false;
  };

  void AddNewsOf(const Process& process, std::vector<NewsItem>& items);

  std::map<ProcessKey, Told> told_;
  bool machine_growing_ = false;
};

// One line for the snapshot, and one for each of the few processes that gained most. `before` may
// be null.
NewsItem ShortDiff(const Snapshot* before, const Snapshot& after);

}  // namespace mlbpf
