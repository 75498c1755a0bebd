#include "service/view_data.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "analysis/identity.h"
#include "analysis/inventories.h"
#include "base/json_text.h"
#include "codec/api.h"
#include "http/message.h"
#include "http/server.h"
#include "model/snapshot.h"
#include "report/view.h"
#include "report/view_stacks.h"
#include "service/view_file.h"
#include "service/view_points.h"
#include "store/history_reader.h"
#include "store/when.h"

namespace mlbpf {
namespace {

using ViewText = absl::StatusOr<std::string>;
using SharedSnapshot = std::shared_ptr<const Snapshot>;

constexpr size_t kRememberedPoints = 4096;
constexpr size_t kRememberedSnapshots = 2;
constexpr int kEarlierTraces = 3;
constexpr absl::Duration kRecentFindings = absl::Hours(1);

std::string QueryValue(const ViewQuery& query, const std::string& key, const std::string& absent) {
  const auto found = query.find(key);
  return found == query.end() ? absent : found->second;
}

absl::StatusOr<absl::Time> QueryTime(const ViewQuery& query, const std::string& key) {
  int64_t milliseconds = 0;
  if (absl::SimpleAtoi(QueryValue(query, key, "0"), &milliseconds)) {
    return absl::FromUnixMillis(milliseconds);
  }
  return absl::InvalidArgumentError(key + " must be a number of milliseconds since 1970");
}

absl::StatusOr<std::string> WhenOf(const ViewQuery& query, Summaries all) {
  if (!query.contains("near") || all.empty()) return QueryValue(query, "at", "last");
  uint32_t near = 0;
  if (!absl::SimpleAtoi(QueryValue(query, "near", ""), &near))
    return absl::InvalidArgumentError("near must be the number of a snapshot");
  const auto distance = [&](const SnapshotSummary& one) { return std::abs(one.number - near); };
  return absl::StrCat(std::ranges::min_element(all, {}, distance)->number);
}

// The list up to the snapshot that `when` names.
absl::StatusOr<Summaries> UpTo(const std::string& when, Summaries all) {
  ASSIGN_OR_RETURN(const int64_t number, ResolveWhen(when, all));
  return all.first(std::ranges::find(all, number, &SnapshotSummary::number) - all.begin() + 1);
}

// Null if all findings are recent.
const SnapshotSummary* BeforeRecentFindings(Summaries all) {
  const auto found = std::find_if(all.rbegin(), all.rend(), [&](const SnapshotSummary& one) {
    return all.back().time - one.time >= kRecentFindings;
  });
  return found == all.rend() ? nullptr : &*found;
}

std::string WithStacks(std::string answer, const ViewStacks& stacks) {
  answer.pop_back();
  absl::StrAppend(&answer, ",\"table\":", stacks.Text(), "}");
  return answer;
}

class HistoryView {
 public:
  explicit HistoryView(FrameNamer namer) : namer_(std::move(namer)) {}

  ViewText Answer(const std::string& path, bool is_service, const std::string& route,
                  const ViewQuery& query) {
    ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open(path));
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> whole, history.List());
    ASSIGN_OR_RETURN(const std::string when, WhenOf(query, whole));
    ASSIGN_OR_RETURN(const Summaries all, UpTo(when, whole));
    if (route == "moment") return SnapshotInfoText(all, is_service);
    // Only after that one, by which the page tells that its server is alive.
    const std::lock_guard lock(turn_);
    // Decoded stacks hold until a snapshot is added. The file is not kept open, so that deleting it
    // frees its space.
    const std::tuple state(path, whole.size(), whole.back().time);
    if (std::exchange(rows_state_, state) != state) rows_ = {};
    history.SwapRows(rows_);
    const absl::Cleanup keep_rows = [&] { history.SwapRows(rows_); };
    if (route == "machine") return MachineText(history, all);
    const std::string id = QueryValue(query, "process", "");
    if (route == "file") return FileText(history, all, id, query);
    if (id.empty())
      return absl::InvalidArgumentError(route + " needs process=ID or process=PID.GENERATION");
    if (route == "series") return SeriesText(history, all, id, query);
    if (route == "sites") return SitesAnswer(history, all, id, QueryValue(query, "from", ""));
    ASSIGN_OR_RETURN(const Snapshot snapshot, history.Load(all.back().number, true, namer_));
    ASSIGN_OR_RETURN(const Process* process, Resolve(history, all, snapshot, id));
    ViewStacks stacks;
    ASSIGN_OR_RETURN(std::string layout, LayoutView(*process, stacks));
    return WithStacks(std::move(layout), stacks);
  }

