// The HotSpot virtual machine.

#include "runtimes/jit.h"

namespace mlbpf {
namespace {

// As in "long OffHeap.grab(int)". What is no method, such as "Interpreter", has no parameters.
Location ParseJavaName(const std::string& name) {
  const size_t parameters = name.find('(');
  const size_t space = name.rfind(' ', parameters);
  if (parameters == name.npos || space == name.npos || space + 1 == parameters) return {name};
  return {name.substr(space + 1, parameters - space - 1)};
}

}  // namespace

const Jit& JavaJit() {
  static const Jit kJit = {ParseJavaName, false,
                           "Java frames need a perf map. Start java with "
                           "-XX:+PreserveFramePointer, and run: jcmd PID Compiler.perfmap"};
  return kJit;
}

}  // namespace mlbpf
