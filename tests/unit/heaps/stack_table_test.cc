#include "heaps/stack_table.h"

#include <filesystem>
#include <latch>

#include "gmock/gmock.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class GatedNamer : public Symbolizer {
 public:
  absl::StatusOr<std::vector<std::vector<Location>>> NameCode(
      const ModuleFile&, const std::vector<uint64_t>& addresses) override {
    gate.wait();
    return std::vector<std::vector<Location>>(addresses.size(), {{"named"}});
  }

  std::latch gate{1};
};

class StackBookTest : public testing::Test {
 protected:
  ObjectFile& Open(const std::string& name) {
    if (!std::filesystem::exists(directory_ / name)) {
      std::filesystem::copy_file("/bin/true", directory_ / name);
    }
    return files_.Add(OpenFile(directory_ / name, O_RDONLY).value(), name, nullptr);
  }

  test::TempDir directory_;
  LocalElfReader reader_;
  FileCatalog files_{reader_, {}};
  GatedNamer symbolizer_;
  Shortages shortages_;
  BackgroundSymbolizer frame_namer_{symbolizer_, shortages_, [](const std::string&) {}, {}, 1};
  StackTable stacks_{files_, frame_namer_, SIZE_MAX};
};

TEST_F(StackBookTest, GivesOtherThreadsACopyWhileNamesAreMissing) {
  ObjectFile& file = Open("program");
  stacks_.Add(StackId{1}, {{{file.id(), 100}}});
  const StackRef stack = stacks_.Get(StackId{1});
  stacks_.Name(absl::ZeroDuration());
  files_.Close(file);
  Process early = {.sites = {{.stack = stack}}};
  frame_namer_.CopyUnfinishedStacks(early);

  symbolizer_.gate.count_down();
  stacks_.Name();
  Process later = {.sites = {{.stack = stack}}};
  frame_namer_.CopyUnfinishedStacks(later);
  EXPECT_THAT(early.sites[0].stack->frames[0]->locations, IsEmpty());
  EXPECT_EQ(later.sites[0].stack, stack);
  EXPECT_EQ(stack->frames[0]->locations.at(0).function, "named");
}

TEST_F(StackBookTest, DropsOnlyTheStacksThatNoProgramCanStillName) {
  const ModuleId server = Open("server").id();
  const ModuleId compiler = Open("compiler").id();
  const ModuleId library = Open("library").id();
  stacks_.Add(StackId{1}, {{{library, 1}, {server, 1}}});
  for (const uint64_t id : {3, 5, 7}) stacks_.Add(StackId{id}, {{{library, 1}, {compiler, id}}});
  const StackRef held = stacks_.Get(StackId{3});
  stacks_.DropStale({});
  EXPECT_EQ(stacks_.size(), 4);

  stacks_.Add(StackId{5}, {{{library, 1}, {compiler, 5}}});
  stacks_.DropStale({server, library});
  EXPECT_THAT(stacks_.Frames(StackId{7}), IsEmpty());
  EXPECT_EQ(stacks_.size(), 3);
  EXPECT_EQ(stacks_.Get(StackId{3}), held);
  stacks_.DropStale({server, library});
  EXPECT_THAT(stacks_.Frames(StackId{5}), IsEmpty());
  EXPECT_EQ(stacks_.Frames(StackId{1}).size(), 2);
}

TEST_F(StackBookTest, DropsAModulesStacksOnlyOnceNoneIsHeld) {
  const ModuleId program = Open("program").id();
  const ModuleId library = Open("library").id();
  stacks_.Add(StackId{1}, {{{library, 1}, {program, 1}}});
  stacks_.Add(StackId{2}, {{{library, 1}, {program, 2}}});
  stacks_.Add(StackId{3}, {{{library, 1}}});
  StackRef held = stacks_.Get(StackId{1});
  EXPECT_THAT(stacks_.DropUnused({program}), IsEmpty());
  EXPECT_EQ(stacks_.Frames(StackId{2}).size(), 2);

  const std::weak_ptr<const Frame> own_frame = std::exchange(held, nullptr)->frames[1];
  EXPECT_THAT(stacks_.DropUnused({program}), ElementsAre(program));
  EXPECT_TRUE(own_frame.expired());
  EXPECT_THAT(stacks_.Frames(StackId{2}), IsEmpty());
  EXPECT_EQ(stacks_.Frames(StackId{3}).size(), 1);
}

TEST_F(StackBookTest, DropsAStackThroughGeneratedCodeWithItsLastId) {
  stacks_.Add(StackId{1}, {{{kNoModule, 0x7000}}});
  stacks_.Add(StackId{2}, {{{kNoModule, 0x7000}}});
  const std::weak_ptr<const Stack> stack = stacks_.Get(StackId{1});
  for (const StackId id : {StackId{1}, StackId{2}}) {
    EXPECT_FALSE(stack.expired());
    stacks_.Forget(id);
    stacks_.DropUnused({});
  }
  EXPECT_TRUE(stack.expired());
}

TEST_F(StackBookTest, AClosedFileGetsItsIdBackUnlessItHasBeenForgotten) {
  ObjectFile& file = Open("program");
  const ModuleId id = file.id();
  files_.Close(file);
  EXPECT_THAT(file.unwind_table().rows, IsEmpty());
  EXPECT_EQ(Open("program").id(), id);
  EXPECT_FALSE(file.unwind_table().rows.empty());
  files_.Close(file);
  files_.Forget(file);
  EXPECT_NE(Open("program").id(), id);
}

}  // namespace
}  // namespace mlbpf
