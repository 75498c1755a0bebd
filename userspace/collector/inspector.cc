#include "collector/inspector.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/address_range.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file_identity.h"
#include "base/random_id.h"
#include "base/units.h"
#include "collector/heap_walk.h"
#include "inventory/loaded_files.h"
#include "model/inventory.h"
#include "model/stats.h"
#include "proc/identity.h"
#include "proc/process_dir.h"
#include "proc/stat_file.h"
#include "proc/stats.h"
#include "proc/system_stats.h"
#include "runtimes/go.h"
#include "target/code_map.h"
#include "target/core_file.h"
#include "target/core_modules.h"
#include "target/core_target.h"
#include "target/libc_symbols.h"
#include "target/live_target.h"
#include "target/object_file.h"
#include "target/platform.h"
#include "target/proc_register_reader.h"
#include "target/raw_reader.h"

namespace mlbpf {
namespace {

Process Unprobed(pid_t pid) {
  return {.key = {pid},
          .coverage = Coverage::kCounters,
          .coverage_reason = "inspect uses no probes",
          .chosen_by = ChosenBy::kUser,
          .inventory = Inventory{.unix_time_ns = absl::ToUnixNanos(absl::Now())}};
}

// The frames of exit and its like are known by these names.
SymbolQuery SymbolsFor(const Inspector::Options& options) {
  SymbolQuery query = InventorySymbols();
  if (!options.inspects_exits) return query;
  std::ranges::copy(kLibcEndings, std::back_inserter(query.names));
  std::ranges::copy(kLibcWaits, std::back_inserter(query.names));
  return query;
}

// The kernel's rules for ptrace decide who may read a process's memory.
std::string WhyUnreadable(pid_t pid) {
  const ProcessDir process(pid);
  const std::string users = process.Status().value_or(std::map<std::string, std::string>())["Uid"];
  const std::string own = absl::StrCat(geteuid());
  const std::string scope = ReadFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0\n");
  const std::string remedy =
      geteuid() == 0 ? "mlbpf needs CAP_SYS_PTRACE" : "run mlbpf as root, or with CAP_SYS_PTRACE";
  if (!users.starts_with(absl::StrCat(own, "\t", own, "\t", own, "\t")))
    return "it belongs to another user; " + remedy;
  if (scope.starts_with('3'))
    return "kernel.yama.ptrace_scope is 3, which lets nobody read another process";
  if (!scope.starts_with('0'))
    return absl::StrCat("kernel.yama.ptrace_scope is ", scope.substr(0, 1), "; set it to 0, or ",
                        remedy);
  return "it is not dumpable, has more privileges than mlbpf, or a security module protects it; " +
         remedy;
}

}  // namespace

Inspector::Inspector(ElfReader& reader, Symbolizer& symbolizer, Options options)
    : symbolizer_(symbolizer), options_(std::move(options)), files_(reader, SymbolsFor(options_)) {
  if (!options_.inspects_exits) files_.SkipUnwindTables();
}

std::vector<FileIdentity> Inspector::ListFiles() const {
  std::vector<FileIdentity> identities;
  for (const ObjectFile* file : files_.All()) identities.push_back(file->identity());
  return identities;
}

InspectedProcess Inspector::Inspect(pid_t pid, InspectionQuestions questions) {
  return InspectLive(pid, {}, std::move(questions));
}

InspectedProcess Inspector::InspectExiting(pid_t pid, const ProcessState& state) {
  return InspectLive(pid, state, {});
}

InspectedProcess Inspector::InspectLive(pid_t pid, const ProcessState& state,
                                        InspectionQuestions questions) {
  const bool is_exiting = state.kind == ProcessState::Kind::kExiting;
  InspectedProcess result = {Unprobed(pid)};
  Process& process = result.process;
  const ProcessDir thread(is_exiting ? state.last_thread : OldestLiveThread(pid));
  if (!ReadIdentity(thread, process)) {
    process.command =
        std::string(absl::StripSuffix(ProcessDir(pid).Read("comm").value_or(""), "\n"));
  }
  process.os = ReadProcessStats(thread).value_or(ProcessStats());
  ProcRegisterReader registers;
  CodeMap code(files_, thread);
  LiveTarget target(pid, options_.registers != nullptr ? *options_.registers : registers,
                    {.exiting_thread = state.last_thread,
                     .killed_threads = state.killed_threads,
                     .modules = is_exiting ? &code : nullptr,
                     .read_swap = options_.read_swap,
                     .may_go_on = options_.may_go_on});
  const absl::StatusOr<std::unique_ptr<TargetMemory>> memory = target.OpenMemory();
  const absl::Status access =
      memory.ok() ? absl::OkStatus() : OpenFile(ProcessDir(pid).Path("mem"), O_RDONLY).status();
  if (absl::IsPermissionDenied(access) && CheckAttachable(pid).ok()) {
    process.inventory->note = "mlbpf may not read its memory: " + WhyUnreadable(pid);
    return result;
  }
  if (memory.ok()) {
    code.Set(code.ReadFromProc(thread));
    Run(target,
        {.platform = PlatformOf(**memory),
         .files = DescribeFiles(code.code()),
         .questions = std::move(questions),
         .exiting = is_exiting},
        result);
    // Under a budget, the profile is read along with the page faults.
    if (!options_.needs_walker) AddGoSites(thread, code, process);
  }
  // The files and the name must be those of the program that was inspected.
  if (!memory.ok() || !(*memory)->CheckAlive().ok()) {
    process.ended = true;
    process.inventory = Unprobed(pid).inventory;
    process.inventory->note = kEndedDuringInspection;
    result.contents.clear();
  }
  return result;
}

void Inspector::AddGoSites(const ProcessDir& thread, const CodeMap& code, Process& process) {
  for (const GoSite& site : GoProfile().Read(thread, code)) {
    Stack stack;
    for (const RawFrame& raw : site.stack.frames) {
      if (raw.module == kNoModule) continue;
      const ObjectFile& file = files_.Get(raw.module);
      const auto names = symbolizer_.NameCode(file.module().Borrow(), {raw.offset - 1});
      stack.frames.push_back(std::make_shared<Frame>(
          Frame{std::make_shared<Module>(Module{file.path(), file.summary().build_id}), raw.offset,
                names.ok() ? names->front() : std::vector<Location>()}));
    }
    process.sites.push_back(site.With(std::make_shared<Stack>(std::move(stack))));
  }
}

absl::StatusOr<InspectedProcess> Inspector::InspectCore(const std::string& path,
                                                        const std::string& sysroot) {
  ASSIGN_OR_RETURN(Fd root, OpenFile(sysroot, O_PATH));
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDONLY | O_NONBLOCK));
  absl::StatusOr<CoreFile> core = ReadCoreFile(std::move(file));
  RETURN_IF_ERROR(WithContext(core.status(), "cannot read the core " + path));
  CoreTarget target(*std::move(core));
  const CoreModules modules =
      FindCoreModules(target, std::make_shared<Fd>(std::move(root)), files_);
  const InspectionOptions options = {target.core().platform, DescribeFiles(modules.code)};
  if (options.files.uses_epoll) target.NoteEpoll();

  InspectedProcess result = {Unprobed(target.pid())};
  Process& process = result.process;
  process.exe = modules.exe;
  process.command = WholeCommand(target.core().command, modules.exe);
  process.ended = true;
  process.os.threads = std::ssize(target.core().threads);
  Run(target, options, result);
  Inventory& inventory = *process.inventory;
  process.os.rss_bytes = process.os.anon_bytes = inventory.memory.total();
  if (!modules.missing.empty()) {
    const int64_t others = std::ssize(modules.missing) - 1;
    absl::StrAppend(&inventory.note, inventory.note.empty() ? "" : "; ",
                    "types and variables may lack names, since --sysroot has no matching ",
                    modules.missing.front(),
                    others == 0 ? "" : " and " + FormatCount(others, "more file"));
  }
  return result;
}

