// A command in a real terminal: the only window of a tmux server with a private socket.
#pragma once

#include <stdexcept>
#include <string>

#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {

class Tmux {
 public:
  // In 80 columns and 24 rows. When the command ends, the window says "ended with STATUS".
  explicit Tmux(const Command& command) {
    Call(Command{"new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
                 R"("$@"; echo "ended with $?"; exec cat)", "sh"} +
         command);
  }
  ~Tmux() { Execute(Client() + Command{"kill-server"}); }

  // Without the empty ones.
  std::vector<std::string> Lines() const { return Call({"capture-pane", "-p"}); }
  std::string Screen() const { return Execute(Client() + Command{"capture-pane", "-p"}).out; }
  void Press(const Command& keys) const { Call(Command{"send-keys"} + keys); }
  void Resize(int columns, int rows) const {
    Call({"resize-window", "-x", std::to_string(columns), "-y", std::to_string(rows)});
  }

  // The first screen of which `holds` is true.
  std::string AwaitScreen(const std::function<bool(const std::string&)>& holds) const {
    std::string screen;
    try {
      Await("another screen", [&] { return holds(screen = Screen()); });
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(error.what() + ("\n" + screen));
    }
    return screen;
  }
  std::string AwaitText(const std::string& text, bool present = true) const {
    return AwaitScreen(
        [&](const std::string& all) { return (all.find(text) != all.npos) == present; });
  }

 private:
  Command Client() const {
    return {"env", "LC_ALL=C.UTF-8", "tmux", "-f", "/dev/null", "-S", scratch_ / "tmux.sock"};
  }
  std::vector<std::string> Call(const Command& words) const { return RunTool(Client() + words); }

  TempDir scratch_;
};

}  // namespace mlbpf::test
