#include <elf.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::names_test {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr char kSource[] = "names/billing.cc";

Json InvoiceStack(const Report& report) {
  for (const Json& process : report.json["processes"]) {
    for (const Json& site : process["sites"]) {
      if (site["live_bytes"] == 321) return site["stack"];
    }
  }
  throw std::runtime_error("the invoice's site is missing:\n" + report.err);
}

void ExpectNamed(const Report& report) {
  const Json stack = InvoiceStack(report);
  const std::pair<const char*, const char*> expected[] = {
      {"billing::DraftInvoice(int)", "draft"},
      {"void billing::CloseMonth<long>(long)", "close"},
      {"main", "main"}};
  for (size_t i = 0; i < std::size(expected); ++i) {
    const Json& frame = stack.at(i);
    EXPECT_EQ(frame["function"], expected[i].first);
    EXPECT_THAT(frame["file"].dump(), HasSubstr("tests/programs/names/billing.cc"));
    EXPECT_EQ(frame["line"], LineOf(kSource, expected[i].second));
    EXPECT_EQ(frame["inlined"], i == 0);
  }
}

// The frames are all there, and those of other files have their names.
void ExpectUnnamed(const Report& report) {
  const Json stack = InvoiceStack(report);
  for (const char* field : {"function", "file", "line"}) EXPECT_TRUE(stack.at(0)[field].is_null());
  EXPECT_TRUE(stack[0]["offset"].is_string());
  EXPECT_THAT(Functions(stack), testing::Contains("__libc_start_main"));
}

class Names : public testing::Test {
 protected:
  void Build(const Command& flags = {}) {
    Compile(Command{"g++", "-g"} + flags, kSource, program_);
  }

  void SplitOff(const std::string& debug_file, const std::string& strip = "--strip-all") {
    fs::create_directories(fs::path(debug_file).parent_path());
    RunTool({"objcopy", "--only-keep-debug", "--compress-debug-sections", program_, debug_file});
    RunTool({"strip", strip, program_});
  }

  void LinkTo(const std::string& debug_file) {
    RunTool({"objcopy", "--add-gnu-debuglink=" + debug_file, program_});
  }

  std::string ByBuildId() const {
    const std::string id = BuildIdOf(program_);
    return absl::StrCat(".build-id/", id.substr(0, 2), "/", id.substr(2), ".debug");
  }

  const TempDir dir_;
  const std::string program_ = dir_ / "billing";
};

TEST_F(Names, InlinedAndDemangledFromEachCompilerAndVersion) {
  for (const char* compiler : {"g++", "clang++"}) {
    for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
      SCOPED_TRACE(absl::StrCat(compiler, " ", version));
      ExpectNamed(Trace({}, {Compile({compiler, version}, kSource, program_)}));
    }
  }
}

TEST_F(Names, FromTheSymbolTableWithoutDebugInformation) {
  Build({"-g0"});
  const Json frame = InvoiceStack(Trace({}, {program_}))[0];
  EXPECT_EQ(frame["function"], "void billing::CloseMonth<long>(long)");
  EXPECT_TRUE(frame["line"].is_null());
  EXPECT_EQ(frame["module"], program_);
  EXPECT_EQ(frame["build_id"], BuildIdOf(program_));
}

TEST_F(Names, LibcFromItsDebugPackage) {
  const Json frame = InvoiceStack(Trace({}, {Program("names/billing")})).at(3);
  EXPECT_EQ(frame["function"], "__libc_start_call_main");
  EXPECT_EQ(frame["file"], "sysdeps/nptl/libc_start_call_main.h");
}

TEST_F(Names, ByDebugLinkWhoseChecksumMustMatch) {
  Build({"-gdwarf-4", "-Wl,--build-id=none"});
  const std::string debug_file = dir_ / ".debug/billing.sym";
  SplitOff(debug_file);
  LinkTo(debug_file);
  ExpectNamed(Trace({}, {program_}));
  ASSERT_TRUE(WriteFile(debug_file, *ReadFile(debug_file) + "changed").ok());
  ExpectUnnamed(Trace({}, {program_}));
}

TEST_F(Names, ADebugFileThatCannotBeOpenedIsReported) {
  Build({"-g"});
  SplitOff(dir_ / "billing.sym");
  LinkTo(dir_ / "billing.sym");
  fs::permissions(dir_ / "billing.sym", fs::perms::none);
  const Outcome run = Execute(
      {"setpriv", "--bounding-set=-dac_override,-dac_read_search", Mlbpf(), "run", "--", program_});
  EXPECT_THAT(run.err, ::testing::ContainsRegex("may lack names: cannot open the debug file "
                                                ".*billing.sym: Permission denied"));
}

