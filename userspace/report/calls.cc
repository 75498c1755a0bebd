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

}  // namespace

std::string FunctionName(const Call& call) {
  const std::string& function = call.location->function;
  return Printable(function.empty() ? CodeAddress(*call.frame) : function);
}

std::string PlaceOf(const Call& call) {
  const Location& location = *call.location;
  if (location.file.empty())
    return Printable(call.frame->runtime.empty() ? CodeAddress(*call.frame) : call.frame->runtime);
  return Printable(BaseName(location.file)) +
         (location.line == 0 ? "" : absl::StrCat(":", location.line));
}

}  // namespace mlbpf
