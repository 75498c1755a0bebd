// The input is a core file, which is inspected if it can be opened.
#include "inventory/inspection.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "target/core_modules.h"
#include "target/core_target.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  static const test::TempDir sysroot;
  absl::StatusOr<CoreFile> core = ReadCoreFile(test::FileInMemory(input));
  if (!core.ok()) return;
  for (const CoreSegment& segment : core->segments) {
    Require(segment.stored_bytes == 0 || segment.file_offset + segment.stored_bytes <= input.size(),
            "a segment lies within the file");
  }
  CoreTarget target(*std::move(core));
  LocalElfReader reader;
  FileCatalog files(reader, InventorySymbols());
  const CoreModules modules =
      FindCoreModules(target, std::make_shared<Fd>(*OpenFile(sysroot.path(), O_PATH)), files);
  Symbolizer no_names;
  Inspection inspection(target, no_names, {target.core().platform, DescribeFiles(modules.code)});
  inspection.Run().IgnoreError();
  const Inventory& inventory = inspection.inventory();
  Require(inventory.memory.total() <= std::ssize(input), "no more is resident than the core holds");
  Require(inventory.judged_share >= 0 && inventory.judged_share <= 1,
          "the judged share is a share");
}

}  // namespace mlbpf
