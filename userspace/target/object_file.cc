#include "target/object_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace mlbpf {

// An earlier summary stays, because symbols may have been added to it since.
void ObjectFile::SetContents(FileContents contents) {
  has_contents_ = true;
  status_ = std::move(contents.status);
  if (summary_.segments.empty()) summary_ = std::move(contents.summary);
  unwind_table_ = std::move(contents.unwind_table);
  imports_ = std::move(contents.imports);
}

void ObjectFile::Close() {
  module_.fd = module_.root = nullptr;
  has_contents_ = false;
  unwind_table_ = UnwindTable();
  imports_.reset();
}

bool ObjectFile::Changed() const { return Identify(fd()) != identity_; }

std::function<bool()> ObjectFile::ContentsCheck() const {
  return [&reader = reader_, fd = module_.fd, then = identity_,
          contents = std::pair(summary_.build_id, summary_.checksum)] {
    const FileIdentity now = Identify(fd ? fd->get() : -1);
    if (now == then || now.size != then.size) return now == then;
    const absl::StatusOr<ElfSummary> summary = reader.Summarize(fd->get(), {});
    return summary.ok() && std::pair(summary->build_id, summary->checksum) == contents;
  };
}

bool ObjectFile::IsDeleted() const { return CachedAttributes(fd()).stx_nlink == 0; }

bool ObjectFile::IsCalled(const std::string& name) const {
  if (name.find('/') != std::string::npos) {
    struct stat named {};
    return name == path() || (stat(name.c_str(), &named) == 0 && named.st_dev == identity_.device &&
                              named.st_ino == identity_.inode);
  }
  for (const std::string& own :
       {std::filesystem::path(path()).filename().string(), summary_.soname}) {
    for (const std::string& stem : {name, "lib" + name}) {
      if (own == stem || own.starts_with(stem + ".")) return true;
    }
  }
  return false;
}

const ElfSymbol* ObjectFile::Symbol(const std::string& name) const {
  const ElfSymbol* best = nullptr;
  for (const ElfSymbol& symbol : summary_.symbols) {
    if (symbol.name == name && (best == nullptr || symbol.global > best->global)) best = &symbol;
  }
  return best;
}

const ElfSymbol* ObjectFile::Function(const std::string& name, bool must_be_global) const {
  const ElfSymbol* symbol = Symbol(name);
  return symbol && symbol->function && (symbol->global || !must_be_global) ? symbol : nullptr;
}

std::string ObjectFile::InitialBytes(AddressRange range) const {
  for (const LoadSegment& segment : summary_.segments) {
    const uint64_t offset = range.start - segment.range.start;
    if (offset >= segment.file_size) continue;
    std::string bytes(std::min(range.size(), segment.file_size - offset), '\0');
    const auto position = static_cast<off_t>(segment.file_offset + offset);
    bytes.resize(std::max<ssize_t>(pread(fd(), bytes.data(), bytes.size(), position), 0));
    return bytes;
  }
  return "";
}

uint64_t ObjectFile::NumberAt(uint64_t address, int size) const {
  const std::string bytes = InitialBytes({address, address + size});
  uint64_t value = 0;
  if (std::ssize(bytes) == size) std::memcpy(&value, bytes.data(), size);
  return value;
}

void ObjectFile::LookUpMore(const SymbolQuery& query) {
  const absl::StatusOr<ElfSummary> more = reader_.Summarize(fd(), query);
  if (!more.ok()) return;
  summary_.symbols.insert(summary_.symbols.end(), more->symbols.begin(), more->symbols.end());
}

const std::vector<ImportSlot>& ObjectFile::imports() {
  if (!imports_) imports_ = reader_.ReadImports(fd()).value_or(std::vector<ImportSlot>());
  return *imports_;
}

bool ObjectFile::Imports(const std::string& name) {
  return std::ranges::count(imports(), name, &ImportSlot::name) > 0;
}

std::string ObjectFile::ImportAt(uint64_t slot) {
  const auto import = std::ranges::find(imports(), slot, &ImportSlot::address);
  return import == imports().end() ? "" : import->name;
}

std::optional<uint64_t> ObjectFile::FileOffset(uint64_t address) const {
  for (const LoadSegment& segment : summary_.segments) {
    if (segment.executable && address - segment.range.start < segment.file_size) {
      return segment.file_offset + (address - segment.range.start);
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> ObjectFile::AddressAt(uint64_t file_offset) const {
  for (const LoadSegment& segment : summary_.segments) {
    if (segment.executable && file_offset - segment.file_offset < segment.file_size) {
      return segment.range.start + (file_offset - segment.file_offset);
    }
  }
  return std::nullopt;
}

std::string ObjectFile::Bytes(AddressRange range) const {
  const std::optional<uint64_t> offset = FileOffset(range.start);
  if (!offset) return "";
  std::string bytes(range.size(), '\0');
  const ssize_t size = pread(fd(), bytes.data(), bytes.size(), static_cast<off_t>(*offset));
  bytes.resize(std::max<ssize_t>(size, 0));
  return bytes;
}

std::optional<AddressRange> ObjectFile::FunctionAt(uint64_t address) const {
  const std::vector<AddressRange>& functions = unwind_table_.functions;
  const auto after = std::ranges::upper_bound(functions, address, {}, &AddressRange::start);
  if (after != functions.begin() && std::prev(after)->Contains(address)) return *std::prev(after);
  for (const ElfSymbol& symbol : summary_.symbols) {
    const AddressRange range = {symbol.address, symbol.address + symbol.size};
    if (symbol.function && range.Contains(address)) return range;
  }
  return std::nullopt;
}

}  // namespace mlbpf
