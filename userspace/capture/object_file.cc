#include "capture/object_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace mlbpf {

ObjectFile::ObjectFile(ModuleId id, Fd fd, std::string path, std::shared_ptr<const Fd> root,
                       ElfReader& reader, const SymbolQuery& query)
    : id_(id), fd_(std::move(fd)), path_(std::move(path)), root_(std::move(root)), reader_(reader) {
  opened_ = Identify(fd_.get());
  absl::StatusOr<ElfSummary> summary = reader_.Summarize(fd_.get(), query);
  status_ = summary.status();
  if (!summary.ok()) return;
  summary_ = *std::move(summary);
  unwind_table_ = reader_.ReadUnwindTable(fd_.get()).value_or(UnwindTable());
}

bool ObjectFile::Changed() const { return Identify(fd_.get()) != opened_; }

bool ObjectFile::IsCalled(const std::string& name) const {
  if (name.find('/') != std::string::npos) {
    struct stat named {};
    return name == path_ || (stat(name.c_str(), &named) == 0 && named.st_dev == opened_.device &&
                             named.st_ino == opened_.inode);
  }
  for (const std::string& own :
       {std::filesystem::path(path_).filename().string(), summary_.soname}) {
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

void ObjectFile::LookUpMore(const SymbolQuery& query) {
  const absl::StatusOr<ElfSummary> more = reader_.Summarize(fd_.get(), query);
  if (!more.ok()) return;
  summary_.symbols.insert(summary_.symbols.end(), more->symbols.begin(), more->symbols.end());
}

const std::vector<ImportSlot>& ObjectFile::imports() {
  if (!imports_) imports_ = reader_.ReadImports(fd_.get()).value_or(std::vector<ImportSlot>());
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

std::string ObjectFile::Bytes(AddressRange range) const {
  const std::optional<uint64_t> offset = FileOffset(range.start);
  if (!offset) return "";
  std::string bytes(range.size(), '\0');
  const ssize_t size = pread(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(*offset));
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

ObjectFile& FileCatalog::Add(Fd fd, const std::string& path, std::shared_ptr<const Fd> root) {
  ObjectFile*& known = by_identity_[Identify(fd.get())];
  if (known == nullptr) {
    const auto id = static_cast<ModuleId>(files_.size() + 1);
    files_.push_back(
        std::make_unique<ObjectFile>(id, std::move(fd), path, std::move(root), reader_, query_));
    known = files_.back().get();
  }
  return *known;
}

absl::StatusOr<ObjectFile*> FileCatalog::AddImage(const std::string& bytes,
                                                  const std::string& name) {
  if (const auto known = by_image_.find(bytes); known != by_image_.end()) return known->second;
  Fd copy(memfd_create("image", MFD_CLOEXEC));
  RETURN_IF_ERROR(WriteAll(copy.get(), bytes));
  return by_image_[bytes] = &Add(std::move(copy), name, nullptr);
}

}  // namespace mlbpf
