#include "symbolizer/names/symbolizer.h"

#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/file_identity.h"
#include "symbolizer/names/channel.h"
#include "symbolizer/names/child_process.h"
#include "symbolizer/names/debug_search.h"
#include "symbolizer/names/file_notes.h"
#include "symbolizer/names/protocol.h"

namespace mlbpf {
namespace {

// The child keeps each module's debug information parsed. Starting afresh bounds its memory.
constexpr size_t kMaxOpenModules = 128;
// A debug file, and the file of shared information that it may refer to.
constexpr int kMaxDebugFiles = 2;
constexpr auto kSlowCall = std::chrono::milliseconds(200);

using Names = std::vector<std::vector<Location>>;

bool LostChild(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

// Talks to one child, for one caller at a time.
class ConfinedSymbolizer::Client {
 public:
  Client(const SymbolizerOptions& options, FileNotes& notes)
      : options_(options), cache_(options_.cache_dir), notes_(notes) {}

  // Any thread may call these two.
  pid_t child_pid() const { return child_pid_; }
  void Cancel() {
    const std::lock_guard lock(child_mutex_);
    cancelled_ = true;
    if (child_ != nullptr) shutdown(child_->socket(), SHUT_RDWR);
  }

  void Close(const FileIdentity& file) {
    if (const auto open = open_modules_.extract(file)) {
      Call<bool>(Request::kCloseModule, -1, open.mapped().number).IgnoreError();
    }
  }

  template <typename Result, typename... Arguments>
  absl::StatusOr<Result> AskAboutFile(Request request, int fd, const Arguments&... arguments) {
    return WithSecondChance([&] { return Call<Result>(request, fd, arguments...); });
  }

  absl::StatusOr<ElfSummary> Summarize(int fd, const SymbolQuery& query) {
    absl::StatusOr<ElfSummary> summary = AskAboutFile<ElfSummary>(Request::kSummarize, fd, query);
    if (summary.ok()) notes_.SetBuildId(Identify(fd), summary->build_id);
    return summary;
  }

  absl::StatusOr<UnwindTable> ReadUnwindTable(int fd) {
    const std::string question = "unwind " + StampOf(fd);
    if (const auto kept = cache_.Get(notes_.BuildId(Identify(fd)), question)) {
      return WireReader(*kept).Take<UnwindTable>();
    }
    auto table = WithSecondChance([&] { return Call<UnwindTable>(Request::kReadUnwindTable, fd); });
    if (table.ok()) Remember(fd, question, *table);
    return table;
  }

  absl::StatusOr<Names> NameCode(const ModuleFile& file, const std::vector<uint64_t>& addresses) {
    return AskAboutModule<Names>(file, [&](OpenModule& module) -> absl::StatusOr<Names> {
      const std::string question = "names " + module.stamps;
      if (module.names.empty()) {
        const std::string kept =
            cache_.Get(notes_.BuildId(Identify(file.fd)), question).value_or("");
        module.names = WireReader(kept).Take<decltype(module.names)>();
      }
      std::vector<uint64_t> missing;
      std::ranges::copy_if(addresses, std::back_inserter(missing),
                           [&](uint64_t address) { return !module.names.contains(address); });
      if (!missing.empty()) {
        RETURN_IF_ERROR(OfferSplitUnits(file, missing, module));
        ASSIGN_OR_RETURN(Names found, Call<Names>(Request::kNameCode, -1, module.number, missing));
        found.resize(missing.size());  // Whatever the child says.
        for (size_t i = 0; i < missing.size(); ++i) module.names[missing[i]] = std::move(found[i]);
        // The entry is written whole, so only each time that it has grown by an eighth.
        if (!module.is_split && (module.unsaved += missing.size()) * 8 >= module.names.size()) {
          Remember(file.fd, question, module.names);
          module.unsaved = 0;
        }
      }
      Names names;
      for (const uint64_t address : addresses) names.push_back(module.names[address]);
      return names;
    });
  }

  absl::StatusOr<std::optional<DataSymbol>> NameData(const ModuleFile& file, uint64_t address) {
    return AskAboutModule<std::optional<DataSymbol>>(file, [&](const OpenModule& module) {
      return Call<std::optional<DataSymbol>>(Request::kNameData, -1, module.number, address);
    });
  }

  absl::StatusOr<std::vector<Variable>> ListVariables(const ModuleFile& file) {
    return AskAboutModule<std::vector<Variable>>(file, [&](const OpenModule& module) {
      return Call<std::vector<Variable>>(Request::kListVariables, -1, module.number);
    });
  }

 private:
  struct OpenModule {
    uint64_t number = 0;  // Under which the child knows it.
    std::string stamps;   // Its own, and those of its debug files.
    std::map<uint64_t, std::vector<Location>> names;
    size_t unsaved = 0;     // Of those, how many the cache lacks.
    bool is_split = false;  // Then its names depend on files that have no stamp here.
  };

  template <typename Answer>
  void Remember(int fd, const std::string& question, const Answer& answer) {
    WireWriter writer;
    writer.Put(answer);
    cache_.Put(notes_.BuildId(Identify(fd)), question, writer.bytes());
  }

  template <typename Result, typename Ask>
  absl::StatusOr<Result> AskAboutModule(const ModuleFile& module, Ask ask) {
    const FileIdentity identity = Identify(module.fd);
    RETURN_IF_ERROR(notes_.Failure(identity));
    absl::StatusOr<Result> result = WithSecondChance([&]() -> absl::StatusOr<Result> {
      ASSIGN_OR_RETURN(OpenModule* const open, Open(module, identity));
      return ask(*open);
    });
    if (result.ok()) return result;
    const absl::Status error = WithContext(result.status(), "no names for " + module.path);
    if (LostChild(error)) notes_.SetFailure(identity, error);
    return error;
  }

  // A child that has served before may have been killed since, or be full of other files.
  template <typename Attempt>
  std::invoke_result_t<Attempt> WithSecondChance(Attempt attempt) {
    const bool used = child_ != nullptr;
    auto result = attempt();
    return used && absl::IsAborted(result.status()) ? attempt() : std::move(result);
  }

  template <typename Result, typename... Arguments>
  absl::StatusOr<Result> Call(Request request, int fd, const Arguments&... arguments) {
    WireWriter writer;
    writer.Put(request);
    (writer.Put(arguments), ...);
    const absl::StatusOr<std::string> reply = Exchange(writer.bytes(), fd);
    if (!reply.ok()) return Abandon(reply.status());
    WireReader reader(*reply);
    const auto code = reader.Take<absl::StatusCode>();
    if (code != absl::StatusCode::kOk) {
      const absl::Status error(code, reader.Take<std::string>());
      return LostChild(error) ? Abandon(error) : error;
    }
    Result result = reader.Take<Result>();
    if (!reader.ok()) return Abandon(absl::AbortedError("the ELF reader's answer is malformed"));
    return result;
  }

  absl::StatusOr<std::string> Exchange(const std::string& request, int fd) {
    if (child_ == nullptr) {
      const std::lock_guard lock(child_mutex_);
      if (cancelled_) return absl::CancelledError("mlbpf is stopping");
      ASSIGN_OR_RETURN(child_, ChildProcess::Start(options_.memory_limit));
      child_pid_ = child_->pid();
    }
    const uint64_t deadline =
        MonotonicNanos() + std::chrono::nanoseconds(options_.time_limit).count();
    RETURN_IF_ERROR(SendMessage(child_->socket(), request, fd, deadline));
    return ReceiveMessage(child_->socket(), nullptr, deadline);
  }

  void StopChild() {
    const std::lock_guard lock(child_mutex_);
    child_.reset();
    child_pid_ = 0;
    modules_opened_ = 0;
    open_modules_.clear();
  }

  absl::Status Abandon(absl::Status why) {
    StopChild();
    return why;
  }

  // Offers the files at those places, and then debuginfod's, until one is taken. It fails only if
  // that has lost the child.
  absl::Status OfferEach(const ModuleFile& module, const std::vector<DebugPath>& places,
                         const std::string& build_id,
                         absl::FunctionRef<absl::Status(int, const std::string&)> offer) {
    const bool fetches = options_.asks_debuginfod && !build_id.empty();
    absl::Status failure;
    for (size_t i = 0; i < places.size() + fetches; ++i) {
      const bool is_local = i < places.size();
      const absl::StatusOr<Fd> file =
          is_local ? OpenDebugFile(places[i]) : FetchDebugFile(build_id, cancelled_);
      if (!absl::IsNotFound(file.status())) failure.Update(file.status());
      if (!file.ok()) continue;
      const absl::Status taken = offer(file->get(), is_local ? places[i].path : module.path);
      if (taken.ok() || LostChild(taken)) return taken;
    }
    if (!failure.ok() && options_.on_debug_file_error)
      options_.on_debug_file_error(WithContext(failure, module.path + " may lack names"));
    return absl::OkStatus();
  }

  absl::Status OfferSplitUnits(const ModuleFile& file, const std::vector<uint64_t>& addresses,
                               OpenModule& module) {
    ASSIGN_OR_RETURN(
        const std::vector<WantedUnit> units,
        Call<std::vector<WantedUnit>>(Request::kWantSplitUnits, -1, module.number, addresses));
    module.is_split |= !units.empty();
    for (const WantedUnit& unit : units) {
      bool is_found = false;
      const auto offer = [&](int candidate, const std::string&) -> absl::Status {
        ASSIGN_OR_RETURN(
            is_found, Call<bool>(Request::kOfferSplitUnit, candidate, module.number, unit.address));
        return absl::OkStatus();
      };
      RETURN_IF_ERROR(OfferEach(
          file, SplitUnitPaths(unit, file.path, file.root_fd, options_.debug_dirs), "", offer));
      if (is_found || !options_.on_debug_file_error) continue;
      options_.on_debug_file_error(absl::NotFoundError(
          file.path +
          " lacks its inlined calls: its .dwo or .dwp files were not found, and "
          "--debug-dir can name their directory"));
    }
    return absl::OkStatus();
  }

  // The result is gone once a call has lost the child.
  absl::StatusOr<OpenModule*> Open(const ModuleFile& module, const FileIdentity& identity) {
    if (const auto open = open_modules_.find(identity); open != open_modules_.end()) {
      return &open->second;
    }
    if (modules_opened_ == kMaxOpenModules) StopChild();
    const uint64_t number = modules_opened_++;
    ASSIGN_OR_RETURN(std::optional<WantedFile> wanted,
                     Call<std::optional<WantedFile>>(Request::kOpenModule, module.fd, number));
    std::string referrer = module.path;
    std::string stamps = StampOf(module.fd);
    for (int files = 0; wanted && files < kMaxDebugFiles; ++files) {
      const WantedFile sought = *std::exchange(wanted, std::nullopt);
      RETURN_IF_ERROR(OfferEach(
          module, DebugFilePaths(sought, referrer, module.root_fd, options_.debug_dirs),
          sought.build_id, [&](int file, const std::string& path) -> absl::Status {
            ASSIGN_OR_RETURN(wanted,
                             Call<std::optional<WantedFile>>(Request::kOfferFile, file, number));
            referrer = path;
            stamps += StampOf(file);
            return absl::OkStatus();
          }));
    }
    return &(open_modules_[identity] = {number, stamps});
  }

  const SymbolizerOptions& options_;
  AnswerCache cache_;
  FileNotes& notes_;
  std::mutex child_mutex_;  // For changes of the next two.
  std::unique_ptr<ChildProcess> child_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<pid_t> child_pid_ = 0;
  std::map<FileIdentity, OpenModule> open_modules_;
  size_t modules_opened_ = 0;
};

// One client lasts, and keeps its modules parsed. While that is slow, each call gets another.
class ConfinedSymbolizer::Clients {
 public:
  explicit Clients(SymbolizerOptions options) : options_(std::move(options)) {}

  pid_t child_pid() const { return lasting_.child_pid(); }

  template <typename Ask>
  std::invoke_result_t<Ask, Client&> Use(Ask ask) {
    std::unique_lock lock(mutex_);
    while (slow_from_ && Clock::now() < *slow_from_) {
      released_.wait_until(lock, Clock::time_point(*slow_from_));
    }
    if (slow_from_) {
      const auto extra = extras_.emplace(extras_.end(), options_, notes_);
      if (cancelled_) extra->Cancel();
      lock.unlock();
      auto result = ask(*extra);
      lock.lock();
      extras_.erase(extra);
      return result;
    }
    slow_from_ = Clock::now() + kSlowCall;
    lock.unlock();
    auto result = ask(lasting_);
    lock.lock();
    Release(lock);
    return result;
  }

  void Forget(const FileIdentity& file) {
    notes_.Forget(file);
    std::unique_lock lock(mutex_);
    to_close_.push_back(file);
    if (slow_from_) return;
    slow_from_ = Clock::now() + kSlowCall;
    Release(lock);
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    lasting_.Cancel();
    for (Client& extra : extras_) extra.Cancel();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void Release(std::unique_lock<std::mutex>& lock) {
    while (!to_close_.empty()) {
      const std::vector<FileIdentity> files = std::exchange(to_close_, {});
      lock.unlock();
      for (const FileIdentity& file : files) lasting_.Close(file);
      lock.lock();
    }
    slow_from_.reset();
    released_.notify_all();
  }

  const SymbolizerOptions options_;
  FileNotes notes_;
  Client lasting_{options_, notes_};
  std::mutex mutex_;
  std::condition_variable released_;
  std::optional<Clock::time_point> slow_from_;  // Set while the lasting client is in use.
  std::list<Client> extras_;
  std::vector<FileIdentity> to_close_;
  bool cancelled_ = false;
};

ConfinedSymbolizer::ConfinedSymbolizer(SymbolizerOptions options)
    : clients_(std::make_unique<Clients>(std::move(options))) {}

ConfinedSymbolizer::~ConfinedSymbolizer() = default;

pid_t ConfinedSymbolizer::child_pid() const { return clients_->child_pid(); }

absl::StatusOr<std::vector<std::vector<Location>>> ConfinedSymbolizer::NameCode(
    const ModuleFile& module, const std::vector<uint64_t>& elf_addresses) {
  return clients_->Use([&](Client& client) { return client.NameCode(module, elf_addresses); });
}

absl::StatusOr<std::optional<DataSymbol>> ConfinedSymbolizer::NameData(const ModuleFile& module,
                                                                       uint64_t elf_address) {
  return clients_->Use([&](Client& client) { return client.NameData(module, elf_address); });
}

absl::StatusOr<std::vector<Variable>> ConfinedSymbolizer::ListVariables(const ModuleFile& module) {
  return clients_->Use([&](Client& client) { return client.ListVariables(module); });
}

absl::StatusOr<std::vector<std::string>> ConfinedSymbolizer::Demangle(
    const std::vector<std::string>& symbols) {
  return clients_->Use([&](Client& client) {
    return client.AskAboutFile<std::vector<std::string>>(Request::kDemangle, -1, symbols);
  });
}

void ConfinedSymbolizer::Forget(const FileIdentity& file) { clients_->Forget(file); }

void ConfinedSymbolizer::Cancel() { clients_->Cancel(); }

absl::StatusOr<ElfSummary> ConfinedSymbolizer::Summarize(int fd, const SymbolQuery& query) {
  return clients_->Use([&](Client& client) { return client.Summarize(fd, query); });
}

absl::StatusOr<UnwindTable> ConfinedSymbolizer::ReadUnwindTable(int fd) {
  return clients_->Use([&](Client& client) { return client.ReadUnwindTable(fd); });
}

absl::StatusOr<std::vector<ImportSlot>> ConfinedSymbolizer::ReadImports(int fd) {
  return clients_->Use([&](Client& client) {
    return client.AskAboutFile<std::vector<ImportSlot>>(Request::kReadImports, fd);
  });
}

absl::StatusOr<std::vector<std::string>> ConfinedSymbolizer::ListFunctions(int fd) {
  return clients_->Use([&](Client& client) {
    return client.AskAboutFile<std::vector<std::string>>(Request::kListFunctions, fd);
  });
}

}  // namespace mlbpf
