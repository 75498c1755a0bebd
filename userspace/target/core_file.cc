#include "target/core_file.h"

#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "base/units.h"

namespace mlbpf {
namespace {

constexpr uint64_t kCorePage = 4096;
constexpr uint64_t kLargestNotes = 512 << 20;
// A leaf function on x86-64 may keep this much below its stack pointer.
constexpr uint64_t kCoreRedZone = 128;

absl::Status Corrupt(const std::string& what) {
  return absl::DataLossError("it is corrupt: " + what);
}

absl::Status CutShort() {
  return WithHint(absl::DataLossError("it is cut short, and its list of threads is missing"),
                  "Check ulimit -c and the free space where it was written.");
}

// Which word of the general registers in NT_PRSTATUS is the stack pointer.
std::optional<size_t> StackPointerWord(const Platform& platform) {
  switch (platform.machine) {
    case EM_X86_64:
      return 19;
    case EM_386:
      return 15;
    case EM_AARCH64:
      return 31;
    case EM_ARM:
      return 13;
    case EM_MIPS:
      return platform.word_size == 4 ? 35 : 29;
    default:
      return std::nullopt;
  }
}

class NoteReader {
 public:
  explicit NoteReader(CoreFile& core) : core_(core), word_(core.platform.word_size) {}

  absl::Status Add(uint32_t type, std::string_view body) {
    body_ = body;
    if (type == NT_PRSTATUS) return AddThread();
    if (type == NT_FILE) return AddFiles();
    if (type == NT_PRPSINFO) {
      AddProcess();
    } else if (type == NT_AUXV) {
      for (size_t i = 0; i + 1 < words(); i += 2) core_.auxiliary[Word(i)] = Word(i + 1);
    } else if (!core_.threads.empty()) {
      // All other notes are further registers of the last thread.
      ThreadState& thread = core_.threads.back();
      if (type == NT_ARM_TLS && words() > 0) thread.tls_base = Word(0);
      for (size_t i = 0; i < words(); ++i) {
        if (Word(i) != 0) thread.registers.push_back(Word(i));
      }
    }
    return absl::OkStatus();
  }

 private:
  size_t words() const { return body_.size() / word_; }
  uint64_t Number(size_t offset, int size) const {
    return core_.platform.Decode(reinterpret_cast<const uint8_t*>(&body_[offset]), size);
  }
  uint64_t Word(size_t index) const { return Number(index * word_, word_); }

  absl::Status AddThread() {
    constexpr size_t kX86TlsWord = 21;
    const size_t first = word_ == 8 ? 14 : 18;
    const size_t stack_pointer = first + *StackPointerWord(core_.platform);
    if (words() < stack_pointer + 3) return Corrupt("the registers of a thread are too short");
    ThreadState& thread = core_.threads.emplace_back();
    thread.id = static_cast<pid_t>(Number(16 + 2 * word_, 4));
    for (size_t i = first; i < words(); ++i) thread.registers.push_back(Word(i));
    thread.stack_pointer = Word(stack_pointer) - kCoreRedZone;
    if (core_.platform.machine == EM_X86_64) thread.tls_base = Word(first + kX86TlsWord);
    return absl::OkStatus();
  }

  // It ends with four ids, the name and the arguments. What comes before differs in size.
  void AddProcess() {
    constexpr size_t kIds = 16, kName = 16, kArguments = 80;
    if (body_.size() < kIds + kName + kArguments) return;
    const size_t name = body_.size() - kArguments - kName;
    core_.pid = static_cast<pid_t>(Number(name - kIds, 4));
    core_.command = std::string(body_.substr(name, kName)).c_str();
    core_.arguments = std::string(body_.substr(name + kName)).c_str();
  }

  // A count and the size of a page, three words for each mapping, and then their paths.
  absl::Status AddFiles() {
    if (words() < 2 || Word(0) > (words() - 2) / 3)
      return Corrupt("its list of files is too short");
    std::string_view paths = body_.substr((2 + 3 * Word(0)) * word_);
    for (size_t i = 0; i < Word(0); ++i) {
      const size_t end = paths.find('\0');
      if (end == paths.npos) return Corrupt("its list of files lacks a path");
      core_.files.push_back(
          {.range = {Word(2 + 3 * i), Word(3 + 3 * i)},
           .offset = Word(4 + 3 * i) * Word(1),
           .path = std::string(absl::StripSuffix({paths.data(), end}, " (deleted)"))});
      paths.remove_prefix(end + 1);
    }
    return absl::OkStatus();
  }

