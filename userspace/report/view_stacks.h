// The stacks of the web view's answers, each once. docs/web.md describes the JSON.
//
//   const size_t position = stacks.Add(site.stack);  // What a site or an error refers to.
//   ObjectText({{"sites", sites}, {"table", stacks.Text()}});
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "model/stack.h"

namespace mlbpf {

// A million numbers are too many for a tree of JSON values, so large answers are joined as text.
std::string ObjectText(std::initializer_list<std::pair<std::string_view, std::string_view>> fields);
// A JSON string of the printable form.
std::string NameText(std::string_view name);

class ListText {
 public:
  // Where to append one more item.
  std::string* Next() { return &(items_.empty() ? items_ : items_ += ','); }
  std::string Text() const { return "[" + items_ + "]"; }

 private:
  std::string items_;
};

class ViewStacks {
 public:
  // The same instructions get the same position, whichever snapshot they come from.
  size_t Add(const StackRef& stack);
  std::string Text() const;

 private:
  struct KnownFrame {
    uint64_t hash = 0;
    std::string calls;  // Their positions, joined by commas.
  };

  const KnownFrame& AddFrame(const std::shared_ptr<const Frame>& frame);

  absl::flat_hash_map<std::shared_ptr<const Frame>, KnownFrame> frames_;
  absl::flat_hash_map<std::string, size_t> call_positions_;
  absl::flat_hash_map<uint64_t, size_t> stack_positions_;
  ListText calls_;
  ListText stacks_;
};

}  // namespace mlbpf