TEST_F(Names, ByBuildIdInADebugDirectory) {
  Build();
  const std::string debug_file = dir_ / "symbols/" + ByBuildId();
  SplitOff(debug_file);
  ExpectUnnamed(Trace({}, {program_}));
  ExpectNamed(Trace({"--debug-dir", dir_ / "symbols"}, {program_}));
  Compile({"g++", "-g", "-Wl,--build-id=0x1234"}, kSource, debug_file);
  ExpectUnnamed(Trace({"--debug-dir", dir_ / "symbols"}, {program_}));
}

TEST_F(Names, AreCachedByBuildIdButNeverForAnotherFileThatClaimsIt) {
  const std::string cache = dir_ / "cache";
  setenv("MLBPF_CACHE_DIR", cache.c_str(), 1);
  const auto entries = [&] {
    return RunTool({"find", cache, "-name", "1234abcd-*", "-printf", "%m %f %C@\n"});
  };
  Build({"-Wl,--build-id=0x1234abcd"});
  ExpectNamed(Trace({}, {program_}));
  const std::vector<std::string> first = entries();
  EXPECT_THAT(first,
              testing::ElementsAre(testing::StartsWith("600 "), testing::StartsWith("600 ")));
  EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
  ExpectNamed(Trace({}, {program_}));
  EXPECT_EQ(entries(), first);

  Build({"-Wl,--build-id=0x1234abcd", "-s"});
  ExpectUnnamed(Trace({}, {program_}));
}

TEST_F(Names, FromAnUnstrippedCopyInADebugDirectory) {
  Build();
  fs::create_directory(dir_ / "symbols");
  fs::copy(program_, dir_ / "symbols");
  RunTool({"strip", program_});
  ExpectNamed(Trace({"--debug-dir", dir_ / "symbols"}, {program_}));
}

// Debian's debug packages are made so.
TEST_F(Names, FromAFileThatDwzHasSharedOut) {
  for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
    Build({version});
    fs::copy(program_, dir_ / "twin", fs::copy_options::overwrite_existing);
    RunTool({"dwz", "--multifile", dir_ / "shared.debug", "--relative", program_, dir_ / "twin"});
    SplitOff(dir_ / "billing.debug");
    LinkTo(dir_ / "billing.debug");
    ExpectNamed(Trace({}, {program_}));
  }
}

TEST_F(Names, FromSplitDwarfAndFromItsPackage) {
  for (const std::string compiler : {"g++", "clang++"}) {
    for (const std::string version : {"-gdwarf-4", "-gdwarf-5"}) {
      SCOPED_TRACE(compiler + version);
      // The first unit moves the second away from the start of each section.
      const Command compile = {compiler, "-g", version, "-gsplit-dwarf", "-c"};
      Compile(compile + Command{"-Dmain=unused", "-Dbilling=other"}, kSource, dir_ / "first.o");
      Compile(compile, kSource, dir_ / "second.o");
      RunTool({compiler, dir_ / "first.o", dir_ / "second.o", "-o", program_});
      ExpectNamed(Trace({}, {program_}));

      fs::create_directory(dir_ / "symbols");
      fs::rename(dir_ / "second.dwo", dir_ / "symbols/second.dwo");
      fs::copy(dir_ / "first.dwo", dir_ / "second.dwo");
      const Report without = Trace({}, {program_});
      EXPECT_EQ(InvoiceStack(without)[0]["inlined"], false);
      EXPECT_THAT(without.err, HasSubstr(".dwo or .dwp files were not found"));
      ExpectNamed(Trace({"--debug-dir", dir_ / "symbols"}, {program_}));

      // Neither packer takes gcc's DWARF 5.
      if (compiler == "g++" && version == "-gdwarf-5") continue;
      RunTool({version == "-gdwarf-4" ? "dwp" : "llvm-dwp", dir_ / "first.dwo",
               dir_ / "symbols/second.dwo", "-o", program_ + ".dwp"});
      ExpectNamed(Trace({}, {program_}));
      fs::remove(program_ + ".dwp");
    }
  }
}

TEST_F(Names, FromSectionsThatZstdHasCompressed) {
  for (const char* version : {"-gdwarf-4", "-gdwarf-5"}) {
    Build({version});
    RunTool({"objcopy", "--compress-debug-sections=zstd", program_});
    ExpectNamed(Trace({}, {program_}));
  }
}

TEST_F(Names, FromTheSymbolsInGnuDebugdata) {
  Build();
  RunTool({"objcopy", "--strip-debug", "--only-keep-debug", program_, dir_ / "mini"});
  RunTool({"xz", dir_ / "mini"});
  RunTool({"strip", program_});
  RunTool({"objcopy", "--add-section", ".gnu_debugdata=" + dir_ / "mini.xz", program_});
  EXPECT_EQ(InvoiceStack(Trace({}, {program_}))[0]["function"],
            "void billing::CloseMonth<long>(long)");
}

