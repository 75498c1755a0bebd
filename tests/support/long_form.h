// Some tests repeat an experiment to catch what is rare. `./dev test` runs their short form, and
// `./dev bench endurance` their long one. tests/bench/endurance_bench.cc lists them.
//
//   for (int run = 0; run < ShortOrLong(5, 20); ++run) ...
#pragma once

#include <cstdlib>

namespace mlbpf::test {

inline constexpr char kLongFormVariable[] = "MLBPF_LONG_FORM";

inline int ShortOrLong(int short_count, int long_count) {
  return std::getenv(kLongFormVariable) == nullptr ? short_count : long_count;
}

}  // namespace mlbpf::test
