// Which file lies where in one program, as of the last event that user space has handled.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "arch/code.h"
#include "base/address_range.h"
#include "base/fd.h"
#include "base/status.h"
#include "bpf/abi.h"
#include "proc/maps.h"
#include "proc/process_dir.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/file_catalog.h"
#include "target/object_file.h"
#include "target/raw_stack.h"

namespace mlbpf {

struct LoadedCode {
  AddressRange range;
  uint64_t bias = 0;           // Address in memory less ELF address.
  ObjectFile* file = nullptr;  // Null for generated code.
  bool executable = false;     // It is the program itself.
  bool permanent = false;      // It cannot be unloaded.
  bool moved = false;          // The program has put a copy in the file's place.

  AddressRange InMemory(const LoadSegment& segment) const {
    return {bias + segment.range.start, bias + segment.range.end};
  }
  bool operator==(const LoadedCode&) const = default;
};

// The dynamic loader's list after a change.
struct LoadedLibraries {
  struct Library {
    std::string path;
    uint64_t bias = 0;
    uint64_t dynamic = 0;
  };
  std::vector<Library> libraries;
  uint32_t unloads = 0;  // How many unloads came before.
};

class CodeMap {
 public:
  CodeMap(FileCatalog& files, const ProcessDir& process);

  // What /proc shows now. Empty if the process has no memory any more.
  std::vector<LoadedCode> ReadFromProc(const ProcessDir& process);
  // What the loader's list says. For when the process has moved on, and /proc no longer shows it.
  std::vector<LoadedCode> ReadFromList(const LoadedLibraries& list, bool missed_an_unload);
  // The executable alone, for a program that has just started and may have gone again.
  std::vector<LoadedCode> ReadExecutable(const std::string& path, uint64_t code_start);

  void Set(std::vector<LoadedCode> code) { code_ = std::move(code); }

  // By address.
  const std::vector<LoadedCode>& code() const { return code_; }
  const LoadedCode* Find(uint64_t address) const;
  // The executable, or the program that it runs if it is the loader. Null if there is none.
  const LoadedCode* FindProgram() const;
  // Paths of mapped code that mlbpf may not open.
  const std::set<std::string>& refused() const { return refused_; }
  // Why the last reading left a file out. Another reading may succeed.
  const absl::Status& unread() const { return unread_; }
  // Adds the files that are mapped or being read, and those that have ever been.
  void AddFilesTo(std::set<ModuleId>& mapped, std::set<ModuleId>& known) const;
  RawFrame FrameAt(uint64_t return_address) const;
  // The instruction that ends at `pc`, if it is a plain store.
  abi::Store StoreBefore(uint64_t pc) const;

 private:
  ObjectFile* FileBehind(const ProcessDir& process, const Mapping& mapping);
  ObjectFile* OpenByPath(const std::string& path);
  ObjectFile* OpenExecutable(const ProcessDir& process);
  ObjectFile* Add(absl::StatusOr<Fd> file, const std::string& path);
  ObjectFile* Remember(ObjectFile& file);
  // Null if it has not been read yet.
  ObjectFile* WithContents(ObjectFile* file);
  void BeginReading();

  FileCatalog& files_;
  std::shared_ptr<const Fd> root_;
  std::string working_directory_;
  std::string exe_;
  std::vector<LoadedCode> code_;
  std::set<std::string> refused_;
  absl::Status unread_;
  std::set<ModuleId> awaited_;
  std::set<ModuleId> known_;
  std::map<std::tuple<dev_t, ino_t, std::string>, ObjectFile*> mapped_;
};

// Whether the mapping has taken the place of some of `code`, where the kernel put the executable.
bool IsCopyOfCode(const Mapping& mapping, const ObjectFile& executable, AddressRange code);

// Where the descriptor of one of glibc's threads has its state, or 0.
uint64_t ThreadStateOffset(const std::vector<LoadedCode>& code);

}  // namespace mlbpf
