#include <cstdlib>
#include <sstream>

#include "runtimes/jit.h"
#include "runtimes/perf_map.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  PerfMap map;
  Require(map.Add(input) <= input.size(), "it takes no more than it is given");
  std::istringstream lines(input);
  for (std::string line; std::getline(lines, line);) {
    const std::string name = map.NameAt(std::strtoull(line.c_str(), nullptr, 16));
    Require(name.size() <= PerfMap::kLongestName && name.find('\n') == name.npos,
            "a name is part of one line");
    for (const Jit* jit : {&NodeJit(), &JavaJit()})
      Require(jit->parse_name(name).file.size() <= name.size(), "a file is part of the name");
  }
}

}  // namespace mlbpf
