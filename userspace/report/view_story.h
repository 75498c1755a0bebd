// What the web view tells first about a process. docs/web.md describes the JSON.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/snapshot.h"
#include "report/view_stacks.h"

namespace mlbpf {

// Each stack has a few words that say what happened there.
using LabelledStacks = std::vector<std::pair<const char*, StackRef>>;

struct ViewedFinding {
  std::string kind;
  std::string text;
  bool uncertain = false;
  LabelledStacks stacks;
};

// The largest or newest few of each kind.
std::vector<ViewedFinding> FindingsOf(const Process& process, size_t most_of_a_kind);

// Where its memory is, and then its findings, types, holders and the sites that pin its pages.
std::string StoryView(const Process& process, ViewStacks& stacks);

}  // namespace mlbpf
