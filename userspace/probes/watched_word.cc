#include "probes/watched_word.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "probes/condition.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

WatchedWord::WatchedWord(ProbeMaps& maps, const ProbedProcess& process)
    : maps_(maps), process_(process) {}

absl::StatusOr<std::unique_ptr<WatchedWord>> WatchedWord::Start(ProbeMaps& maps,
                                                                const ProbedProcess& process,
                                                                uint64_t address, int size,
                                                                const std::string& condition) {
  std::unique_ptr<WatchedWord> watched(new WatchedWord(maps, process));
  RETURN_IF_ERROR(watched->word_.Map(maps.skeleton().maps.watched_word));
  abi::WatchedWord& word =
      watched->word_[0] = {address, static_cast<uint32_t>(size), process.slot()};
  if (!condition.empty()) {
    const absl::StatusOr<abi::Condition> parsed = ParseCondition(condition, size);
    RETURN_IF_ERROR(WithContext(parsed.status(), "--when"));
    word.condition = *parsed;
  }
  ASSIGN_OR_RETURN(const Fd memory, OpenFile(ProcessDir(process.anchor()).Path("mem"), O_RDONLY));
  if (pread(memory.get(), &word.value, size, static_cast<off_t>(address)) != size) {
    return WithHint(absl::InvalidArgumentError(absl::StrCat(
                        FormatAddress(address), " is not mapped in pid ", process.pid())),
                    absl::StrCat("See what is with: cat /proc/", process.pid(), "/maps"));
  }
  ASSIGN_OR_RETURN(watched->watchpoint_,
                   Watchpoint::Set(process.pid(), address, size,
                                   bpf_program__fd(maps.skeleton().progs.on_write)));
  return watched;
}

// Until the programs know an instruction, they send all its writes.
std::optional<WatchedWord::Stored> WatchedWord::Judge(const RawWrite& write) {
  const abi::StoreKey key = {write.registers.at(abi::kRegPc), write.unloads};
  const auto [entry, is_new] = stores_.try_emplace({key.pc, key.unloads});
  abi::Store& store = entry->second;
  if (is_new) {
    store = process_.code().StoreBefore(key.pc);
    bpf_map_update_elem(bpf_map__fd(maps_.skeleton().maps.stores), &key, &store, BPF_ANY);
  }
  __u64 registers[abi::kWatchRegisters] = {};
  std::ranges::copy(write.registers, registers);
  __u64 value = write.value_read;
  const bool exact = find_stored(&store, registers, &word_[0], &value);
  if (!is_reported(&word_[0].condition, exact, write.old_value, value)) return std::nullopt;
  return Stored{value, exact};
}

}  // namespace mlbpf
