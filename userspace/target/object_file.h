// An executable or library of traced processes. It is kept open while one of them has it mapped, so
// that its frames can be named even if it has been deleted.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arch/code.h"
#include "base/address_range.h"
#include "base/fd.h"
#include "base/file_identity.h"
#include "base/status.h"
#include "model/symbolizer.h"
#include "proc/maps.h"
#include "symbolizer/elf/elf_reader.h"
#include "symbolizer/elf/unwind_table.h"
#include "target/raw_stack.h"

namespace mlbpf {

// Keeps a file open for work on another thread.
struct OpenModule {
  std::shared_ptr<const Fd> fd;
  std::shared_ptr<const Fd> root;  // Of the process that knows the file by `path`. May be null.
  std::string path;

  ModuleFile Borrow() const { return {fd ? fd->get() : -1, root ? root->get() : -1, path}; }
};

// A file that cannot be parsed has no segments, symbols or unwind rows.
struct FileContents {
  absl::Status status;
  ElfSummary summary;
  UnwindTable unwind_table;
  std::optional<std::vector<ImportSlot>> imports;  // Otherwise they are read when first needed.
};

class ObjectFile : public Code {
 public:
  ObjectFile(ModuleId id, FileIdentity identity, ElfReader& reader)
      : id_(id), identity_(identity), reader_(reader) {}

  // FileCatalog calls these, in this order, and again if the file is mapped once more.
  void Open(OpenModule module) { module_ = std::move(module); }
  void SetContents(FileContents contents);
  // It keeps its path and summary.
  void Close();

  bool is_open() const { return module_.fd != nullptr; }
  bool has_contents() const { return has_contents_; }

  ModuleId id() const { return id_; }
  const FileIdentity& identity() const { return identity_; }
  const OpenModule& module() const { return module_; }
  int fd() const { return is_open() ? module_.fd->get() : -1; }
  const std::string& path() const { return module_.path; }
  const ElfSummary& summary() const { return summary_; }
  const UnwindTable& unwind_table() const { return unwind_table_; }
  // Why it could not be parsed.
  const absl::Status& status() const { return status_; }

  // Each link on the file holds this until the kernel has closed it.
  std::shared_ptr<void> LinkToken() const { return link_token_; }
  bool HasLinks() const { return link_token_.use_count() > 1; }

  // On overlayfs, a mapping's inode number need not be the one that stat gives.
  bool Backs(const Mapping& mapping) const {
    return mapping.inode == identity_.inode || mapping.path == path();
  }
  // It has been touched or rewritten in place.
  bool Changed() const;
  // The result says whether the file still holds the code that ran. Any thread may call it.
  std::function<bool()> ContentsCheck() const;
  bool IsDeleted() const;
  // "libfoo", "libfoo.so.1", "foo", or a path.
  bool IsCalled(const std::string& name) const;

  // Among the symbols that were asked for. A global one comes before a local one.
  const ElfSymbol* Symbol(const std::string& name) const;
  const ElfSymbol* Function(const std::string& name, bool must_be_global = false) const;
  // What the file has for those addresses, in any segment. Bytes gives only code.
  std::string InitialBytes(AddressRange range) const;
  // The number of `size` bytes that a variable starts out with, or 0.
  uint64_t NumberAt(uint64_t address, int size) const;
  void LookUpMore(const SymbolQuery& query);
  void AddFunction(const std::string& name, uint64_t address, uint64_t size) {
    summary_.symbols.push_back({name, address, size, /*function=*/true, /*global=*/true});
  }
  bool Imports(const std::string& name);
  std::optional<uint64_t> FileOffset(uint64_t address) const;
  std::optional<uint64_t> AddressAt(uint64_t file_offset) const;

  int word_size() const override { return summary_.word_size; }
  std::string Bytes(AddressRange range) const override;
  std::optional<AddressRange> FunctionAt(uint64_t address) const override;
  std::string ImportAt(uint64_t slot) override;

 private:
  const std::vector<ImportSlot>& imports();

  const ModuleId id_;
  const FileIdentity identity_;
  ElfReader& reader_;
  const std::shared_ptr<void> link_token_ = std::make_shared<char>();
  OpenModule module_;
  bool has_contents_ = false;
  absl::Status status_;
  ElfSummary summary_;
  UnwindTable unwind_table_;
  std::optional<std::vector<ImportSlot>> imports_;
};

}  // namespace mlbpf