void Inspector::Run(Target& target, InspectionOptions options, InspectedProcess& result) {
  constexpr uint64_t kContentBytes = 64;
  const Platform platform = options.platform;
  Process& process = result.process;
  process.runtime_memory = options.files.runtime_memory;
  process.runtime = options.files.runtime;
  if (absl::IsUnimplemented(options.files.python.status()))
    process.runtime_note = std::string(options.files.python.status().message());
  options.spare_bytes = std::min(SpareMemory(), options_.most_bytes);
  options.needs_walker = options_.needs_walker;
  options.progress = options_.progress;
  Inspection inspection(target, symbolizer_, std::move(options));
  const bool is_done = inspection.Run().ok();
  const Inventory& inventory = process.inventory.emplace(std::move(inspection.inventory()));
  process.allocators = inventory.allocators;
  process.allocators.insert(process.allocators.end(), inventory.unwalked.begin(),
                            inventory.unwalked.end());
  process.untraced = inspection.unjudged();
  result.lost = inspection.lost();
  result.sightings = inspection.sightings();
  result.surveyed_ns = inspection.surveyed_ns();
  if (!is_done || !options_.reads_contents) return;
  const absl::StatusOr<std::unique_ptr<TargetMemory>> memory = target.OpenMemory();
  for (size_t group = 0; memory.ok() && group < inspection.samples().size(); ++group) {
    auto& samples = result.contents.emplace_back();
    for (const AddressRange block : inspection.samples()[group]) {
      const uint64_t size = std::min(block.size(), kContentBytes);
      std::string bytes = ReadRawBytes(**memory, platform, block.start, size);
      if (!bytes.empty())
        bytes += ReadRawBytes(**memory, platform, block.start + bytes.size(), size - bytes.size());
      samples.emplace_back(block.start, std::move(bytes));
    }
  }
}

Snapshot SnapshotOfInspected(std::vector<Process> processes, bool is_live) {
  Snapshot snapshot = {.number = 1,
                       .time = absl::Now(),
                       .monotonic_ns = MonotonicNanos(),
                       .processes = std::move(processes),
                       .trace_id = NewRandomId()};
  if (!is_live) return snapshot;
  snapshot.boot_id = ReadBootId().value_or("");
  AddSystemStats(snapshot);
  return snapshot;
}

}  // namespace mlbpf
