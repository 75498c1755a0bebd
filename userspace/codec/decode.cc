#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "codec/messages.h"
#include "codec/packing.h"
#include "codec/schema.h"

namespace mlbpf {
namespace {

using protozero::pbf_wire_type;

// protozero throws on bad bytes, so all failures leave a message by that road.
struct Failure {
  absl::Status status;
};

void Require(absl::Status status) {
  if (!status.ok()) throw Failure{std::move(status)};
}

template <typename Read>
absl::Status Catching(Read read) {
  try {
    read();
    return absl::OkStatus();
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const protozero::exception&) {
    return Damaged("a record is malformed");
  }
}

// Reads the field under the cursor into whichever member has its tag.
class FieldReader {
 public:
  template <typename Message>
  static void Decode(const FetchRow& fetch, DecodedRows& rows, std::string_view bytes,
                     Message& message) {
    FieldReader reader(fetch, rows, bytes);
    while (reader.in_.next()) {
      reader.tag_ = reader.in_.tag();
      schema::Fields(message, reader);
      if (reader.tag_ != 0) reader.in_.skip();
    }
  }

  template <typename T>
  void operator()(uint32_t tag, T& member) {
    if (tag != tag_) return;
    Read(member);
    tag_ = 0;
  }

 private:
  FieldReader(const FetchRow& fetch, DecodedRows& rows, std::string_view bytes)
      : fetch_(fetch), rows_(rows), in_(bytes.data(), bytes.size()) {}

  protozero::pbf_reader& As(pbf_wire_type type) {
    if (in_.wire_type() != type) throw Failure{Damaged("a field has the wrong type")};
    return in_;
  }

  std::string_view Bytes() {
    const protozero::data_view view = As(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  void Read(std::string& text) { text = Bytes(); }
  void Read(double& number) { number = As(pbf_wire_type::fixed64).get_double(); }
  void Read(SiteId& id) { id = SiteId{As(pbf_wire_type::varint).get_uint32()}; }

  void Read(Block& block) {
    std::vector<Block> run;
    Require(UnpackBlocks(Bytes(), run));
    if (run.size() != 1) throw Failure{Damaged("a freed block is malformed")};
    block = run[0];
  }

  template <typename T>
  void Read(std::optional<T>& value) {
    Read(value.emplace());
  }

  template <typename T>
  void Read(std::vector<T>& list) {
    Read(list.emplace_back());
  }

  template <typename Key, typename Value>
  void Read(std::map<Key, Value>& map) {
    std::pair<Key, Value> entry;
    Read(entry);
    map.insert(std::move(entry));
  }

  template <typename T>
  void Read(std::shared_ptr<const T>& shared) {
    const std::pair key(TableFor(shared.get()), As(pbf_wire_type::varint).get_int64());
    if (const auto row = rows_.find(key); row != rows_.end()) {
      shared = std::static_pointer_cast<const T>(row->second);
      return;
    }
    auto object = std::make_shared<T>();
    const absl::StatusOr<std::string> row = fetch_(key.first, key.second);
    Require(row.status());
    Decode(fetch_, rows_, *row, *object);
    shared = object;
    rows_[key] = std::move(object);
  }

  template <typename T>
  void Read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(PositionOfWord(schema::WordsOf(value)));
    } else if constexpr (std::is_unsigned_v<T>) {
      value = static_cast<T>(As(pbf_wire_type::varint).get_uint64());
    } else if constexpr (std::is_signed_v<T>) {
      value = static_cast<T>(As(pbf_wire_type::varint).get_sint64());
    } else if constexpr (requires { schema::TableOf(value); }) {
      auto list = As(pbf_wire_type::length_delimited).get_packed_sint64();
      for (const auto& field : schema::TableOf(value)) {
        if (list.empty()) break;
        value.*field.member = list.front();
        list.drop_front();
      }
    } else {
      Decode(fetch_, rows_, Bytes(), value);
    }
  }

