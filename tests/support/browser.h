// `mlbpf web`, and a browser that plays the scenes of userspace/web/tests/drive.ts.
#pragma once

#include <stdexcept>
#include <string>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

// It is serving once the constructor returns.
class WebView : public Child {
 public:
  explicit WebView(const Command& arguments, const Command& launcher = {})
      : Child(launcher + Command{Mlbpf(), "web"} + arguments) {
    AwaitOutput("open that link");
  }

  std::string link() const { return out().substr(0, out().find('\n')); }
};

inline Command Scene(const std::string& name, const std::string& link,
                     const std::string& argument = "") {
  return {"env",      "NODE_PATH=" + SourcePath("userspace/web/node_modules"),
          MLBPF_NODE, BuildPath("userspace/web/drive.cjs"),
          name,       link,
          argument};
}

inline std::string Play(const Command& scene) {
  const Outcome outcome = Execute(scene);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return outcome.out;
}

}  // namespace mlbpf::test
