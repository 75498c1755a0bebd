#include "target/file_catalog.h"

#include <sys/mman.h>

namespace mlbpf {
namespace {

absl::Time TimeOfChange(int fd) {
  const statx_timestamp time = CachedAttributes(fd).stx_ctime;
  return absl::FromUnixSeconds(time.tv_sec) + absl::Nanoseconds(time.tv_nsec);
}

}  // namespace

ObjectFile& FileCatalog::Add(Fd fd, const std::string& path, std::shared_ptr<const Fd> root) {
  const FileIdentity identity = Identify(fd.get());
  ModuleId& id = by_identity_[identity];
  if (id != kNoModule && Get(id).is_open()) return Get(id);
  if (id == kNoModule || files_.at(id).changed_at_close != TimeOfChange(fd.get())) {
    id = ModuleId{++last_id_};
    files_[id].file = std::make_unique<ObjectFile>(id, identity, reader_);
  }
  Entry& entry = files_.at(id);
  entry.file->Open({std::make_shared<Fd>(std::move(fd)), std::move(root), path});
  StartReading(entry);
  return *entry.file;
}

absl::StatusOr<ObjectFile*> FileCatalog::AddImage(const std::string& bytes,
                                                  const std::string& name) {
  if (const auto known = by_image_.find(bytes); known != by_image_.end()) {
    return &Get(known->second);
  }
  Fd copy(memfd_create("image", MFD_CLOEXEC));
  if (!copy.valid()) return ErrnoError("cannot copy " + name);
  RETURN_IF_ERROR(WriteAll(copy.get(), bytes));
  ObjectFile& file = Add(std::move(copy), name, nullptr);
  by_image_[bytes] = file.id();
  return &file;
}

absl::StatusOr<Fd> FileCatalog::Open(const std::string& key,
                                     const std::function<absl::StatusOr<Fd>()>& open) {
  if (timeout_ == absl::InfiniteDuration()) return open();
  std::erase_if(slow_openings_, [](const auto& entry) { return IsReady(entry.second); });
  if (!slow_openings_.contains(key)) {
    std::future<absl::StatusOr<Fd>> opening = openers_.Submit(open);
    if (IsReadyBy(opening, Uptime() + timeout_)) return opening.get();
    slow_openings_[key] = std::move(opening);
  }
  return absl::UnavailableError("it is slow to open");
}

FileContents FileCatalog::ReadContents(int fd) const {
  absl::StatusOr<ElfSummary> summary = reader_.Summarize(fd, query_);
  if (!summary.ok()) return {summary.status()};
  if (!reads_unwind_tables_) return {absl::OkStatus(), *std::move(summary)};
  absl::StatusOr<UnwindTable> table = reader_.ReadUnwindTable(fd);
  if (absl::IsResourceExhausted(table.status())) return {table.status()};
  return {absl::OkStatus(), *std::move(summary), std::move(table).value_or(UnwindTable())};
}

void FileCatalog::StartReading(Entry& entry) {
  const std::shared_ptr<const Fd> fd = entry.file->module().fd;
  if (timeout_ == absl::InfiniteDuration()) {
    return TakeContents(entry, ReadContents(fd->get()));
  }
  entry.reading = readers_.Submit([this, fd] {
    FileContents contents = ReadContents(fd->get());
    if (!contents.status.ok()) {
      contents.imports.emplace();
    } else if (auto imports = reader_.ReadImports(fd->get()); imports.ok()) {
      contents.imports = *std::move(imports);
    }
    return contents;
  });
  entry.deadline = Uptime() + timeout_;
}

// A lack of memory or descriptors says nothing about the file.
void FileCatalog::TakeContents(Entry& entry, FileContents contents) {
  if (absl::IsResourceExhausted(contents.status)) {
    entry.shortage = WithContext(contents.status, "cannot read " + entry.file->path());
  } else {
    entry.file->SetContents(std::move(contents));
  }
}

absl::Status FileCatalog::AwaitContents(ObjectFile& file) {
  if (file.has_contents()) return absl::OkStatus();
  Entry& entry = files_.at(file.id());
  if (!entry.reading.valid()) StartReading(entry);
  if (entry.reading.valid()) {
    if (!IsReadyBy(entry.reading, entry.deadline)) {
      return absl::UnavailableError(file.path() + " is still being read");
    }
    TakeContents(entry, entry.reading.get());
  }
  return file.has_contents() ? absl::OkStatus() : entry.shortage;
}

void FileCatalog::Close(ObjectFile& file) {
  Entry& entry = files_.at(file.id());
  entry.changed_at_close = TimeOfChange(file.fd());
  entry.reading = {};
  std::erase_if(by_image_, [&](const auto& image) { return image.second == file.id(); });
  file.Close();
}

void FileCatalog::Forget(const ObjectFile& file) {
  const ModuleId id = file.id();
  const auto known = by_identity_.find(file.identity());
  if (known != by_identity_.end() && known->second == id) by_identity_.erase(known);
  files_.erase(id);
}

bool FileCatalog::HasStaleLinks(const ObjectFile& file) const {
  const FileIdentity& identity = file.identity();
  for (auto version = by_identity_.lower_bound({identity.device, identity.inode});
       version != by_identity_.end() && version->first.device == identity.device &&
       version->first.inode == identity.inode;
       ++version) {
    // A file that has only been touched is the same as before.
    const ObjectFile& other = Get(version->second);
    const bool is_same = other.identity().size == identity.size &&
                         other.summary().build_id == file.summary().build_id;
    if (!is_same && other.HasLinks()) return true;
  }
  return false;
}

std::vector<ObjectFile*> FileCatalog::All() const {
  std::vector<ObjectFile*> all;
  for (const auto& [id, entry] : files_) all.push_back(entry.file.get());
  return all;
}

}  // namespace mlbpf
