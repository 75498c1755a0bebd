#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mlbpf::Fuzz(std::string(data, data + size));
  return 0;
}
