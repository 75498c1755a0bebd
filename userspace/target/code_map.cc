#include "target/code_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/file_identity.h"
#include "proc/stat_file.h"
#include "target/libc_symbols.h"
#include "target/open_elf.h"

namespace mlbpf {
namespace {

constexpr uint64_t kPageMask = 4095;

std::string NameBehind(const ProcessDir& process, const std::string& link) {
  return std::string(absl::StripSuffix(process.ReadLink(link).value_or(""), " (deleted)"));
}

uint64_t BiasOf(const Mapping& mapping, const ObjectFile& file) {
  const AddressRange mapped = {mapping.offset, mapping.offset + mapping.range.size()};
  for (const LoadSegment& segment : file.summary().segments) {
    if (segment.executable &&
        mapped.Overlaps({segment.file_offset, segment.file_offset + segment.file_size})) {
      return mapping.range.start - mapping.offset + segment.file_offset - segment.range.start;
    }
  }
  return mapping.range.start - mapping.offset;
}

// Some processors cannot keep data from being run, so there it is mapped as code is.
bool IsDataOf(const LoadedCode& loaded, const Mapping& mapping) {
  bool is_data = false;
  for (const LoadSegment& segment : loaded.file->summary().segments) {
    if (!mapping.range.Overlaps(
            {loaded.bias + segment.range.start, loaded.bias + segment.range.end}))
      continue;
    if (segment.executable) return false;
    is_data = true;
  }
  return is_data;
}

// Most processes that have gone had our root. A file that is not the one is told by its layout.
Fd OpenRoot(const ProcessDir& process) {
  absl::StatusOr<Fd> root = OpenFile(process.Path("root"), O_PATH);
  return root.ok() ? *std::move(root) : OpenFile("/", O_PATH).value_or(Fd());
}

void AddSegments(ObjectFile& file, uint64_t bias, std::vector<LoadedCode>& code) {
  for (const LoadSegment& segment : file.summary().segments) {
    if (!segment.executable) continue;
    code.push_back({{(bias + segment.range.start) & ~kPageMask,
                     (bias + segment.range.end + kPageMask) & ~kPageMask},
                    bias,
                    &file});
  }
}

// Given where the kernel put the start of its code. None if it is not the file that was loaded.
std::optional<uint64_t> BiasOfExecutable(const ObjectFile& file, uint64_t code_start) {
  const std::vector<LoadSegment>& segments = file.summary().segments;
  const auto first = std::ranges::find_if(segments, &LoadSegment::executable);
  if (first == segments.end() || (code_start - first->range.start) & kPageMask) return std::nullopt;
  return code_start - first->range.start;
}

}  // namespace

CodeMap::CodeMap(FileCatalog& files, const ProcessDir& process)
    : files_(files),
      root_(std::make_shared<Fd>(OpenRoot(process))),
      working_directory_(process.ReadLink("cwd").value_or("/")),
      exe_(NameBehind(process, "exe")) {}

ObjectFile* CodeMap::Remember(ObjectFile& file) {
  known_.insert(file.id());
  return &file;
}

ObjectFile* CodeMap::Add(absl::StatusOr<Fd> file, const std::string& path) {
  if (file.ok()) return Remember(files_.Add(*std::move(file), path, root_));
  if (absl::IsResourceExhausted(file.status()) || absl::IsUnavailable(file.status())) {
    unread_.Update(WithContext(file.status(), path));
  }
  return nullptr;
}

ObjectFile* CodeMap::WithContents(ObjectFile* file) {
  if (file == nullptr) return nullptr;
  if (const absl::Status read = files_.AwaitContents(*file); !read.ok()) {
    unread_.Update(read);
    awaited_.insert(file->id());
    return nullptr;
  }
  if (absl::IsDeadlineExceeded(file->status())) refused_.insert(file->path());
  return file;
}

void CodeMap::BeginReading() {
  unread_ = absl::OkStatus();
  awaited_.clear();
}

void CodeMap::AddFilesTo(std::set<ModuleId>& mapped, std::set<ModuleId>& known) const {
  for (const LoadedCode& loaded : code_) {
    if (loaded.file != nullptr) mapped.insert(loaded.file->id());
  }
  mapped.insert(awaited_.begin(), awaited_.end());
  known.insert(known_.begin(), known_.end());
}

ObjectFile* CodeMap::FileBehind(const ProcessDir& process, const Mapping& mapping) {
  if (mapping.path == "[vdso]") {
    const absl::StatusOr<Fd> memory = OpenFile(process.Path("mem"), O_RDONLY);
    std::string image(mapping.range.size(), '\0');
    if (!memory.ok() || pread(memory->get(), image.data(), image.size(),
                              static_cast<off_t>(mapping.range.start)) <= 0) {
      return nullptr;
    }
    ObjectFile* file = files_.AddImage(image, mapping.path).value_or(nullptr);
    return file == nullptr ? nullptr : Remember(*file);
  }
  if (mapping.inode == 0) return nullptr;
  // A file that is kept open keeps its inode.
  const auto identity = std::tuple(mapping.device, mapping.inode, mapping.path);
  if (const auto known = mapped_.find(identity);
      known != mapped_.end() && !known->second->Changed()) {
    return known->second;
  }
  // The other files of a slow file system would each be waited for too.
  if (!unread_.ok()) return nullptr;
  // This link leads to the very file that is mapped, also if it is deleted or in a container.
  const std::string entry =
      absl::StrFormat("map_files/%x-%x", mapping.range.start, mapping.range.end);
  const std::string link = process.Path(entry);
  absl::StatusOr<Fd> file =
      files_.Open(mapping.path, [link] { return OpenElf(OpenFile(link, O_PATH)); });
  if (absl::IsPermissionDenied(file.status())) {
    // FUSE, and NFS that squashes root, refuse even root.
    if (OpenFile(link, O_PATH).ok()) {
      refused_.insert(mapping.path);
    } else if (mapping.path == exe_) {
      file = OpenElf(OpenFile(process.Path("exe"), O_PATH));
    } else if (process.ReadLink(entry).value_or("") == mapping.path) {
      // Other users may only read the link, which would say if the file had been deleted.
      file = OpenElfUnder(*root_, mapping.path);
    }
  }
  if (!file.ok()) return Add(file.status(), mapping.path);
  if (Identify(file->get()).inode == mapping.inode) {
    return mapped_[identity] = Add(std::move(file), mapping.path);
  }
  // Another library may have taken the range since the maps were read, and must neither be
  // remembered nor named as the one that they list.
  const std::string name = NameBehind(ProcessDir(getpid()), absl::StrCat("fd/", file->get()));
  return Add(std::move(file), name);
}

ObjectFile* CodeMap::OpenExecutable(const ProcessDir& process) {
  const auto open = [link = process.Path("exe")] { return OpenElf(OpenFile(link, O_PATH)); };
  return WithContents(Add(files_.Open(exe_, open), exe_));
}

std::vector<LoadedCode> CodeMap::ReadFromProc(const ProcessDir& process) {
  BeginReading();
  const absl::StatusOr<std::vector<Mapping>> mappings = ReadMaps(process, /*only_code=*/true);
  if (absl::IsResourceExhausted(mappings.status())) unread_ = mappings.status();
  if (!mappings.ok()) return {};
  // All are opened first, so that they can be read meanwhile.
  std::vector<ObjectFile*> files;
  for (const Mapping& mapping : *mappings) files.push_back(FileBehind(process, mapping));
  const AddressRange own_code = ReadStatFile(process).value_or(StatFile()).code;

  std::vector<LoadedCode> code;
  for (size_t i = 0; i < files.size(); ++i) {
    const Mapping& mapping = (*mappings)[i];
    if (mapping.path != exe_ && mapping.range.Overlaps(own_code)) {
      ObjectFile* file = OpenExecutable(process);
      const auto bias = file ? BiasOfExecutable(*file, own_code.start) : std::nullopt;
      if (bias && IsCopyOfCode(mapping, *file, own_code)) {
        code.push_back({mapping.range, *bias, file, true, true, /*moved=*/true});
        continue;
      }
    }
    LoadedCode loaded = {mapping.range, 0, WithContents(files[i])};
    if (loaded.file != files[i]) continue;
    if (loaded.file != nullptr) {
      if (!code.empty() && code.back().file == loaded.file && IsDataOf(code.back(), mapping))
        continue;
      loaded.bias = BiasOf(mapping, *loaded.file);
      loaded.executable = mapping.path == exe_ || mapping.range.Overlaps(own_code);
      loaded.permanent = loaded.executable || mapping.inode == 0 ||
                         loaded.file->Symbol(kLoaderHook) || loaded.file->Symbol(kLibcStart);
    }
    // The executable may have been renamed since it was first seen.
    const LoadedCode* before = Find(mapping.range.start);
    code.push_back(before && before->permanent && before->range == loaded.range ? *before : loaded);
  }
  // A process that ended meanwhile has left its files unreadable, which says nothing about its
  // code.
  if (!process.ReadLink("exe").ok()) code.clear();
  return code;
}

ObjectFile* CodeMap::OpenByPath(const std::string& path) {
  const std::string absolute =
      (std::filesystem::path(working_directory_) / path).lexically_normal();
  const auto open = [root = root_, absolute] { return OpenElfUnder(*root, absolute); };
  return WithContents(Add(files_.Open(absolute, open), absolute));
}

// Each list differs from the one before only by loads or only by unloads. So a library at a known
// place is the known one, unless a list went missing.
std::vector<LoadedCode> CodeMap::ReadFromList(const LoadedLibraries& list, bool missed_an_unload) {
  BeginReading();
  std::vector<LoadedCode> code;
  std::set<uint64_t> known_biases;
  for (const LoadedCode& loaded : code_) {
    const bool listed =
        loaded.file != nullptr && !missed_an_unload &&
        std::ranges::count(list.libraries, loaded.bias, &LoadedLibraries::Library::bias) > 0;
    if (!loaded.permanent && !listed) continue;
    code.push_back(loaded);
    known_biases.insert(loaded.bias);
  }
  for (const LoadedLibraries::Library& library : list.libraries) {
    if (known_biases.contains(library.bias)) continue;
    ObjectFile* file = OpenByPath(library.path);
    if (!file || file->summary().dynamic_address + library.bias != library.dynamic) continue;
    AddSegments(*file, library.bias, code);
  }
  std::ranges::sort(code, {}, &LoadedCode::range);
  return code;
}

std::vector<LoadedCode> CodeMap::ReadExecutable(const std::string& path, uint64_t code_start) {
  exe_ = path;
  std::vector<LoadedCode> code;
  ObjectFile* file = OpenByPath(path);
  const std::optional<uint64_t> bias = file ? BiasOfExecutable(*file, code_start) : std::nullopt;
  if (!bias) return code;
  AddSegments(*file, *bias, code);
  for (LoadedCode& loaded : code) loaded.executable = loaded.permanent = true;
  return code;
}

const LoadedCode* CodeMap::Find(uint64_t address) const {
  const auto after = std::ranges::upper_bound(
      code_, address, {}, [](const LoadedCode& loaded) { return loaded.range.start; });
  return after != code_.begin() && std::prev(after)->range.Contains(address) ? &*std::prev(after)
                                                                             : nullptr;
}

const LoadedCode* CodeMap::FindProgram() const {
  const auto executable = std::ranges::find_if(code_, &LoadedCode::executable);
  if (executable == code_.end()) return nullptr;
  const auto program = std::ranges::find_if(code_, [](const LoadedCode& loaded) {
    return loaded.file && loaded.file->summary().has_interpreter &&
           loaded.file->summary().soname.empty();
  });
  const bool is_loader = !executable->file->summary().has_interpreter && program != code_.end();
  return is_loader ? &*program : &*executable;
}

abi::Store CodeMap::StoreBefore(uint64_t pc) const {
  const LoadedCode* loaded = Find(pc - 1);
  return loaded && loaded->file ? mlbpf::StoreBefore(*loaded->file, pc - loaded->bias)
                                : abi::Store{};
}

RawFrame CodeMap::FrameAt(uint64_t return_address) const {
  const LoadedCode* loaded = Find(return_address - 1);
  if (loaded == nullptr || loaded->file == nullptr) return {kNoModule, return_address};
  return {loaded->file->id(), return_address - loaded->bias};
}

bool IsCopyOfCode(const Mapping& mapping, const ObjectFile& executable, AddressRange code) {
  return mapping.executable && mapping.range.Overlaps(code) && !executable.Backs(mapping);
}

// The symbol is three numbers: the field's bits, its count and its offset.
uint64_t ThreadStateOffset(const std::vector<LoadedCode>& code) {
  for (const LoadedCode& loaded : code) {
    if (const ElfSymbol* field = loaded.file ? loaded.file->Symbol(kThreadStateField) : nullptr) {
      return loaded.file->NumberAt(field->address + 2 * sizeof(uint32_t), sizeof(uint32_t));
    }
  }
  return 0;
}

}  // namespace mlbpf
