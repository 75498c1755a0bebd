// The input corrupts a copy of a real process's memory, which is then inspected. Its first byte
// chooses the allocator. Each further twelve choose a word that is not zero, and say how it
// changes.
#include <cstring>
#include <map>

#include "inventory/inspection.h"
#include "target/live_target.h"
#include "target/proc_register_reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {
namespace {

constexpr uint64_t kPage = 4096;

struct Image {
  explicit Image(test::Command command) {
    command.insert(command.end(), {"100", "small"});
    test::Child child(command);
    child.AwaitStep();
    ProcRegisterReader registers;
    LiveTarget target(child.pid(), registers, {});
    threads = *target.ReadThreads(RegisterRefresh::kGeneralRegisters);
    for (ThreadState& thread : threads) thread.running = false;
    const std::unique_ptr<TargetMemory> memory = *target.OpenMemory();
    areas = memory->areas();
    platform = PlatformOf(*memory);
    const auto copy = [&](uint64_t start, absl::Span<const uint8_t> bytes) {
      for (uint64_t at = 0; at < bytes.size(); at += kPage)
        pages[start + at].assign(&bytes[at], &bytes[at] + kPage);
      for (uint64_t at = 0; at < bytes.size(); at += platform.word_size) {
        if (LoadWord(&bytes[at], platform.word_size) != 0) words.push_back(start + at);
      }
    };
    Require(memory->ForEachPiece({0, UINT64_MAX}, copy).ok(), "the process can be copied");
  }

  uint8_t* At(uint64_t address) { return &pages.at(address & -kPage)[address % kPage]; }

  Platform platform;
  std::vector<ThreadState> threads;
  std::vector<MemoryArea> areas;
  std::map<uint64_t, std::vector<uint8_t>> pages;
  std::vector<uint64_t> words;
};

class ImageMemory : public TargetMemory {
 public:
  explicit ImageMemory(Image& image) : image_(image) {}

  const std::vector<MemoryArea>& areas() const override { return image_.areas; }
  UnreadMemory TakeUnread() override { return {}; }
  absl::Status CheckAlive() const override { return absl::OkStatus(); }
  absl::Status ForEachPiece(AddressRange range, Visitor visit) override {
    for (auto page = image_.pages.lower_bound(range.start & -kPage);
         page != image_.pages.end() && page->first < range.end; ++page) {
      const uint64_t start = std::max(range.start, page->first);
      const uint64_t end = std::min(range.end, page->first + kPage);
      if (start < end) visit(start, {image_.At(start), end - start});
    }
    return absl::OkStatus();
  }
  bool ReadBytes(uint64_t address, absl::Span<uint8_t> bytes) override {
    if (address % kPage + bytes.size() > kPage || !image_.pages.contains(address & -kPage))
      return false;
    std::copy_n(image_.At(address), bytes.size(), bytes.begin());
    return true;
  }
  std::optional<uint64_t> ReadWord(uint64_t address, int size) override {
    uint64_t word = 0;
    return ReadBytes(address, {reinterpret_cast<uint8_t*>(&word), static_cast<size_t>(size)})
               ? std::optional(word)
               : std::nullopt;
  }

 private:
  Image& image_;
};

class ImageTarget : public Target {
 public:
  explicit ImageTarget(Image& image) : image_(image) {}

  pid_t pid() const override { return image_.threads.front().id; }
  absl::StatusOr<std::vector<ThreadState>> ReadThreads(RegisterRefresh) override {
    return image_.threads;
  }
  absl::StatusOr<std::unique_ptr<TargetMemory>> OpenMemory() override {
    return std::make_unique<ImageMemory>(image_);
  }
  absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers() override {
    return KernelHeldPointers();
  }
  uint64_t MainStackStart() override { return 0; }
  const CodeMap* modules() const override { return nullptr; }
  uint64_t UnsearchedBytes() const override { return 0; }
  bool IsAlive() const override { return true; }

 private:
  Image& image_;
};

std::vector<Image> MakeImages() {
  const test::TempDir scratch;
  const std::string program = test::Program("inspect/planted");
  const std::string musl =
      test::Compile({"musl-gcc", "-static", "-I" + test::SourcePath("tests/programs")},
                    "inspect/planted.c", scratch / "musl");
  return {Image({program}), Image({program + "_32"}),
          Image({"env", "LD_PRELOAD=libjemalloc.so.2", program}), Image({musl})};
}

}  // namespace

void Fuzz(const std::string& input) {
  struct Change {
    uint32_t word;
    uint32_t other;
    uint16_t how;
    int16_t amount;
  };
  static std::vector<Image> images = MakeImages();
  if (input.empty()) return;
  Image image = images[static_cast<uint8_t>(input[0]) % images.size()];
  const size_t size = image.platform.word_size;
  for (size_t at = 1; at + sizeof(Change) <= input.size(); at += sizeof(Change)) {
    Change change;
    std::memcpy(&change, &input[at], sizeof change);
    const uint64_t address = image.words[change.word % image.words.size()];
    const uint64_t other = image.words[change.other % image.words.size()];
    const uint64_t old = LoadWord(image.At(address), size);
    const auto amount = static_cast<uint64_t>(change.amount);
    const uint64_t values[] = {amount,
                               old + amount,
                               old ^ uint64_t{1} << change.other % 64,
                               address + amount,
                               other + amount,
                               LoadWord(image.At(other), size),
                               amount << change.other % 64};
    std::memcpy(image.At(address), &values[change.how % std::size(values)], size);
  }

  ImageTarget target(image);
  Symbolizer no_names;
  Inspection inspection(target, no_names, {image.platform});
  uint64_t end = 0;
  inspection.OnBlock([&](AddressRange block) {
    Require(block.start >= end && block.end >= block.start, "blocks are ascending and disjoint");
    end = block.end;
  });
  const bool is_judged = inspection.Run().ok();
  Require(input.size() > sizeof(Change) || (is_judged && inspection.lost().size() >= 150),
          "the intact heap gives its losses");
  Require(inspection.inventory().memory.total() == static_cast<int64_t>(image.pages.size() * kPage),
          "each page counts once");
}

}  // namespace mlbpf
