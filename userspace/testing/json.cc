#include "testing/json.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/fd.h"
#include "base/private_file.h"
#include "testing/errors.h"

namespace mlbpf::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, function, file, line, module, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Site, heap, stack, live_blocks, live_bytes, lost_blocks,
                                   lost_bytes)

namespace {

using Json = nlohmann::json;

constexpr int kSeriesFormat = 1;

template <typename T = std::string>
T OrEmpty(const Json& json) {
  return json.is_null() ? T() : json.get<T>();
}

Site ReportedSite(const Json& json) {
  Site site = {.heap = json.at("heap"),
               .live_blocks = json.at("live_blocks"),
               .live_bytes = json.at("live_bytes")};
  for (const Json& frame : json.at("stack")) {
    site.stack.push_back({OrEmpty(frame.at("function")), OrEmpty(frame.at("file")),
                          OrEmpty<int>(frame.at("line")), OrEmpty(frame.at("module")),
                          std::stoull(frame.at("offset").get<std::string>(), nullptr, 16)});
  }
  if (!json.contains("verdicts") || json.contains("suppressed_by")) return site;
  for (const char* verdict : {"definitely_lost", "indirectly_lost"}) {
    site.lost_blocks += json["verdicts"].at(verdict).at("blocks").get<int64_t>();
    site.lost_bytes += json["verdicts"].at(verdict).at("bytes").get<int64_t>();
  }
  return site;
}

Snapshot ReportedProcess(const Json& process, pid_t pid) {
  const std::string who = absl::StrCat("process ", pid);
  if (process.at("ended")) throw Error(who + " has ended");
  if (process.at("coverage") == "counters") {
    throw Error(who + " is not traced: " + OrEmpty(process.at("coverage_reason")));
  }
  if (process.at("dropped_events") != 0) {
    throw Error("events of " + who + " were dropped, so its counts may be wrong");
  }
  Snapshot snapshot = {.pid = pid,
                       .seconds = absl::ToUnixMicros(absl::Now()) / 1e6,
                       .figures = process.at("os"),
                       .sites = std::vector<Site>(),
                       .why_unjudged = ""};
  bool judged = process.at("scanned");
  for (const Json& site : process.at("sites")) {
    if (site.at("live_blocks") == 0) continue;
    snapshot.sites->push_back(ReportedSite(site));
    judged &= !site.at("uncertain").get<bool>();
  }
  if (!judged) snapshot.why_unjudged = "no sure scan was made. " + OrEmpty(process.at("scan_note"));
  return snapshot;
}

Snapshot ParseSaved(absl::string_view line) {
  const Json json = Json::parse(line.begin(), line.end());
  if (json.at("mlbpf_series") > kSeriesFormat) throw Error("it is from a newer version of mlbpf");
  Snapshot snapshot = {.pid = json.at("pid"),
                       .name = json.at("name"),
                       .seconds = json.at("seconds"),
                       .figures = json.at("figures"),
                       .why_unjudged = json.at("why_unjudged")};
  if (json.contains("sites")) snapshot.sites = json["sites"].get<std::vector<Site>>();
  return snapshot;
}

}  // namespace

Snapshot ParseReport(const std::string& report, pid_t pid) try {
  const Json json = Json::parse(report);
  // A process appears once for each program that it has run.
  const Json* latest = nullptr;
  for (const Json& process : json.at("processes")) {
    if (process.at("pid") != pid) continue;
    if (!latest || process.at("generation") > latest->at("generation")) latest = &process;
  }
  if (!latest) throw Error(absl::StrCat("process ", pid, " is not in mlbpf's report"));
  return ReportedProcess(*latest, pid);
} catch (const Json::exception& error) {
  throw Error(absl::StrCat("cannot read mlbpf's report: ", error.what()));
}

void SaveSeries(const std::string& path, const std::vector<Snapshot>& series) {
  std::string text;
  for (const Snapshot& snapshot : series) {
    Json json = {{"mlbpf_series", kSeriesFormat}, {"pid", snapshot.pid},
                 {"name", snapshot.name},         {"seconds", snapshot.seconds},
                 {"figures", snapshot.figures},   {"why_unjudged", snapshot.why_unjudged}};
    if (snapshot.sites) json["sites"] = *snapshot.sites;
    text += json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
  }
  const std::string draft = absl::StrCat(path, ".", getpid(), ".new");
  absl::Status status = WritePrivateFile(draft, text);
  if (status.ok() && std::rename(draft.c_str(), path.c_str()) != 0) {
    status = ErrnoError("cannot replace " + path);
  }
  if (!status.ok()) unlink(draft.c_str());
  ThrowIfError(status);
}

std::vector<Snapshot> LoadSeries(const std::string& path) {
  const std::string text = ValueOrThrow(ReadFile(path));
  std::vector<Snapshot> series;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    const std::string where = absl::StrCat(path, ", line ", number, ": ");
    try {
      series.push_back(ParseSaved(line));
    } catch (const Error& error) {
      throw Error(where + error.what());
    } catch (const Json::exception&) {
      throw Error(where + "it is cut short, or is not a snapshot that SaveSeries wrote");
    }
  }
  return series;
}

}  // namespace mlbpf::testing
