#include "probes/copied_breakpoints.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "arch/processor.h"

namespace mlbpf {
namespace {

// So many bytes before or after a trap must be those beside a probe, and so many of them must
// differ from each other. Padding is alike everywhere.
constexpr uint64_t kContextBytes = 16;
constexpr size_t kLeastDistinctBytes = 8;

std::string ReadTarget(int memory, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(pread(memory, bytes.data(), size, address), 0));
  return bytes;
}

const Mapping* MappingAt(const std::vector<Mapping>& mappings, uint64_t address) {
  const auto found = std::ranges::find_if(
      mappings, [&](const Mapping& mapping) { return mapping.range.Contains(address); });
  return found == mappings.end() ? nullptr : &*found;
}

// The kernel lets no debugger write through a shared mapping that is read-only, and a file of huge
// pages takes no write().
bool WriteToSharedCopy(const ProcessDir& thread, const Mapping& mapping, uint64_t address,
                       const std::string& code) {
  const absl::StatusOr<Fd> file = OpenFile(
      thread.Path(absl::StrFormat("map_files/%x-%x", mapping.range.start, mapping.range.end)),
      O_RDWR);
  if (!file.ok()) return false;
  void* view = mmap(nullptr, mapping.range.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file->get(),
                    static_cast<off_t>(mapping.offset));
  if (view == MAP_FAILED) return false;
  code.copy(static_cast<char*>(view) + (address - mapping.range.start), code.size());
  munmap(view, mapping.range.size());
  return true;
}

}  // namespace

std::string_view BreakpointInstruction() {
  if (kOnX86) return "\xcc";
  return {kOnMips ? "\x0d\x00\x0d\x00" : "\xa0\x00\x20\xd4", 4};
}

void CopiedBreakpoints::Add(ObjectFile& file, const ProbePlan& plan, uint64_t bias) {
  for (const PlannedProbe& probe : plan.probes) {
    if (const std::optional<uint64_t> address = file.AddressAt(probe.file_offset)) {
      breakpoints_[bias + *address] = {&file, bias};
    }
  }
}

void CopiedBreakpoints::Remove(const ObjectFile& file) {
  std::erase_if(breakpoints_, [&](const auto& entry) { return entry.second.file == &file; });
}

void CopiedBreakpoints::AddFilesTo(std::set<ModuleId>& files) const {
  for (const auto& [address, origin] : breakpoints_) files.insert(origin.file->id());
}

std::set<ObjectFile*> CopiedBreakpoints::RestoreMovedCode(const ProcessDir& thread) {
  const std::vector<Mapping> mappings =
      ReadMaps(thread, /*only_code=*/true).value_or(std::vector<Mapping>());
  const size_t size = BreakpointInstruction().size();
  std::set<ObjectFile*> files;
  Fd memory;
  for (const auto& [address, origin] : breakpoints_) {
    const Mapping* mapping = MappingAt(mappings, address);
    if (mapping == nullptr || origin.file->Backs(*mapping)) continue;
    if (!memory.valid()) memory = OpenFile(thread.Path("mem"), O_RDONLY).value_or(Fd());
    const uint64_t in_file = address - origin.bias;
    if (IsCopy(memory.get(), address, address, origin) &&
        Restore(thread, *mapping, address, origin.file->Bytes({in_file, in_file + size}))) {
      files.insert(origin.file);
    }
  }
  return files;
}

ObjectFile* CopiedBreakpoints::RestoreAt(const ProcessDir& thread, uint64_t address) {
  const std::vector<Mapping> mappings =
      ReadMaps(thread, /*only_code=*/true).value_or(std::vector<Mapping>());
  const Mapping* mapping = MappingAt(mappings, address);
  const absl::StatusOr<Fd> memory = OpenFile(thread.Path("mem"), O_RDONLY);
  if (mapping == nullptr || !memory.ok()) return nullptr;
  for (const auto& [original, origin] : breakpoints_) {
    if (origin.file->Backs(*mapping) || !IsCopy(memory->get(), address, original, origin)) continue;
    const uint64_t in_file = original - origin.bias;
    const std::string code =
        origin.file->Bytes({in_file, in_file + BreakpointInstruction().size()});
    return Restore(thread, *mapping, address, code) ? origin.file : nullptr;
  }
  return nullptr;
}

bool CopiedBreakpoints::WasRestored(const ProcessDir& thread, uint64_t address) const {
  const absl::StatusOr<Fd> memory = OpenFile(thread.Path("mem"), O_RDONLY);
  // The program may since have put a breakpoint of its own there.
  const std::string_view breakpoint = BreakpointInstruction();
  return restored_.contains(address) && memory.ok() &&
         ReadTarget(memory->get(), address, breakpoint.size()) != breakpoint;
}

// Whether `copy` holds a breakpoint, with the same code beside it as the one at `original` has.
bool CopiedBreakpoints::IsCopy(int memory, uint64_t copy, uint64_t original,
                               const Origin& origin) const {
  const std::string_view breakpoint = BreakpointInstruction();
  if (ReadTarget(memory, copy, breakpoint.size()) != breakpoint) return false;
  const auto matches = [&](int64_t offset) {
    const uint64_t start = original + offset;
    const std::string expected =
        origin.file->Bytes({start - origin.bias, start - origin.bias + kContextBytes});
    std::string found = ReadTarget(memory, copy + offset, kContextBytes);
    if (expected.size() != kContextBytes || found.size() != kContextBytes) return false;
    for (auto other = breakpoints_.lower_bound(start);
         other != breakpoints_.lower_bound(start + kContextBytes); ++other) {
      const size_t at = other->first - start;
      found.replace(at, breakpoint.size(), expected, at, breakpoint.size());
    }
    return found == expected &&
           (copy == original ||
            std::set(expected.begin(), expected.end()).size() >= kLeastDistinctBytes);
  };
  return matches(std::ssize(breakpoint)) || matches(-int64_t{kContextBytes});
}

bool CopiedBreakpoints::Restore(const ProcessDir& thread, const Mapping& mapping, uint64_t address,
                                const std::string& code) {
  const absl::StatusOr<Fd> memory = OpenFile(thread.Path("mem"), O_WRONLY);
  const bool written =
      (memory.ok() && pwrite(memory->get(), code.data(), code.size(), address) > 0) ||
      (mapping.shared && WriteToSharedCopy(thread, mapping, address, code));
  if (written) restored_.insert(address);
  return written;
}

}  // namespace mlbpf