 private:
  // The time tells it from a snapshot of that number in a history that has since been replaced.
  SharedSnapshot Remembered(const SnapshotSummary& summary) const {
    for (const SharedSnapshot& known : snapshots_) {
      if (known->number == summary.number && known->time == summary.time) return known;
    }
    return nullptr;
  }

  absl::StatusOr<SharedSnapshot> Load(HistoryReader& history, const SnapshotSummary& summary,
                                      bool remember = true) {
    if (SharedSnapshot known = Remembered(summary)) return known;
    ASSIGN_OR_RETURN(Snapshot loaded, history.Load(summary.number, /*with_blocks=*/false, namer_));
    AddGroupsAsSites(loaded);
    SharedSnapshot snapshot = std::make_shared<const Snapshot>(std::move(loaded));
    if (remember) snapshots_.push_back(snapshot);
    if (snapshots_.size() > kRememberedSnapshots) snapshots_.pop_front();
    return snapshot;
  }

  // A link may be older than this trace, and may name the process as an earlier one did.
  absl::StatusOr<const Process*> Resolve(HistoryReader& history, Summaries all,
                                         const Snapshot& snapshot, const std::string& id) {
    if (const Process* process = FindViewed(snapshot, id)) return process;
    int traces = absl::StrContains(id, '.') ? kEarlierTraces : 0;
    for (auto one = all.rbegin() + 1; one != all.rend() && traces > 0; ++one) {
      if (!one->final) continue;
      --traces;
      ASSIGN_OR_RETURN(const SharedSnapshot earlier, Load(history, *one, /*remember=*/false));
      const Process* then = FindViewed(*earlier, id);
      if (then == nullptr) continue;
      if (const Process* now = FindProgram(snapshot, {*earlier, *then})) return now;
      break;
    }
    return NotListed(snapshot, id);
  }

  ViewText MachineText(HistoryReader& history, Summaries all) {
    SharedSnapshot earlier;
    if (const SnapshotSummary* summary = BeforeRecentFindings(all)) {
      ASSIGN_OR_RETURN(earlier, Load(history, *summary));
    }
    ASSIGN_OR_RETURN(const SharedSnapshot snapshot, Load(history, all.back()));
    return MachineView(*snapshot, earlier.get());
  }

  ViewText SitesAnswer(HistoryReader& history, Summaries all, const std::string& id,
                       const std::string& from) {
    ASSIGN_OR_RETURN(const SharedSnapshot snapshot, Load(history, all.back()));
    ASSIGN_OR_RETURN(const Process* process, Resolve(history, all, *snapshot, id));
    ViewStacks stacks;
    if (from.empty()) return WithStacks(ProcessView({*snapshot, *process}, stacks), stacks);
    ASSIGN_OR_RETURN(const Summaries earlier, UpTo(from, all));
    ASSIGN_OR_RETURN(const SharedSnapshot before, Load(history, earlier.back()));
    return WithStacks(ChangeView(*before, {*snapshot, *process}, stacks), stacks);
  }

  // Without an id, the file holds every process.
  ViewText FileText(HistoryReader& history, Summaries all, const std::string& id,
                    const ViewQuery& query) {
    ASSIGN_OR_RETURN(const SharedSnapshot last, Load(history, all.back()));
    const Process* chosen = nullptr;
    if (!id.empty()) {
      ASSIGN_OR_RETURN(chosen, Resolve(history, all, *last, id));
    }
    ViewFileOptions options;
    if (query.contains("from")) {
      ASSIGN_OR_RETURN(const int64_t from, ResolveWhen(QueryValue(query, "from", ""), all));
      ASSIGN_OR_RETURN(const int64_t to, ResolveWhen(QueryValue(query, "to", "last"), all));
      options.range = {from, to};
    }
    const auto load = [&](int64_t number, bool with_blocks) -> absl::StatusOr<Snapshot> {
      ASSIGN_OR_RETURN(Snapshot snapshot, history.Load(number, with_blocks, namer_));
      std::erase_if(snapshot.processes,
                    [&](const Process& one) { return chosen && one.key.pid != chosen->key.pid; });
      return snapshot;
    };
    ASSIGN_OR_RETURN(const std::string page, RenderViewFile(all, load, options));
    return JsonText({{"page", page}});
  }

