#include "service/view_data.h"

#include <algorithm>
#include <bit>
#include <cstdint>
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
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "analysis/identity.h"
#include "analysis/inventories.h"
#include "base/json_text.h"
#include "codec/api.h"
#include "codec/messages.h"
#include "http/errors.h"
#include "http/message.h"
#include "http/server.h"
#include "model/snapshot.h"
#include "report/view.h"
#include "report/view_stacks.h"
#include "store/history_reader.h"
#include "store/when.h"

namespace mlbpf {
namespace {

using Summaries = std::span<const SnapshotSummary>;
using ViewText = absl::StatusOr<std::string>;
using SharedSnapshot = std::shared_ptr<const Snapshot>;

// Each point of a graph costs the loading of a snapshot.
constexpr size_t kGraphPoints = 128;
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

// The list up to the snapshot that `when` names.
absl::StatusOr<Summaries> UpTo(const std::string& when, Summaries all) {
  ASSIGN_OR_RETURN(const int64_t number, ResolveWhen(when, all));
  return all.first(std::ranges::find(all, number, &SnapshotSummary::number) - all.begin() + 1);
}

const SnapshotSummary* NewestWithBlocks(Summaries all) {
  const auto found =
      std::ranges::find(all.rbegin(), all.rend(), true, &SnapshotSummary::has_blocks);
  return found == all.rend() ? nullptr : &*found;
}

// Null if all findings are recent.
const SnapshotSummary* BeforeRecentFindings(Summaries all) {
  const auto found = std::find_if(all.rbegin(), all.rend(), [&](const SnapshotSummary& one) {
    return all.back().time - one.time >= kRecentFindings;
  });
  return found == all.rend() ? nullptr : &*found;
}

std::string SnapshotInfoText(Summaries all, bool is_service) {
  const SnapshotSummary* blocks = NewestWithBlocks(all);
  return ObjectText({{"snapshot", absl::StrCat(all.back().number)},
                     {"name", NameText(all.back().name)},
                     {"time", absl::StrCat(absl::ToUnixMillis(all.back().time))},
                     {"blocks_at", blocks ? absl::StrCat(blocks->number) : "null"},
                     {"service", is_service ? "true" : "false"}});
}

// Both ends, and the first in each period of the clock. Periods are powers of two, so the choice
// stays the same while a history grows, and its points can be remembered.
void PickPoints(Summaries range, std::set<const SnapshotSummary*>& picked) {
  if (range.empty()) return;
  const auto [first, last] = std::ranges::minmax(range, {}, &SnapshotSummary::time);
  const auto span = static_cast<uint64_t>(absl::ToInt64Milliseconds(last.time - first.time));
  const auto period = static_cast<int64_t>(std::bit_ceil(span / kGraphPoints + 1));
  std::set<int64_t> periods;
  for (const SnapshotSummary& one : range) {
    const bool opens_period = periods.insert(absl::ToUnixMillis(one.time) / period).second;
    if (opens_period || range.size() <= kGraphPoints) picked.insert(&one);
  }
  picked.insert(&range.back());
}

// `previous` is the point before, in the same list, or null.
std::string PointText(const SnapshotSummary& one, const SnapshotSummary* previous,
                      const std::string& stats) {
  const bool thinned = previous != nullptr && one.number - previous->number > &one - previous;
  return ObjectText({{"snapshot", absl::StrCat(one.number)},
                     {"time", absl::StrCat(absl::ToUnixMillis(one.time))},
                     {"thinned", thinned ? "true" : "false"},
                     {"figures", stats}});
}

absl::Status NotListed(const Snapshot& snapshot, const std::string& id) {
  return absl::NotFoundError(
      absl::StrCat("snapshot ", snapshot.number, " has no process '", id, "'"));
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
    ASSIGN_OR_RETURN(const Summaries all, UpTo(QueryValue(query, "at", "last"), whole));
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

// Each answer is an element of its own, which the page parses only when it needs it.
void EmbedAnswer(const std::string& name, const std::string& json, std::string& page) {
  // Only a JSON string can hold a "<", and there it has an escape.
  absl::StrAppend(&page, "<script type=\"application/json\" id=\"answer-", name, "\">",
                  absl::StrReplaceAll(json, {{"<", "\\u003c"}}), "</script>\n");
}

// The page adds up the changes from point to point to get that of any range.
absl::Status EmbedGraphs(Summaries all, const Snapshot& last, const SnapshotLoader& load,
                         ViewStacks& stacks, std::string& page) {
  struct Graph {
    ListText points;
    ListText steps;
    const SnapshotSummary* previous = nullptr;
  };
  std::vector<Graph> graphs(last.processes.size());
  std::set<const SnapshotSummary*> picked;
  PickPoints(all, picked);
  Snapshot before;
  for (const SnapshotSummary* one : picked) {
    absl::StatusOr<Snapshot> snapshot = load(one->number, /*with_blocks=*/false);
    if (absl::IsNotFound(snapshot.status())) continue;  // A running trace has just thinned it.
    RETURN_IF_ERROR(snapshot.status());
    for (size_t i = 0; i < graphs.size(); ++i) {
      const Process* found = FindProgram(*snapshot, {last, last.processes[i]});
      if (found == nullptr) continue;
      const Process& process = *found;
      Graph& graph = graphs[i];
      graph.points.Next()->append(PointText(*one, graph.previous, StatsView(process)));
      if (graph.previous != nullptr) {
        graph.steps.Next()->append(
            ObjectText({{"snapshot", absl::StrCat(one->number)},
                        {"change", ChangeView(before, {*snapshot, process}, stacks)}}));
      }
      graph.previous = one;
    }
    before = *std::move(snapshot);
  }
  for (size_t i = 0; i < graphs.size(); ++i) {
    const std::string id = ViewId({last, last.processes[i]});
    const Graph& graph = graphs[i];
    EmbedAnswer("series-" + id, ObjectText({{"points", graph.points.Text()}}), page);
    EmbedAnswer("steps-" + id, graph.steps.Text(), page);
  }
  return absl::OkStatus();
}

}  // namespace

void AddViewRoutes(HttpServer& server, const ViewAnswerer& answer) {
  const auto add = [&](const std::string& route, std::vector<std::string> parameters) {
    server.Get(
        absl::StrCat(kApiRoot, "view/", route), std::move(parameters),
        [route, answer](const HttpRequest& request) { return answer(route, request.parameters); });
  };
  add("moment", {"at"});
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

ViewText RenderViewFile(Summaries snapshots, const SnapshotLoader& load) {
  std::string page = kWebPage;
  ASSIGN_OR_RETURN(Snapshot last, load(snapshots.back().number, /*with_blocks=*/false));
  AddGroupsAsSites(last);
  EmbedAnswer("moment", SnapshotInfoText(snapshots, /*is_service=*/false), page);
  EmbedAnswer("machine", MachineView(last, /*earlier=*/nullptr), page);
  ViewStacks stacks;
  RETURN_IF_ERROR(EmbedGraphs(snapshots, last, load, stacks, page));
  Snapshot with_blocks;
  if (const SnapshotSummary* summary = NewestWithBlocks(snapshots)) {
    ASSIGN_OR_RETURN(with_blocks, load(summary->number, /*with_blocks=*/true));
  }
  ApiJson ids = ApiJson::object();
  for (const Process& process : last.processes) {
    const std::string id = ViewId({last, process});
    EmbedAnswer("sites-" + id, ProcessView({last, process}, stacks), page);
    ids[IdInTrace(process.key)] = id;
    const Process* mapped = FindProgram(with_blocks, {last, process});
    const ViewText layout = mapped ? LayoutView(*mapped, stacks) : NotListed(with_blocks, id);
    EmbedAnswer("layout-" + id, layout.ok() ? *layout : ErrorBody(layout.status()), page);
  }
  EmbedAnswer("ids", ids.dump(), page);
  EmbedAnswer("table", stacks.Text(), page);
  return page;
}

}  // namespace mlbpf
