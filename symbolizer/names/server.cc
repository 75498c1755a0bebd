// The child's side of protocol.h.

#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "symbolizer/elf/demangle.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "symbolizer/names/channel.h"
#include "symbolizer/names/debuginfod.h"
#include "symbolizer/names/module_namer.h"
#include "symbolizer/names/protocol.h"
#include "symbolizer/names/sandbox.h"

namespace mlbpf {
namespace {

template <typename T>
absl::Status Put(const absl::StatusOr<T>& result, WireWriter& reply) {
  if (result.ok()) reply.Put(*result);
  return result.status();
}

class Server {
 public:
  absl::Status Handle(WireReader request, Fd file, WireWriter& reply) {
    switch (request.Take<Request>()) {
      case Request::kSummarize:
        return Put(reader_.Summarize(file.get(), request.Take<SymbolQuery>()), reply);
      case Request::kReadUnwindTable:
        return Put(reader_.ReadUnwindTable(file.get()), reply);
      case Request::kReadImports:
        return Put(reader_.ReadImports(file.get()), reply);
      case Request::kListFunctions:
        return Put(reader_.ListFunctions(file.get()), reply);
      case Request::kOpenModule:
        return Put(Module(request).Open(std::move(file)), reply);
      case Request::kOfferFile:
        return Put(Module(request).Offer(std::move(file)), reply);
      case Request::kWantSplitUnits: {
        ModuleNamer& module = Module(request);
        reply.Put(module.WantSplitUnits(request.Take<std::vector<uint64_t>>()));
        break;
      }
      case Request::kOfferSplitUnit: {
        ModuleNamer& module = Module(request);
        reply.Put(true);
        return module.OfferSplitUnit(request.Take<uint64_t>(), file.get());
      }
      case Request::kNameCode: {
        ModuleNamer& module = Module(request);
        std::vector<std::vector<Location>> names;
        for (const uint64_t address : request.Take<std::vector<uint64_t>>()) {
          names.push_back(module.NameCode(address));
        }
        reply.Put(names);
        break;
      }
      case Request::kNameData: {
        ModuleNamer& module = Module(request);
        reply.Put(module.NameData(request.Take<uint64_t>()));
        break;
      }
      case Request::kListVariables:
        reply.Put(Module(request).ListVariables());
        break;
      case Request::kDemangle: {
        auto names = request.Take<std::vector<std::string>>();
        for (std::string& name : names) name = Demangle(name);
        reply.Put(names);
        break;
      }
      case Request::kCloseModule:
        reply.Put(modules_.erase(request.Take<uint64_t>()) != 0);
        break;
    }
    return absl::OkStatus();
  }

 private:
  ModuleNamer& Module(WireReader& request) { return modules_[request.Take<uint64_t>()]; }

  LocalElfReader reader_;
  std::map<uint64_t, ModuleNamer> modules_;
};

// If the sandbox could not be entered, that is the answer to every request.
void Serve(const absl::Status& confined) {
  Server server;
  while (true) {
    Fd file;
    const absl::StatusOr<std::string> request = ReceiveMessage(kChildSocket, &file, kNoDeadline);
    if (!request.ok()) return;
    WireWriter reply;
    reply.Put(absl::StatusCode::kOk);
    const absl::Status status =
        confined.ok() ? server.Handle(WireReader(*request), std::move(file), reply) : confined;
    if (!status.ok()) {
      reply = {};
      reply.Put(status.code());
      reply.Put(std::string(status.message()));
    }
    if (!SendMessage(kChildSocket, reply.bytes(), -1, kNoDeadline).ok()) return;
  }
}

}  // namespace

void ServeIfSymbolizerChild(int argc, char** argv) {
  FetchIfDebuginfodChild(argc, argv);
  if (argc != 2 || std::string_view(argv[0]) != kChildName) return;
  prctl(PR_SET_NAME, kChildName);
  Serve(WithContext(EnterSandbox(strtoull(argv[1], nullptr, 10)), "cannot confine the ELF reader"));
  _exit(EXIT_SUCCESS);
}

}  // namespace mlbpf
