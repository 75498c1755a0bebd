#include "service/view_file.h"

#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/diff.h"
#include "analysis/identity.h"
#include "analysis/inventories.h"
#include "base/json_text.h"
#include "http/errors.h"
#include "report/view.h"
#include "report/view_stacks.h"

namespace mlbpf {
namespace {

// Of the changes that reach from a point to the last snapshot, each of which can list every site.
constexpr size_t kMostBytesOfLongChanges = 32 << 20;

// The page adds up the steps from point to point to get the change of a range. Where they would not
// add up to what `mlbpf diff` gives, it needs the range's own change, or moves the range.
class ViewFile {
 public:
  ViewFile(Summaries all, const SnapshotLoader& load, const ViewFileOptions& options)
      : all_(all), load_(load), options_(options) {}

  absl::StatusOr<std::string> Render() && {
    ASSIGN_OR_RETURN(last_, LoadWithGroups(all_.back().number));
    graphs_.resize(last_.processes.size());
    Embed("moment", SnapshotInfoText(all_, /*is_service=*/false));
    Embed("machine", MachineView(last_, /*earlier=*/nullptr));
    RETURN_IF_ERROR(AddPoints());
    RETURN_IF_ERROR(EmbedProcesses());
    Embed("table", stacks_.Text());
    if (options_.opens_last_process && !last_.processes.empty())
      Embed("start", NameText("process=" + ViewId({last_, last_.processes.back()})));
    return std::move(page_);
  }

 private:
  struct Graph {
    ListText points;
    ListText changes;
    const SnapshotSummary* previous = nullptr;
  };

  absl::StatusOr<Snapshot> LoadWithGroups(int64_t number) const {
    ASSIGN_OR_RETURN(Snapshot snapshot, load_(number, /*with_blocks=*/false));
    AddGroupsAsSites(snapshot);
    return snapshot;
  }

  // Each answer is an element of its own, which the page parses only when it needs it.
  void Embed(const std::string& name, const std::string& json) {
    // Only a JSON string can hold a "<", and there it has an escape.
    absl::StrAppend(&page_, "<script type=\"application/json\" id=\"answer-", name, "\">",
                    absl::StrReplaceAll(json, {{"<", "\\u003c"}}), "</script>\n");
  }

  size_t AddChange(const Snapshot& before, ListedProcess after, bool adds_up, Graph& graph) {
    const std::string text = ObjectText({{"from", absl::StrCat(before.number)},
                                         {"to", absl::StrCat(after.snapshot.number)},
                                         {"adds_up", adds_up ? "true" : "false"},
                                         {"change", ChangeView(before, after, stacks_)}});
    graph.changes.Next()->append(text);
    return text.size();
  }

  void AddPoint(const SnapshotSummary& summary, const Snapshot& before, ListedProcess now,
                const Process& newest, Graph& graph) {
    graph.points.Next()->append(PointText(summary, graph.previous, StatsView(now.process)));
    graph.previous = &summary;
    if (const Process* earlier = FindProgram(before, now))
      AddChange(before, now, ChangesAddUp({before, *earlier}, now), graph);
    if (!ChangesAddUp(now, {last_, newest}) && long_change_bytes_ < kMostBytesOfLongChanges)
      long_change_bytes_ += AddChange(now.snapshot, {last_, newest}, /*adds_up=*/false, graph);
    if (options_.range && summary.number == options_.range->second && range_start_)
      AddChange(*range_start_, now, /*adds_up=*/false, graph);
  }

  absl::Status AddPoints() {
    std::set<const SnapshotSummary*> picked;
    PickPoints(all_, picked);
    for (const SnapshotSummary& one : all_) {
      const auto& range = options_.range;
      if (range && (one.number == range->first || one.number == range->second)) picked.insert(&one);
    }
    Snapshot before;
    for (const SnapshotSummary* one : picked) {
      absl::StatusOr<Snapshot> snapshot = LoadWithGroups(one->number);
      if (absl::IsNotFound(snapshot.status())) continue;  // A running trace has just thinned it.
      RETURN_IF_ERROR(snapshot.status());
      for (size_t i = 0; i < graphs_.size(); ++i) {
        const Process& newest = last_.processes[i];
        if (const Process* found = FindProgram(*snapshot, {last_, newest}))
          AddPoint(*one, before, {*snapshot, *found}, newest, graphs_[i]);
      }
      if (options_.range && one->number == options_.range->first) range_start_ = *snapshot;
      before = *std::move(snapshot);
    }
    return absl::OkStatus();
  }

  absl::Status EmbedProcesses() {
    Snapshot with_blocks;
    if (const SnapshotSummary* summary = NewestWithBlocks(all_)) {
      ASSIGN_OR_RETURN(with_blocks, load_(summary->number, /*with_blocks=*/true));
    }
    ApiJson ids = ApiJson::object();
    for (size_t i = 0; i < graphs_.size(); ++i) {
      const ListedProcess listed = {last_, last_.processes[i]};
      const std::string id = ViewId(listed);
      ids[IdInTrace(listed.process.key)] = id;
      Embed("series-" + id, ObjectText({{"points", graphs_[i].points.Text()}}));
      Embed("changes-" + id, graphs_[i].changes.Text());
      Embed("sites-" + id, ProcessView(listed, stacks_));
      const Process* mapped = FindProgram(with_blocks, listed);
      const absl::StatusOr<std::string> layout =
          mapped ? LayoutView(*mapped, stacks_) : NotListed(with_blocks, id);
      Embed("layout-" + id, layout.ok() ? *layout : ErrorBody(layout.status()));
    }
    Embed("ids", ids.dump());
    return absl::OkStatus();
  }

  const Summaries all_;
  const SnapshotLoader& load_;
  const ViewFileOptions& options_;
  Snapshot last_;
  std::optional<Snapshot> range_start_;
  std::vector<Graph> graphs_;  // Of each process of the last snapshot.
  size_t long_change_bytes_ = 0;
  ViewStacks stacks_;
  std::string page_ = kWebPage;
};

}  // namespace

absl::StatusOr<std::string> RenderViewFile(Summaries snapshots, const SnapshotLoader& load,
                                           const ViewFileOptions& options) {
  return ViewFile(snapshots, load, options).Render();
}

}  // namespace mlbpf
