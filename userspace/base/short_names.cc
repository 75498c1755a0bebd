#include "base/short_names.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"

namespace mlbpf {
namespace {

constexpr std::string_view kEllipsis = "...";

// The length of what starts `text` and is no bracket, though it may look like one. It may be 0.
size_t LookalikeLength(std::string_view text) {
  // This is asked at every character of every name, and most can start none of the words.
  if (!text.starts_with('(') && !text.starts_with('o') && !text.starts_with('-')) return 0;
  for (const std::string_view word :
       {"(anonymous namespace)", "operator()", "operator<=>", "operator<<", "operator>>",
        "operator->", "operator<", "operator>", "->"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Replaces what lies more than `kept` levels deep in those brackets.
std::string CollapseBrackets(std::string_view name, char open, char close, int kept) {
  std::string result;
  int depth = 0;
  while (!name.empty()) {
    const std::string_view next = name.substr(0, std::max<size_t>(LookalikeLength(name), 1));
    name.remove_prefix(next.size());
    if (next.size() == 1 && next[0] == close && depth > 0) --depth;
    if (depth <= kept) result += next;
    if (next.size() == 1 && next[0] == open && depth++ == kept && !name.starts_with(close))
      result += kEllipsis;
  }
  return result;
}

// Rust's <Type as Trait>::function keeps its outer brackets, since the type is in them.
std::string WithoutTemplates(std::string_view name) {
  return CollapseBrackets(name, '<', '>', name.starts_with('<') ? 1 : 0);
}

std::string WithoutParameters(std::string_view name) { return CollapseBrackets(name, '(', ')', 0); }

}  // namespace

std::string WithoutMiddle(std::string_view name, size_t most_bytes) {
  if (name.size() <= most_bytes) return std::string(name);
  const auto is_inside_character = [&](size_t at) {
    return at < name.size() && (name[at] & 0xc0) == 0x80;
  };
  const size_t half = (most_bytes - std::min(most_bytes, kEllipsis.size())) / 2;
  size_t head = half;
  size_t tail = name.size() - half;
  while (head > 0 && is_inside_character(head)) --head;
  while (is_inside_character(tail)) ++tail;
  return std::string(name.substr(0, head)).append(kEllipsis).append(name.substr(tail));
}

std::string BareName(std::string_view function) {
  std::string name = WithoutTemplates(function);
  if (name.starts_with('<')) return name;
  size_t start = 0;
  size_t end = 0;
  bool is_operator = false;
  while (end < name.size()) {
    const std::string_view rest = std::string_view(name).substr(end);
    const size_t length = LookalikeLength(rest);
    if (length == 0 && rest[0] == '(') break;
    is_operator |= rest.starts_with("operator");
    if (rest[0] == ' ' && !is_operator) start = end + 1;
    end += std::max<size_t>(length, 1);
  }
  return name.substr(start, end - start);
}

std::string ShortName(std::string_view function, size_t most_bytes) {
  if (function.size() <= most_bytes) return std::string(function);
  const std::string name = absl::StrReplaceAll(
      std::string(function),
      {{"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        "std::string"},
       {"std::__cxx11::", "std::"},
       {"std::__1::", "std::"},
       {"[abi:cxx11]", ""}});
  const std::string shallow = CollapseBrackets(name, '<', '>', 1);
  const std::string plain = WithoutParameters(WithoutTemplates(name));
  for (const std::string& choice :
       {name, shallow, WithoutParameters(shallow), WithoutTemplates(name), plain}) {
    if (choice.size() <= most_bytes) return choice;
  }
  // The name of a lambda goes on behind the parameters of the function around it.
  const std::string rest = plain.substr(std::min(plain.find(BareName(plain)), plain.size()));
  const std::string& last = rest.empty() ? plain : rest;
  return WithoutMiddle(last, most_bytes);
}

}  // namespace mlbpf
