// The executables and libraries of traced processes. Each is read once and kept open, so that its
// frames can be named after the process has gone or the file has been deleted.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/file_identity.h"
#include "capture/events.h"
#include "capture/placement.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

class ObjectFile : public Code {
 public:
  // A file that cannot be parsed has no segments, symbols or unwind rows.
  ObjectFile(ModuleId id, Fd fd, std::string path, std::shared_ptr<const Fd> root,
             ElfReader& reader, const SymbolQuery& query);

  ModuleId id() const { return id_; }
  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }
  int root_fd() const { return root_ ? root_->get() : -1; }
  const ElfSummary& summary() const { return summary_; }
  const UnwindTable& unwind_table() const { return unwind_table_; }
  // Why it could not be parsed.
  const absl::Status& status() const { return status_; }

  // It has been rewritten in place, so it no longer tells about the code that ran.
  bool Changed() const;
  // "libfoo", "libfoo.so.1", "foo", or a path.
  bool IsCalled(const std::string& name) const;

  // Among the symbols that were asked for. A global one comes before a local one.
  const ElfSymbol* Symbol(const std::string& name) const;
  void LookUpMore(const SymbolQuery& query);
  void AddFunction(const std::string& name, uint64_t address, uint64_t size) {
    summary_.symbols.push_back({name, address, size, /*function=*/true, /*global=*/true});
  }
  bool Imports(const std::string& name);
  std::optional<uint64_t> FileOffset(uint64_t address) const;

  int word_size() const override { return summary_.word_size; }
  std::string Bytes(AddressRange range) const override;
  std::optional<AddressRange> FunctionAt(uint64_t address) const override;
  std::string ImportAt(uint64_t slot) override;

 private:
  const std::vector<ImportSlot>& imports();

  ModuleId id_;
  Fd fd_;
  std::string path_;
  std::shared_ptr<const Fd> root_;
  ElfReader& reader_;
  FileIdentity opened_;
  absl::Status status_;
  ElfSummary summary_;
  UnwindTable unwind_table_;
  std::optional<std::vector<ImportSlot>> imports_;
};

class FileCatalog {
 public:
  FileCatalog(ElfReader& reader, SymbolQuery query) : reader_(reader), query_(std::move(query)) {}

  // `root` is the root directory of the process that knows the file by `path`.
  ObjectFile& Add(Fd fd, const std::string& path, std::shared_ptr<const Fd> root);
  // Code that exists only in memory: the vdso.
  absl::StatusOr<ObjectFile*> AddImage(const std::string& bytes, const std::string& name);

  ObjectFile& Get(ModuleId id) const { return *files_.at(static_cast<size_t>(id) - 1); }
  const std::vector<std::unique_ptr<ObjectFile>>& all() const { return files_; }
  ElfReader& reader() const { return reader_; }

 private:
  ElfReader& reader_;
  SymbolQuery query_;
  std::vector<std::unique_ptr<ObjectFile>> files_;
  std::map<FileIdentity, ObjectFile*> by_identity_;
  std::map<std::string, ObjectFile*> by_image_;
};

}  // namespace mlbpf
