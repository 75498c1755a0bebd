#include <filesystem>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "analysis/frame_roles.h"
#include "analysis/inventories.h"
#include "base/json_text.h"
#include "report/calls.h"
#include "report/ci_reports.h"
#include "report/memory_error_text.h"
#include "report/merged_findings.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr char kSourceRoot[] = "SRCROOT";

const std::map<std::string, std::string>& SarifRules() {
  static const std::map<std::string, std::string> kRules = {
      {"leak", "Nothing points to a block any more"},
      {"possible-leak", "No pointer leads to the start of a block"},
      {"reachable", "A block is still allocated and reachable"},
      {"unfreed", "A block or a handle was not released"},
      {"double-free", "A block was freed twice"},
      {"invalid-free", "A pointer was freed that is not the start of a block"},
      {"mismatched-free", "A block was released by the wrong function"},
      {"overflow", "A write went past the end of a block"},
      {"out-of-memory", "The kernel killed a process for lack of memory"}};
  return kRules;
}

std::string UriPath(const std::string& path) {
  std::string uri;
  for (const char byte : path) {
    const bool is_plain =
        absl::ascii_isalnum(byte) || std::string_view("/-._~").find(byte) != path.npos;
    uri += is_plain ? std::string(1, byte) : absl::StrFormat("%%%02X", static_cast<uint8_t>(byte));
  }
  return uri;
}

// In a message, brackets would make a link and braces a placeholder.
ApiJson SarifMessage(const std::string& text) {
  return {
      {"text", absl::StrReplaceAll(
                   text, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {"{", "{{"}, {"}", "}}"}})}};
}

ApiJson SarifPlace(const std::string& file, uint32_t line, const std::string& root) {
  const std::string path = PathBelow(root, file);
  ApiJson artifact = {{"uri", (path.starts_with('/') ? "file://" : "") + UriPath(path)}};
  if (!path.starts_with('/')) artifact["uriBaseId"] = kSourceRoot;
  ApiJson place = {{"artifactLocation", artifact}};
  if (line != 0) place["region"] = {{"startLine", line}};
  return {{"physicalLocation", place}};
}

// Without a source file, the place is the executable or library.
ApiJson SarifLocation(const Call& call, const std::string& root) {
  const Location& place = *call.location;
  ApiJson location = !place.file.empty()  ? SarifPlace(place.file, place.line, root)
                     : call.frame->module ? SarifPlace(call.frame->module->path, 0, root)
                                          : ApiJson::object();
  location["logicalLocations"].push_back(
      {{"fullyQualifiedName", FunctionName(call)}, {"kind", "function"}});
  return location;
}

ApiJson SarifStack(const char* label, const Stack& stack, const std::string& root) {
  ApiJson frames = ApiJson::array();
  for (const Call& call : CallsAboveStart(stack))
    frames.push_back({{"location", SarifLocation(call, root)}});
  return {{"message", SarifMessage(label)}, {"frames", frames}};
}

ApiJson SarifResult(const MergedFinding& finding, const CiOptions& options) {
  const std::string& root = options.source_root;
  const std::optional<Call> headline = finding.stack ? HeadlineOf(*finding.stack) : std::nullopt;
  const std::string heading = absl::StrReplaceAll(HeadingOf(finding), {{"  ", ": "}});
  ApiJson result = {
      {"ruleId", finding.kind},
      {"level", "error"},
      {"message", SarifMessage(heading + (headline ? ", at " + Headline(*finding.stack) : ""))},
      {"locations", ApiJson::array({headline ? SarifLocation(*headline, root)
                                             : SarifPlace(finding.processes[0]->exe, 0, root)})},
      {"partialFingerprints", {{"mlbpfFinding/v1", finding.fingerprint}}}};
  if (finding.error != nullptr) {
    for (const auto& [label, stack] : StacksOf(*finding.error))
      result["stacks"].push_back(SarifStack(label, *stack, root));
    result["occurrenceCount"] = finding.amount.blocks;
  } else {
    if (headline) result["stacks"].push_back(SarifStack("allocated", *finding.stack, root));
    result["properties"] = {{"blocks", finding.amount.blocks},
                            {"bytes", finding.amount.bytes},
                            {"indirectBytes", finding.indirect.bytes}};
  }
  result["properties"]["processes"] = finding.processes.size();
  return result;
}

// A reader must not take a run without results for a clean one if the check was not made.
ApiJson SarifInvocation(const Snapshot& snapshot) {
  std::map<std::string, const char*> levels;
  if (!snapshot.failure.empty()) levels[snapshot.failure] = "error";
  for (const Process& process : snapshot.processes) {
    if (const std::string gap = GapInCheck(process); !gap.empty())
      levels[gap] = OutcomeOf(process).check == Completeness::kFailed ? "error" : "warning";
    if (WasWalkedByRun(process)) levels[kWalkedWithoutBpf] = "warning";
  }
  ApiJson notes = ApiJson::array();
  for (const auto& [text, level] : levels)
    notes.push_back({{"level", level}, {"message", SarifMessage(text)}});
  return {{"executionSuccessful", ExitStatusOf(snapshot, {.fail_on = {}}) == kExitClean},
          {"toolExecutionNotifications", notes}};
}

}  // namespace

std::string RenderSarif(const Snapshot& snapshot, const CiOptions& options) {
  ApiJson rules = ApiJson::array();
  for (const auto& [id, text] : SarifRules())
    rules.push_back({{"id", id}, {"shortDescription", SarifMessage(text)}});
  ApiJson results = ApiJson::array();
  for (const MergedFinding& finding : MergeFindings(PointersToProcesses(snapshot), options.fail_on))
    results.push_back(SarifResult(finding, options));
  const std::string root = std::filesystem::path(options.source_root) / "";
  const ApiJson run = {
      {"tool", {{"driver", {{"name", "mlbpf"}, {"version", options.version}, {"rules", rules}}}}},
      {"invocations", ApiJson::array({SarifInvocation(snapshot)})},
      {"originalUriBaseIds", {{kSourceRoot, {{"uri", "file://" + UriPath(root)}}}}},
      {"results", results}};
  return JsonText({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                   {"version", "2.1.0"},
                   {"runs", ApiJson::array({run})}});
}

}  // namespace mlbpf