TEST_F(Names, SurviveATouchOfTheRunningProgram) {
  for (const char* id : {"-Wl,--build-id", "-Wl,--build-id=none"}) {
    Build({id});
    Child target({program_});
    target.AwaitOutput("ready");
    Attachment attachment(target);
    RunTool({"touch", "-d", "tomorrow", program_});
    EXPECT_EQ(target.Wait().status, 0);
    ExpectNamed(attachment.Wait());
  }
}

TEST_F(Names, FromTheTargetsOwnRootDirectory) {
  Build({"-static"});
  SplitOff(dir_ / "usr/lib/debug/" + ByBuildId(), "--strip-debug");
  ExpectNamed(Trace({}, {"chroot", dir_.path(), "/billing"}));
}

TEST_F(Names, SurviveTheTargetsExitAndDeletion) {
  Build();
  Child target({program_});
  target.AwaitOutput("ready");
  Attachment attachment(target);
  fs::remove(program_);
  EXPECT_EQ(target.Wait().status, 0);
  ExpectNamed(attachment.Wait());
}

TEST_F(Names, ACorruptFileCostsOnlyItsNames) {
  Build();
  const std::string whole = ReadFile(program_).value();
  Elf64_Ehdr header;
  memcpy(&header, whole.data(), sizeof header);
  const size_t loaded = whole.find("GCC: (");  // .comment is the first section that is not.
  const auto garbled = [&](size_t start, size_t end) {
    return std::string(whole).replace(start, end - start, end - start, '\xa5');
  };
  for (const std::string& bytes : {whole.substr(0, loaded), garbled(loaded, header.e_shoff),
                                   garbled(header.e_shoff, whole.size())}) {
    ASSERT_TRUE(WriteFile(program_, bytes).ok());
    const Report report = Trace({}, {program_});
    EXPECT_EQ(report.status, 0) << report.err;
    EXPECT_EQ(report.process()["coverage"], "exact");
    ExpectUnnamed(report);
  }
}

class ElfChild : public testing::Test {
 protected:
  ElfChild() {
    target_.AwaitOutput("ready");
    attachment_.emplace(target_);
    const std::string tasks = absl::StrCat("/proc/", attachment_->mlbpf().pid(), "/task");
    for (const fs::path& task : fs::directory_iterator(tasks)) {
      std::istringstream children(ReadFile(task / "children").value_or(""));
      for (pid_t child; children >> child;) {
        if (ReadFile(absl::StrCat("/proc/", child, "/comm")).value_or("").starts_with("mlbpf-sym"))
          pid_ = child;
      }
    }
    if (pid_ == 0) throw std::runtime_error("mlbpf has no child that reads ELF");
  }

  std::string Proc(const std::string& name) const {
    return absl::StrCat("/proc/", pid_, "/", name);
  }

  Child target_{{Program("names/billing")}};
  std::optional<Attachment> attachment_;
  pid_t pid_ = 0;
};

TEST_F(ElfChild, IsUnprivilegedFilteredAndLimited) {
  const std::string status = ReadFile(Proc("status")).value();
  for (const char* line : {"Uid:\t65534\t65534\t65534\t65534", "Gid:\t65534\t65534\t65534\t65534",
                           "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"}) {
    EXPECT_THAT(status, HasSubstr(line));
  }
  EXPECT_THAT(*ReadFile(Proc("limits")), ContainsRegex("Max data size +4294967296 +4294967296"));
  EXPECT_EQ(getsid(pid_), pid_);
  for (const fs::path& fd : fs::directory_iterator(Proc("fd"))) {
    std::error_code closed;
    EXPECT_THAT(fs::read_symlink(fd, closed).string(), testing::Not(HasSubstr("anon_inode")));
  }
}

TEST_F(ElfChild, IsReplacedWhenItDies) {
  kill(pid_, SIGKILL);
  target_.Wait();
  ExpectNamed(attachment_->Wait());
}

TEST_F(ElfChild, DiesWithMlbpfEvenWhenStuck) {
  kill(pid_, SIGSTOP);
  attachment_->mlbpf().Signal(SIGKILL);
  Await("the reader's end", [&] {
    return ReadFile(Proc("status")).value_or("(zombie)").find("(zombie)") != std::string::npos;
  });
  EXPECT_EQ(target_.Wait().out, "ready\ndone\n");
}

}  // namespace
}  // namespace mlbpf::test::names_test
