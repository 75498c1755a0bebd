// Node.js, and its V8.

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "runtimes/jit.h"

namespace mlbpf {
namespace {

// As in "JS:*cacheBody /srv/app.js:7:19". The mark is the compiler's, and the line is the
// function's first.
Location ParseNodeName(const std::string& name) {
  absl::string_view rest = name;
  if (!absl::ConsumePrefix(&rest, "JS:") && !absl::ConsumePrefix(&rest, "LazyCompile:") &&
      !absl::ConsumePrefix(&rest, "Function:") &&
      !absl::ConsumePrefix(&rest, "InterpretedFunction:") &&
      !absl::ConsumePrefix(&rest, "Script:") && !absl::ConsumePrefix(&rest, "Eval:"))
    return {name};
  rest.remove_prefix(std::min(rest.find_first_not_of("*~^+'"), rest.size()));
  // A getter's name has a space, and so may a path.
  const size_t before_path = std::min(rest.find(" /"), rest.find(" file://"));
  const size_t space = before_path != rest.npos ? before_path : rest.rfind(' ');
  if (space == rest.npos) return {std::string(rest)};
  Location location = {space == 0 ? "(anonymous)" : std::string(rest.substr(0, space))};
  absl::string_view place = absl::StripPrefix(rest.substr(space + 1), "file://");
  for (int numbers = 0; numbers < 2; ++numbers) {
    const size_t colon = place.rfind(':');
    uint32_t number = 0;
    if (colon == place.npos || !absl::SimpleAtoi(place.substr(colon + 1), &number)) break;
    location.line = number;
    place = place.substr(0, colon);
  }
  location.file = std::string(place);
  return location;
}

}  // namespace

const Jit& NodeJit() {
  static const Jit kJit = {ParseNodeName, true,
                           "JavaScript frames need a perf map. Start node with --perf-basic-prof "
                           "--interpreted-frames-native-stack"};
  return kJit;
}

}  // namespace mlbpf
