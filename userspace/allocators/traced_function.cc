#include "allocators/traced_function.h"

namespace mlbpf {

std::vector<TracedFunction> Each(std::initializer_list<const char*> names, TracedFunction shape) {
  std::vector<TracedFunction> functions;
  for (const char* name : names) {
    shape.name = name;
    functions.push_back(shape);
  }
  return functions;
}

std::vector<TracedFunction> operator+(std::vector<TracedFunction> first,
                                      const std::vector<TracedFunction>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TracedFunction Reported(SystemCall call, bool may_leave, int out) {
  return {.role = abi::kReport,
          .address = 1,
          .size = 2,
          .count = call == SystemCall::kRemap || call == SystemCall::kCloseRange ? 3 : 0,
          .out = out,
          .extra = call == SystemCall::kRemap ? 4 : 0,
          .may_leave = may_leave,
          .call = call};
}

}  // namespace mlbpf
