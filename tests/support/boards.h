// Programs for a board, the checks of what is reported about them, and emulated boards.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test {

// boards/router, stripped in `stripped` and whole in `whole`. `prefix` is that of the toolchain.
inline void BuildRouter(const std::string& prefix, const std::string& stripped,
                        const std::string& whole, const Command& flags = {}) {
  for (const std::string& folder : {stripped, whole}) std::filesystem::create_directories(folder);
  const Command gcc = Command{prefix + "gcc", "-g", "-Wl,--build-id"} + flags;
  Compile(gcc + Command{"-shared", "-fPIC"}, "boards/router/libpackets.c",
          whole + "/libpackets.so");
  Compile(gcc + Command{"-Wl,--no-as-needed,-rpath,$ORIGIN", "-L" + whole, "-lpackets"},
          "boards/router/router.c", whole + "/router");
  for (const char* name : {"/libpackets.so", "/router"}) {
    RunTool({prefix + "strip", whole + name, "-o", stripped + name});
  }
}

// Each frame up to main, as "function file:line".
inline std::vector<std::string> PlacesIn(const Json& stack) {
  std::vector<std::string> places;
  for (const Json& frame : stack) {
    if (!frame["function"].is_string() || !frame["file"].is_string()) return {stack.dump()};
    places.push_back(
        absl::StrCat(frame["function"].get<std::string>(), " ",
                     std::filesystem::path(frame["file"].get<std::string>()).filename().string(),
                     ":", frame["line"].dump()));
    if (frame["function"] == "main") break;
  }
  return places;
}

// The stack of `inner` below `action`. The tags are those of their lines and of main's.
inline std::vector<std::string> RouterStack(const std::string& inner, const std::string& inner_tag,
                                            const std::string& action, const std::string& tag,
                                            const std::string& main_tag) {
  const auto place = [](const std::string& function, const std::string& file,
                        const std::string& line) {
    return absl::StrCat(function, " ", file, ":", LineOf("boards/router/" + file, line));
  };
  return {place(inner, "libpackets.c", inner_tag), place(action, "libpackets.c", tag),
          place("handle", "router.c", "handle"), place("main", "router.c", main_tag)};
}

inline std::vector<std::string> StackOfTheLeak() {
  return RouterStack("copy_header", "allocate", "lose_packet", "lose", "main-lose");
}

// For `router once` under `run --check overflow`.
inline void ExpectRouterFaults(const Json& process) {
  EXPECT_EQ(process["coverage"], "exact");
  EXPECT_EQ(process["dropped_events"], 0);
  EXPECT_EQ(process["totals"]["allocs"], 9);
  EXPECT_EQ(process["totals"]["frees"], 5);
  EXPECT_EQ(process["totals"]["allocated_bytes"], 300 + 52 + 5500 + 17 + 40);
  const std::vector<Json> leaks = LeakingSites(process);
  ASSERT_EQ(leaks.size(), 1) << process;
  EXPECT_EQ(leaks[0]["verdicts"]["definitely_lost"], (Json{{"blocks", 3}, {"bytes", 300}}));
  EXPECT_EQ(PlacesIn(leaks[0]["stack"]), StackOfTheLeak());
  EXPECT_EQ(leaks[0]["stack_truncated"], false);
  EXPECT_EQ(BlocksJudged(SiteIn(process, "keep_route"), "reachable"), 1);

  ASSERT_EQ(process["errors"].size(), 2) << process["errors"];
  for (const Json& error : process["errors"]) {
    EXPECT_EQ(error["count"], 1);
    if (error["kind"] == "overflow") {
      EXPECT_EQ(error["overrun_bytes"], 2);
      EXPECT_EQ(PlacesIn(error["alloc_stack"]),
                RouterStack("copy_header", "allocate", "overrun_name", "overrun", "main-overrun"));
      continue;
    }
    EXPECT_EQ(error["kind"], "double-free");
    EXPECT_EQ(PlacesIn(error["alloc_stack"]),
              RouterStack("copy_header", "allocate", "free_twice", "twice", "main-twice"));
    EXPECT_EQ(PlacesIn(error["free_stack"]),
              RouterStack("discard", "free", "free_twice", "first", "main-twice"));
    EXPECT_EQ(PlacesIn(error["stack"]),
              RouterStack("discard", "free", "free_twice", "second", "main-twice"));
  }
}

// A running tests/vm/board.sh.
class Board {
 public:
  explicit Board(const Command& arguments)
      : qemu_(Command{SourcePath("tests/vm/board.sh")} + arguments) {
    qemu_.AwaitOutput("board is ready\n");
  }

  // Runs a line in its shell. All that it prints is in `out`.
  Outcome Run(const std::string& line) {
    const size_t start = qemu_.out().size();
    const std::string prompt = " at the prompt\n";
    qemu_.Send(line + "\n");
    std::string out;
    Await(line, [&] { return (out = qemu_.out().substr(start)).find(prompt) != out.npos; });
    const size_t end = out.rfind("status ", out.find(prompt));
    return {std::stoi(out.substr(end + strlen("status "))), out.substr(0, end)};
  }

  void Fetch(const std::string& path, const std::string& to) {
    const Outcome text = Run("base64 " + path);
    std::string bytes;
    if (text.status != 0 || !absl::Base64Unescape(text.out, &bytes) || !WriteFile(to, bytes).ok()) {
      throw std::runtime_error("cannot fetch " + path + ": " + text.out);
    }
  }

 private:
  Child qemu_;
};

}  // namespace mlbpf::test
