// The field numbers are those of https://github.com/google/pprof/blob/main/proto/profile.proto.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/calls.h"
#include "report/export.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using protozero::pbf_writer;

enum ProfileField {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTimeNanos = 9,
  kComment = 13,
  kDefaultSampleType = 14,
};

struct Measure {
  Weight weight;
  const char* name;
};
constexpr Measure kMeasures[] = {
    {Weight::kAllocated, "alloc"}, {Weight::kLive, "inuse"}, {Weight::kLost, "lost"}};

std::string Gzip(const std::string& bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// A message of numbers only. Each pair is a field and its value.
std::string Numbers(std::initializer_list<std::pair<int, uint64_t>> fields) {
  std::string bytes;
  pbf_writer message(bytes);
  for (const auto& [field, value] : fields) message.add_uint64(field, value);
  return bytes;
}

// Repeated fields may come in any order, so each table entry is written when it is first needed.
class Profile {
 public:
  Profile(const Snapshot& snapshot, const ExportOptions& options) : heap_(options.heap) {
    String("");
    // Without a scan, nothing lost would be a false all-clear.
    const bool scanned = std::ranges::any_of(snapshot.processes, &Process::scanned);
    measures_ = std::span(kMeasures).first(scanned ? 3 : 2);
    for (const auto& [weight, name] : measures_) {
      const uint64_t space = String(absl::StrCat(name, "_space"));
      out_.add_message(kSampleType, Numbers({{1, String(absl::StrCat(name, "_objects"))},
                                             {2, String("count")}}));
      out_.add_message(
          kSampleType,
          Numbers({{1, space},
                   {2, String(CountsBytes(heap_) || heap_ == kPagesHeap || heap_ == kGoHeap
                                  ? "bytes"
                                  : "count")}}));
      if (weight == options.weight) out_.add_uint64(kDefaultSampleType, space);
    }
    out_.add_int64(kTimeNanos, absl::ToUnixNanos(snapshot.time));
    for (const Process& process : snapshot.processes) AddProcess(process);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  void AddProcess(const Process& process) {
    if (process.coverage != Coverage::kExact || process.dropped_events > 0) {
      out_.add_uint64(
          kComment, String(absl::StrCat(ProcessTitle(process), ": ", NameOf(process.coverage), ", ",
                                        FormatCount(process.dropped_events, "event"), " dropped")));
    }
    for (const Site& site : process.sites) {
      if (site.heap != heap_) continue;
      std::vector<uint64_t> locations;
      for (const auto& frame : site.stack->frames) locations.push_back(LocationId(*frame));
      if (site.stack->truncated) locations.push_back(LocationId(cut_));
      std::vector<int64_t> values;
      for (const Measure& measure : measures_) {
        const Amount amount = WeightOf(site, heap_, measure.weight);
        values.insert(values.end(), {amount.blocks, amount.bytes});
      }
      std::string bytes;
      pbf_writer sample(bytes);
      sample.add_packed_uint64(1, locations.begin(), locations.end());
      sample.add_packed_int64(2, values.begin(), values.end());
      sample.add_message(3, Numbers({{1, String("command")}, {2, String(process.command)}}));
      sample.add_message(3,
                         Numbers({{1, String("pid")}, {2, String(absl::StrCat(process.key.pid))}}));
      out_.add_message(kSample, bytes);
    }
  }

  uint64_t String(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) out_.add_string(kStringTable, Printable(text));
    return entry->second;
  }

  uint64_t MappingId(const Module* module) {
    if (module == nullptr) return 0;
    const uint64_t path = String(module->path);
    const uint64_t build_id = String(module->build_id);
    const auto [entry, is_new] = mappings_.try_emplace({path, build_id}, mappings_.size() + 1);
    if (is_new) {
      // Fields 7 to 10 say that the names are all here, so that pprof does not look for the file.
      out_.add_message(kMapping, Numbers({{1, entry->second},
                                          {3, INT64_MAX},
                                          {5, path},
                                          {6, build_id},
                                          {7, 1},
                                          {8, 1},
                                          {9, 1},
                                          {10, 1}}));
    }
    return entry->second;
  }

  uint64_t FunctionId(const Call& call) {
    const uint64_t name = String(FunctionName(call));
    const uint64_t file = String(call.location->file);
    const auto [entry, is_new] = functions_.try_emplace({name, file}, functions_.size() + 1);
    if (is_new) {
      out_.add_message(kFunction, Numbers({{1, entry->second}, {2, name}, {3, name}, {4, file}}));
    }
    return entry->second;
  }

  uint64_t LocationId(const Frame& frame) {
    const auto [entry, is_new] = locations_.try_emplace(&frame, locations_.size() + 1);
    if (is_new) {
      std::string bytes =
          Numbers({{1, entry->second}, {2, MappingId(frame.module.get())}, {3, frame.offset}});
      pbf_writer location(bytes);
      for (const Call& call : CallsOf(frame)) {
        location.add_message(4, Numbers({{1, FunctionId(call)}, {2, call.location->line}}));
      }
      out_.add_message(kLocation, bytes);
    }
    return entry->second;
  }

  const std::string heap_;
  const Frame cut_ = {.locations = {{.function = kCutStackName}}};
  std::span<const Measure> measures_;
  std::string bytes_;
  pbf_writer out_{bytes_};
  absl::flat_hash_map<std::string, uint64_t> strings_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> mappings_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> functions_;
  absl::flat_hash_map<const Frame*, uint64_t> locations_;
};

}  // namespace

std::string RenderPprof(const Snapshot& snapshot, const ExportOptions& options) {
  return Gzip(Profile(snapshot, options).bytes());
}

}  // namespace mlbpf
