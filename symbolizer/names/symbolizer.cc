#include "symbolizer/names/symbolizer.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "base/clock.h"
#include "base/file_identity.h"
#include "symbolizer/names/channel.h"
#include "symbolizer/names/child_process.h"
#include "symbolizer/names/debug_search.h"
#include "symbolizer/names/protocol.h"

namespace mlbpf {
namespace {

// The child keeps each module's debug information parsed. Starting afresh bounds its memory.
constexpr size_t kMaxOpenModules = 128;
// A debug file, and the file of shared information that it may refer to.
constexpr int kMaxDebugFiles = 2;

using Names = std::vector<std::vector<Location>>;

bool LostChild(const absl::Status& status) {
  return absl::IsAborted(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

class Symbolizer::Client {
 public:
  explicit Client(SymbolizerOptions options)
      : options_(std::move(options)), cache_(options_.cache_dir) {}

  pid_t child_pid() const { return child_pid_; }

  template <typename Result, typename... Arguments>
  absl::StatusOr<Result> AskAboutFile(Request request, int fd, const Arguments&... arguments) {
    const std::lock_guard lock(mutex_);
    return WithSecondChance([&] { return Call<Result>(request, fd, arguments...); });
  }

  absl::StatusOr<ElfSummary> Summarize(int fd, const SymbolQuery& query) {
    absl::StatusOr<ElfSummary> summary = AskAboutFile<ElfSummary>(Request::kSummarize, fd, query);
    const std::lock_guard lock(mutex_);
    if (summary.ok()) build_ids_[Identify(fd)] = summary->build_id;
    return summary;
  }

  absl::StatusOr<UnwindTable> ReadUnwindTable(int fd) {
    const std::lock_guard lock(mutex_);
    const std::string question = "unwind " + StampOf(fd);
    if (const auto kept = cache_.Get(build_ids_[Identify(fd)], question)) {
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
        const std::string kept = cache_.Get(build_ids_[Identify(file.fd)], question).value_or("");
        module.names = WireReader(kept).Take<decltype(module.names)>();
      }
      std::vector<uint64_t> missing;
      std::ranges::copy_if(addresses, std::back_inserter(missing),
                           [&](uint64_t address) { return !module.names.contains(address); });
      if (!missing.empty()) {
        ASSIGN_OR_RETURN(Names found, Call<Names>(Request::kNameCode, -1, module.number, missing));
        found.resize(missing.size());  // Whatever the child says.
        for (size_t i = 0; i < missing.size(); ++i) module.names[missing[i]] = std::move(found[i]);
        // The entry is written whole, so only each time that it has grown by an eighth.
        if ((module.unsaved += missing.size()) * 8 >= module.names.size()) {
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

 private:
  struct OpenModule {
    uint64_t number = 0;  // Under which the child knows it.
    std::string stamps;   // Its own, and those of its debug files.
    std::map<uint64_t, std::vector<Location>> names;
    size_t unsaved = 0;  // Of those, how many the cache lacks.
  };

  template <typename Answer>
  void Remember(int fd, const std::string& question, const Answer& answer) {
    WireWriter writer;
    writer.Put(answer);
    cache_.Put(build_ids_[Identify(fd)], question, writer.bytes());
  }

  template <typename Result, typename Ask>
  absl::StatusOr<Result> AskAboutModule(const ModuleFile& module, Ask ask) {
    const std::lock_guard lock(mutex_);
    const FileIdentity identity = Identify(module.fd);
    if (const auto known = hopeless_.find(identity); known != hopeless_.end()) return known->second;
    absl::StatusOr<Result> result = WithSecondChance([&]() -> absl::StatusOr<Result> {
      ASSIGN_OR_RETURN(OpenModule* const open, Open(module, identity));
      return ask(*open);
    });
    if (result.ok()) return result;
    const absl::Status error = WithContext(result.status(), "no names for " + module.path);
    if (LostChild(error)) hopeless_[identity] = error;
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
      ASSIGN_OR_RETURN(child_, ChildProcess::Start(options_.memory_limit));
      child_pid_ = child_->pid();
    }
    const uint64_t deadline =
        MonotonicNanos() + std::chrono::nanoseconds(options_.time_limit).count();
    RETURN_IF_ERROR(SendMessage(child_->socket(), request, fd, deadline));
    return ReceiveMessage(child_->socket(), nullptr, deadline);
  }

  void StopChild() {
    child_.reset();
    child_pid_ = 0;
    open_modules_.clear();
  }

  absl::Status Abandon(absl::Status why) {
    StopChild();
    return why;
  }

  // The result is gone once a call has lost the child.
  absl::StatusOr<OpenModule*> Open(const ModuleFile& module, const FileIdentity& identity) {
    if (const auto open = open_modules_.find(identity); open != open_modules_.end()) {
      return &open->second;
    }
    if (open_modules_.size() == kMaxOpenModules) StopChild();
    const uint64_t number = open_modules_.size();
    ASSIGN_OR_RETURN(std::optional<WantedFile> wanted,
                     Call<std::optional<WantedFile>>(Request::kOpenModule, module.fd, number));
    std::string referrer = module.path;
    std::string stamps = StampOf(module.fd);
    for (int files = 0; wanted && files < kMaxDebugFiles; ++files) {
      const std::vector<DebugPath> places =
          DebugFilePaths(*wanted, referrer, module.root_fd, options_.debug_dirs);
      wanted.reset();
      absl::Status failure;
      for (const DebugPath& place : places) {
        const absl::StatusOr<Fd> file = OpenDebugFile(place);
        if (!absl::IsNotFound(file.status())) failure.Update(file.status());
        if (!file.ok()) continue;
        auto next = Call<std::optional<WantedFile>>(Request::kOfferFile, file->get(), number);
        if (LostChild(next.status())) return next.status();
        if (!next.ok()) continue;
        wanted = *std::move(next);
        referrer = place.path;
        stamps += StampOf(file->get());
        failure = absl::OkStatus();
        break;
      }
      if (!failure.ok() && options_.on_debug_file_error) {
        options_.on_debug_file_error(WithContext(failure, module.path + " may lack names"));
      }
    }
    return &(open_modules_[identity] = {number, stamps});
  }

  const SymbolizerOptions options_;
  AnswerCache cache_;
  std::mutex mutex_;
  std::unique_ptr<ChildProcess> child_;
  std::atomic<pid_t> child_pid_ = 0;
  std::map<FileIdentity, std::string> build_ids_;
  std::map<FileIdentity, OpenModule> open_modules_;
  // Files that cost a fresh child its life are not tried again at every snapshot.
  std::map<FileIdentity, absl::Status> hopeless_;
};

Symbolizer::Symbolizer(SymbolizerOptions options)
    : client_(std::make_unique<Client>(std::move(options))) {}

Symbolizer::~Symbolizer() = default;

pid_t Symbolizer::child_pid() const { return client_->child_pid(); }

absl::StatusOr<std::vector<std::vector<Location>>> Symbolizer::NameCode(
    const ModuleFile& module, const std::vector<uint64_t>& elf_addresses) {
  return client_->NameCode(module, elf_addresses);
}

absl::StatusOr<std::optional<DataSymbol>> Symbolizer::NameData(const ModuleFile& module,
                                                               uint64_t elf_address) {
  return client_->NameData(module, elf_address);
}

absl::StatusOr<ElfSummary> Symbolizer::Summarize(int fd, const SymbolQuery& query) {
  return client_->Summarize(fd, query);
}

absl::StatusOr<UnwindTable> Symbolizer::ReadUnwindTable(int fd) {
  return client_->ReadUnwindTable(fd);
}

absl::StatusOr<std::vector<ImportSlot>> Symbolizer::ReadImports(int fd) {
  return client_->AskAboutFile<std::vector<ImportSlot>>(Request::kReadImports, fd);
}

absl::StatusOr<std::vector<std::string>> Symbolizer::ListFunctions(int fd) {
  return client_->AskAboutFile<std::vector<std::string>>(Request::kListFunctions, fd);
}

}  // namespace mlbpf
