// protoc is the oracle: with snapshot.proto it must understand every byte that mlbpf writes.
#include <regex>

#include "base/fd.h"
#include "codec/messages.h"
#include "gmock/gmock.h"
#include "model/inventory.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

std::string Protoc(const std::string& action, const std::string& input) {
  const TempDir scratch;
  EXPECT_TRUE(WriteFile(scratch / "input", input).ok());
  const auto result = Execute({"sh", "-c", R"(protoc -I "$0" snapshot.proto "$1" < "$2")",
                               SourcePath("userspace/codec"), action, scratch / "input"});
  EXPECT_EQ(result.status, 0) << result.err;
  return result.out;
}

// A field that the file lacks is printed by its number, and then cannot be encoded again.
std::string ToText(const std::string& message, const std::string& bytes) {
  std::string text = Protoc("--decode=mlbpf." + message, bytes);
  EXPECT_EQ(Protoc("--encode=mlbpf." + message, text), bytes) << text;
  return text;
}

TEST(Schema, DescribesEveryFieldThatIsWrittenAndNoOther) {
  const std::map<std::string, std::string> messages = {
      {kStacksTable, "Stack"}, {kFramesTable, "Frame"}, {kModulesTable, "Module"}};
  std::string text;
  int64_t rows = 0;
  const auto store = [&](const char* table, std::string_view body) {
    text += ToText(messages.at(table), std::string(body));
    return ++rows;
  };
  Snapshot snapshot = FullSnapshot();
  snapshot.origin.emplace();
  snapshot.processes[0].sites[0].caches.emplace_back();
  snapshot.processes[0].errors[0].overrun = 1;
  snapshot.processes[0].untraced.emplace();
  snapshot.processes[0].inventory = {
      .allocators = {"glibc"},
      .unwalked = {"tbb"},
      .unread_registers = 16,
      .groups = {{.verdicts = Verdicts(), .owned = {{}}, .sites = {{}}}},
      .holders = {{.path = {"Registry"}, .sites = {{}}}},
      .breakdown = Breakdown()};
  const std::string body = EncodeSnapshot(store, snapshot, {}).value().body;
  text += ToText("Snapshot", body);
  EXPECT_THAT(text, testing::HasSubstr("pid: 4242"));

  const std::string schema = ReadFile(SourcePath("userspace/codec/snapshot.proto")).value();
  const std::regex field(R"((\w+) = \d)");
  for (std::sregex_iterator match(schema.begin(), schema.end(), field), end; match != end;
       ++match) {
    EXPECT_TRUE(std::regex_search(text, std::regex("\\b" + match->str(1) + "(:| \\{)")))
        << match->str(1);
  }
}

}  // namespace
}  // namespace mlbpf::test