  CoreFile& core_;
  const int word_;
  std::string_view body_;
};

absl::Status ReadNotes(Elf* elf, const GElf_Phdr& header, uint64_t file_size, CoreFile& core) {
  if (header.p_offset > file_size || header.p_filesz > file_size - header.p_offset)
    return CutShort();
  if (header.p_filesz > kLargestNotes) return Corrupt("its notes are larger than 512 MiB");
  Elf_Data* data =
      elf_getdata_rawchunk(elf, static_cast<int64_t>(header.p_offset), header.p_filesz, ELF_T_NHDR);
  if (data == nullptr) return Corrupt(elf_errmsg(-1));
  const auto* bytes = static_cast<const char*>(data->d_buf);
  NoteReader notes(core);
  GElf_Nhdr note;
  size_t name = 0;
  size_t body = 0;
  for (size_t next = 0; next < data->d_size;) {
    // A thread whose note is skipped could hold the only pointer to a block.
    next = gelf_getnote(data, next, &note, &name, &body);
    if (next == 0) return Corrupt("a note is malformed");
    const std::string_view owner(bytes + name, note.n_namesz);
    if (!owner.starts_with("CORE") && !owner.starts_with("LINUX")) continue;
    RETURN_IF_ERROR(notes.Add(note.n_type, {bytes + body, note.n_descsz}));
  }
  return absl::OkStatus();
}

absl::Status AddSegment(const GElf_Phdr& header, uint64_t file_size, CoreFile& core) {
  // [vsyscall] lies in the kernel's half of the addresses.
  if (header.p_vaddr >> 63 != 0 || header.p_memsz == 0) return absl::OkStatus();
  if ((header.p_vaddr | header.p_memsz) % kCorePage != 0 || header.p_memsz >> 56 != 0 ||
      header.p_filesz > header.p_memsz) {
    return Corrupt("the segment at " + FormatAddress(header.p_vaddr) + " has an impossible size");
  }
  const uint64_t room = file_size - std::min<uint64_t>(header.p_offset, file_size);
  const uint64_t stored = std::min<uint64_t>(header.p_filesz, room) & -kCorePage;
  core.segments.push_back({.range = {header.p_vaddr, header.p_vaddr + header.p_memsz},
                           .readable = (header.p_flags & PF_R) != 0,
                           .writable = (header.p_flags & PF_W) != 0,
                           .executable = (header.p_flags & PF_X) != 0,
                           .file_offset = header.p_offset,
                           .stored_bytes = stored,
                           .missing_bytes = header.p_filesz - stored});
  return absl::OkStatus();
}

absl::Status SortSegments(std::vector<CoreSegment>& segments, uint64_t file_size) {
  std::ranges::sort(segments, {}, &CoreSegment::range);
  uint64_t end = 0;
  uint64_t stored = 0;
  for (const CoreSegment& segment : segments) {
    stored += segment.stored_bytes;
    if (segment.range.start < end || stored > file_size) return Corrupt("its segments overlap");
    end = segment.range.end;
  }
  return segments.empty() ? Corrupt("it holds no memory") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<CoreFile> ReadCoreFile(Fd fd) {
  struct stat status {};
  if (fstat(fd.get(), &status) != 0) return ErrnoError("cannot tell its size");
  if (!S_ISREG(status.st_mode)) return absl::FailedPreconditionError("it is not a regular file");
  const uint64_t size = status.st_size;
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr || header.e_type != ET_CORE) {
    return WithHint(absl::FailedPreconditionError("it is not an ELF core file"),
                    "Unpack a compressed core first, for example with: coredumpctl dump -o FILE");
  }
  CoreFile core = {.fd = std::move(fd),
                   .platform = {.word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8,
                                .big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB,
                                .machine = header.e_machine,
                                .is_core = true}};
  if (!StackPointerWord(core.platform)) {
    return absl::UnimplementedError("it comes from a processor other than x86, Arm or MIPS");
  }
  size_t count = 0;
  if (elf_getphdrnum(elf.get(), &count) != 0 || count < header.e_phnum) return CutShort();
  bool has_notes = false;
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf.get(), static_cast<int>(i), &segment) == nullptr) return CutShort();
    if (segment.p_type == PT_LOAD) {
      RETURN_IF_ERROR(AddSegment(segment, size, core));
    } else if (segment.p_type == PT_NOTE && !std::exchange(has_notes, true)) {
      RETURN_IF_ERROR(ReadNotes(elf.get(), segment, size, core));
    } else {
      return Corrupt("a segment is of an unknown kind");
    }
  }
  RETURN_IF_ERROR(SortSegments(core.segments, size));
  if (core.threads.empty()) return Corrupt("it lists no thread");
  if (core.pid <= 0) core.pid = std::max(core.threads.front().id, 1);
  core.platform.names_files = !core.files.empty();
  return core;
}

}  // namespace mlbpf
