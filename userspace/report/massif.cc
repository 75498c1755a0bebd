#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/printable.h"
#include "report/calls.h"
#include "report/export.h"

namespace mlbpf {
namespace {

// ms_print takes the rest of a line after # as a comment, and lambdas have one in their names.
std::string WithoutComment(const std::string& text) {
  return absl::StrReplaceAll(text, {{"#", "_"}});
}

// From the allocator outwards.
struct Node {
  int64_t bytes = 0;
  std::map<std::string, Node> callers;
};

void AddStack(const Stack& stack, int64_t bytes, Node& root) {
  Node* node = &root;
  node->bytes += bytes;
  const auto descend = [&](const std::string& label) {
    node = &node->callers[label];
    node->bytes += bytes;
  };
  for (const Call& call : CallsOf(stack)) {
    descend(WithoutComment(
        absl::StrFormat("0x%X: %s (%s)", call.frame->offset, FunctionName(call), PlaceOf(call))));
  }
  if (stack.truncated) descend(absl::StrCat("0x0: ", kCutStackName));
}

void AppendTree(const std::string& label, const Node& node, size_t depth, std::string& text) {
  absl::StrAppend(&text, std::string(depth, ' '), "n", node.callers.size(), ": ", node.bytes, " ",
                  label, "\n");
  std::vector<const std::pair<const std::string, Node>*> callers;
  for (const auto& caller : node.callers) callers.push_back(&caller);
  std::ranges::stable_sort(callers, std::greater(),
                           [](const auto* caller) { return caller->second.bytes; });
  for (const auto* caller : callers) AppendTree(caller->first, caller->second, depth + 1, text);
}

}  // namespace

void MassifWriter::Add(const Snapshot& snapshot) {
  Node root;
  std::set<std::string> commands;
  for (const Process& process : snapshot.processes) {
    commands.insert(WithoutComment(Printable(process.command)));
    for (const Site& site : process.sites) {
      const int64_t bytes = WeightOf(site, options_.heap, options_.weight).bytes;
      if (bytes > 0) AddStack(*site.stack, bytes, root);
    }
  }
  if (!commands.empty()) commands_ = absl::StrJoin(commands, ", ");
  Entry& entry = entries_.emplace_back(Entry{snapshot.time, root.bytes});
  AppendTree("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.", root, 0,
             entry.tree);
}

std::string MassifWriter::Render() const {
  std::string text = absl::StrCat("desc: mlbpf, heap ", WithoutComment(Printable(options_.heap)),
                                  "\ncmd: ", commands_, "\ntime_unit: ms\n");
  const auto peak = std::ranges::max_element(entries_, {}, &Entry::bytes);
  int64_t milliseconds = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    // ms_print needs times in order, though the clock may have been set back.
    milliseconds =
        std::max(milliseconds, absl::ToInt64Milliseconds(entry->time - entries_[0].time));
    absl::StrAppend(&text, "#-----------\nsnapshot=", entry - entries_.begin(),
                    "\n#-----------\ntime=", milliseconds, "\nmem_heap_B=", entry->bytes,
                    "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=",
                    entry == peak ? "peak\n" : "detailed\n", entry->tree);
  }
  return text;
}

}  // namespace mlbpf