  // Skipping a kind of error or of coverage would make the report read cleaner than it was.
  size_t PositionOfWord(schema::Words words) {
    const std::string word(Bytes());
    const auto found = std::ranges::find(words, word);
    if (found != words.end()) return found - words.begin();
    throw Failure{WithHint(
        absl::FailedPreconditionError("a newer mlbpf wrote it: '" + word + "' is unknown here"),
        "Use the mlbpf that wrote it, or a later one.")};
  }

  const FetchRow& fetch_;
  DecodedRows& rows_;
  protozero::pbf_reader in_;
  uint32_t tag_ = 0;  // 0 once the field is read.
};

bool IsConsistent(const Process& process) {
  bool good = true;
  const auto check = [&](SiteId id, bool may_be_hidden) {
    good &= static_cast<size_t>(id) < process.sites.size() || (may_be_hidden && id == kHiddenSite);
  };
  for (const Site& site : process.sites) {
    good &= site.stack != nullptr;
    for (const OwnedLoss& loss : site.owned_losses) check(loss.site, true);
    if (!site.why) continue;
    for (const PointerChain::Link& link : site.why->links) check(link.site, true);
  }
  for (const MemoryError& finding : process.errors) good &= finding.stack != nullptr;
  for (const HeapLayout& layout : process.layouts) {
    for (const PinnedPages& pages : layout.pinned) check(pages.site, false);
  }
  for (const FreedBlock& freed : process.freed_blocks) check(freed.block.site, true);
  for (size_t i = 0; process.inventory && i < process.inventory->groups.size(); ++i) {
    const std::vector<BlockGroup>& groups = process.inventory->groups;
    for (const GroupSite& share : groups[i].sites) check(share.site, true);
    for (const OwnedGroup& owned : groups[i].owned) good &= owned.group < groups.size();
  }
  for (size_t i = 0; process.inventory && i < process.inventory->holders.size(); ++i) {
    for (const GroupSite& share : process.inventory->holders[i].sites) check(share.site, false);
  }
  if (process.blocks) {
    for (const Block& block : *process.blocks) check(block.site, true);
  }
  return good;
}

// Release 0.1.0 did not store these. Only its service had a budget, and a trace that probed none
// of its processes had failed.
void InferCaptureFields(Snapshot& snapshot) {
  std::vector<Process>& processes = snapshot.processes;
  snapshot.of_whole_machine = std::ranges::any_of(
      processes, [](const Process& process) { return process.overhead.since_ns != 0; });
  const auto is_untraced = [](const Process& one) { return one.coverage == Coverage::kCounters; };
  if (snapshot.of_whole_machine || !std::ranges::all_of(processes, is_untraced)) return;
  for (Process& process : processes) {
    process.chosen_by = ChosenBy::kUser;
    process.trace_failed = true;
  }
}

}  // namespace

absl::Status DecodeSnapshot(const FetchRow& fetch, std::string_view body, DecodedRows& rows,
                            Snapshot& snapshot) {
  RETURN_IF_ERROR(Catching([&] { FieldReader::Decode(fetch, rows, body, snapshot); }));
  if (snapshot.trace_id == 0) InferCaptureFields(snapshot);
  return absl::OkStatus();
}

absl::Status CheckConsistency(const Snapshot& snapshot) {
  if (std::ranges::all_of(snapshot.processes, IsConsistent)) return absl::OkStatus();
  return Damaged("a site or a stack is missing");
}

absl::StatusOr<std::vector<int64_t>> RowsNamedIn(std::string_view row) {
  std::vector<int64_t> ids;
  RETURN_IF_ERROR(Catching([&] {
    protozero::pbf_reader in(row.data(), row.size());
    while (in.next(1, pbf_wire_type::varint)) ids.push_back(in.get_int64());
  }));
  return ids;
}

}  // namespace mlbpf
