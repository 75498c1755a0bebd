#include "report/calls.h"

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/units.h"

namespace mlbpf {
namespace {

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string CodeAddress(const Frame& frame) {
  return (frame.module ? BaseName(frame.module->path) + "+" : "") + FormatAddress(frame.offset);
}

void AppendCalls(const Frame& frame, std::vector<Call>& calls) {
  static const Location kUnknown;
  if (frame.locations.empty()) calls.push_back({&frame, &kUnknown});
  for (const Location& location : frame.locations) {
    calls.push_back({&frame, &location, &location != &frame.locations.back()});
  }
}

}  // namespace

std::vector<Call> CallsOf(const Frame& frame) {
  std::vector<Call> calls;
  AppendCalls(frame, calls);
  return calls;
}

std::vector<Call> CallsOf(const Stack& stack) {
  std::vector<Call> calls;
  for (const auto& frame : stack.frames) AppendCalls(*frame, calls);
  return calls;
}

std::string FunctionName(const Call& call) {
  const std::string& function = call.location->function;
  return Printable(function.empty() ? CodeAddress(*call.frame) : function);
}

std::string PlaceOf(const Call& call) {
  const Location& location = *call.location;
  if (location.file.empty()) return Printable(CodeAddress(*call.frame));
  return Printable(BaseName(location.file)) +
         (location.line == 0 ? "" : absl::StrCat(":", location.line));
}

}  // namespace mlbpf
