#include "tests/support/inventories.h"

#include <csignal>
#include <filesystem>
#include <stdexcept>

#include "tests/support/toolchain.h"

namespace mlbpf::test {

Report Inspect(const Command& arguments, const Command& launcher) {
  const TempDir scratch;
  std::filesystem::permissions(scratch.path(), std::filesystem::perms::all);
  Report report = {
      Execute(launcher + Command{Mlbpf(), "inspect", "--json", scratch / "json"} + arguments)};
  report.json = Json::parse(ReadFile(scratch / "json").value_or("null"));
  return report;
}

Report Inspect(pid_t pid, const Command& options) {
  return Inspect(Command{std::to_string(pid)} + options);
}

Json GroupOf(const Json& process, const std::string& type) {
  for (const Json& group : process.at("inventory").at("groups")) {
    if (group["type"] == type) return group;
  }
  throw std::runtime_error("no group has the type " + type);
}

int64_t CertainlyLost(const Json& group) {
  if (group["uncertain"] == true) return 0;
  const Json& verdicts = group.at("verdicts");
  return verdicts["definitely_lost"]["blocks"].get<int64_t>() +
         verdicts["indirectly_lost"]["blocks"].get<int64_t>();
}

int64_t CertainlyLostOfSize(const Json& process, int64_t least, int64_t most) {
  int64_t blocks = 0;
  for (const Json& group : process.at("inventory").at("groups")) {
    if (group["block_bytes"] >= least && group["block_bytes"] <= most)
      blocks += CertainlyLost(group);
  }
  return blocks;
}

Json HolderOf(const Json& process, const std::string& root) {
  for (const Json& holder : process.at("inventory").at("holders")) {
    if (holder["root"] == root) return holder;
  }
  throw std::runtime_error("no holder is called " + root + " in " +
                           process["inventory"]["holders"].dump());
}

Shop::Shop(const Command& program, int vouchers, int baskets, int threads)
    : Child(program +
            Command{std::to_string(vouchers), std::to_string(baskets), std::to_string(threads)}) {
  AwaitOutput("ready");
}

int64_t Shop::Ask(const std::string& line) {
  Send(line + "\n");
  AwaitStep();
  const std::string text = out();
  return std::stoll(text.substr(text.rfind("free ") + 5));
}

std::string CoreOfEmulatedShop(const Command& compiler, const Command& emulator,
                               const TempDir& directory) {
  Compile(compiler + Command{"-O1", "-pthread", "-I" + SourcePath("tests/programs")},
          "inspect/shop.cc", directory / "shop");
  // The limit leaves room for the guest's core. The filter keeps the emulator's own empty.
  const Command launcher = {
      "sh", "-c",
      R"(cd "$0" && ulimit -c unlimited && echo 0 >/proc/self/coredump_filter && exec "$@")",
      directory.path()};
  Shop shop(launcher + emulator + Command{directory / "shop"}, 500, 700, 0);
  shop.Ask();
  shop.Signal(SIGABRT);
  Await("the emulator's end", [&] {
    return ReadFile("/proc/" + std::to_string(shop.pid()) + "/maps").value_or("").empty();
  });
  shop.Wait();
  for (const auto& entry : std::filesystem::directory_iterator(directory.path())) {
    if (entry.path().filename().string().starts_with("qemu_shop")) return entry.path();
  }
  throw std::runtime_error("the emulator wrote no core");
}

}  // namespace mlbpf::test
