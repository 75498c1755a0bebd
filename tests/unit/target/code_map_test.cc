#include "target/code_map.h"

#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

TEST(CodeMap, ALibraryThatTakesARangeDuringAReadingIsNotTakenForTheListedOne) {
  namespace fs = std::filesystem;
  const test::TempDir proc;
  const std::string listed = fs::canonical(test::Program("stacks/libplugin.so"));
  const std::string successor = fs::canonical(test::Program("stacks/libother_plugin.so"));
  struct stat file {};
  ASSERT_EQ(stat(listed.c_str(), &file), 0);
  fs::create_directories(proc / "7/map_files");
  fs::create_symlink("/bin/true", proc / "7/exe");
  const std::string maps = absl::StrCat("1000-2000 r-xp 1000 08:01 ", file.st_ino, " ", listed);
  ASSERT_TRUE(WriteFile(proc / "7/maps", maps).ok());

  LocalElfReader reader;
  FileCatalog files(reader, {});
  const ProcessDir process(7, proc.path());
  CodeMap code(files, process);
  for (const std::string& mapped : {successor, listed}) {
    fs::remove(proc / "7/map_files/1000-2000");
    fs::create_symlink(mapped, proc / "7/map_files/1000-2000");
    const ObjectFile* found = code.ReadFromProc(process).at(0).file;
    ASSERT_NE(found, nullptr);
    EXPECT_EQ(found->path(), mapped);
    EXPECT_TRUE(fs::equivalent(PathOfFd(found->fd()), mapped));
  }
}

}  // namespace
}  // namespace mlbpf