  // The process of a graph.
  struct Graphed {
    std::string id;
    SharedSnapshot last;
    const Process* process = nullptr;  // Null if it is gone by the last snapshot.

    const Process* In(const Snapshot& snapshot) const {
      return process ? FindProgram(snapshot, {*last, *process}) : FindViewed(snapshot, id);
    }
  };

  // Empty where the snapshot lacks the process, or a running trace has just thinned it away.
  ViewText StatsText(HistoryReader& history, const SnapshotSummary& summary,
                     const Graphed& graphed) {
    const std::pair key(summary.time, graphed.id);
    if (const auto known = stats_.find(key); known != stats_.end()) return known->second;
    const absl::StatusOr<SharedSnapshot> snapshot = Load(history, summary, /*remember=*/false);
    if (absl::IsNotFound(snapshot.status())) return "";
    RETURN_IF_ERROR(snapshot.status());
    const Process* process = graphed.In(**snapshot);
    if (process == nullptr) return "";
    if (stats_.size() >= kRememberedPoints) stats_.clear();
    return stats_[key] = StatsView(*process);
  }

  ViewText SeriesText(HistoryReader& history, Summaries all, const std::string& id,
                      const ViewQuery& query) {
    ASSIGN_OR_RETURN(const absl::Time start, QueryTime(query, "start"));
    ASSIGN_OR_RETURN(const absl::Time end, QueryTime(query, "end"));
    Graphed graphed = {id};
    ASSIGN_OR_RETURN(graphed.last, Load(history, all.back()));
    graphed.process = Resolve(history, all, *graphed.last, id).value_or(nullptr);
    if (graphed.process != nullptr) graphed.id = ViewId({*graphed.last, *graphed.process});
    // A young process gets all the points, however long the history is.
    const auto birth = std::ranges::partition_point(all, [&](const SnapshotSummary& one) {
      return StatsText(history, one, graphed).value_or("").empty();
    });
    const Summaries life(birth, all.end());
    std::set<const SnapshotSummary*> picked = {&all.back()};
    PickPoints(life, picked);
    const auto first = std::ranges::find_if(life, [&](auto& one) { return one.time >= start; });
    const auto last = std::find_if(first, life.end(), [&](auto& one) { return one.time > end; });
    PickPoints({first, last}, picked);

    ListText points;
    const SnapshotSummary* previous = nullptr;
    for (const SnapshotSummary* one : picked) {
      ASSIGN_OR_RETURN(const std::string stats, StatsText(history, *one, graphed));
      if (stats.empty()) continue;
      points.Next()->append(PointText(*one, previous, stats));
      previous = one;
    }
    return ObjectText({{"points", points.Text()}});
  }

  const FrameNamer namer_;
  std::mutex turn_;
  DecodedRows rows_;
  std::tuple<std::string, size_t, absl::Time> rows_state_;
  std::deque<SharedSnapshot> snapshots_;
  std::map<std::pair<absl::Time, std::string>, std::string> stats_;
};

}  // namespace

void AddViewRoutes(HttpServer& server, const ViewAnswerer& answer) {
  const auto add = [&](const std::string& route, std::vector<std::string> parameters) {
    server.Get(
        absl::StrCat(kApiRoot, "view/", route), std::move(parameters),
        [route, answer](const HttpRequest& request) { return answer(route, request.parameters); });
  };
  add("moment", {"at", "near"});
  add("file", {"at", "process", "from", "to"});
  add("machine", {"at"});
  add("sites", {"at", "process", "from"});
  add("series", {"at", "process", "start", "end"});
  add("layout", {"at", "process"});
}

ViewAnswerer ViewOfHistory(std::function<std::string()> path, bool is_service, FrameNamer namer) {
  return [view = std::make_shared<HistoryView>(std::move(namer)), path = std::move(path),
          is_service](const std::string& route, const ViewQuery& query) {
    return view->Answer(path(), is_service, route, query);
  };
}

}  // namespace mlbpf
