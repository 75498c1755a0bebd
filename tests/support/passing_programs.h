// Programs that each run once under a service, with an allocator of their own, and are deleted.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proc/maps.h"
#include "tests/support/tenants.h"
#include "tests/support/toolchain.h"
#include "tests/support/usage.h"

namespace mlbpf::test {

class PassingPrograms {
 public:
  explicit PassingPrograms(Attachment& service) : service_(service) {}

  // Each is traced while it allocates, so its files are read and its frames are named.
  void Run(int count) {
    for (const int end = next_ + count; next_ < end; ++next_) {
      const std::string program = directory_ / absl::StrCat("program", next_);
      const std::string allocator = directory_ / absl::StrCat("liballocator", next_, ".so");
      Compile({"gcc", "-shared", "-fPIC", "-fuse-ld=lld", absl::StrCat("-DPADDING=", next_ + 1)},
              "untidy/libown_allocator.c", allocator);
      std::filesystem::copy_file(Program("service/tenant"), program);
      Child child({"env", "LD_PRELOAD=" + allocator, program, "passing"});
      child.AwaitStep();
      const Outcome added = service_.Ask({"ctl", "add", absl::StrCat(child.pid())});
      if (added.status != 0) throw std::runtime_error(added.err);
      child.Send("g\n");
      child.AwaitStep();
      std::filesystem::remove(program);
      std::filesystem::remove(allocator);
      child.Wait();
    }
  }

  // Those of their files that the service or its ELF reader has open or mapped.
  std::vector<std::string> HeldFiles() const {
    std::vector<std::string> held;
    for (const pid_t pid : WithChildren(service_.mlbpf().pid())) {
      const ProcessDir process(pid);
      for (const int fd : process.List("fd").value_or(std::vector<int>())) {
        held.push_back(process.ReadLink(absl::StrCat("fd/", fd)).value_or(""));
      }
      for (const Mapping& mapping : ReadMaps(process).value_or(std::vector<Mapping>())) {
        held.push_back(mapping.path);
      }
    }
    std::erase_if(held, [&](const auto& path) { return !path.starts_with(directory_.path()); });
    return held;
  }

  int Descriptors() const { return ProcessDir(service_.mlbpf().pid()).List("fd")->size(); }

 private:
  Attachment& service_;
  TempDir directory_;
  int next_ = 0;
};

}  // namespace mlbpf::test
