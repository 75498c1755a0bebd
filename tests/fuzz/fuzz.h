// A target defines Fuzz. It must survive any bytes, and aborts where a result breaks its promise.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace mlbpf {

void Fuzz(const std::string& input);

inline void Require(bool holds, const char* promise) {
  if (holds) return;
  fprintf(stderr, "broken promise: %s\n", promise);
  abort();
}

}  // namespace mlbpf
