#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "absl/strings/str_cat.h"
#include "store/packing.h"
#include "store/records.h"
#include "store/schema.h"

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
  static void Decode(Database& database, DecodedRows& rows, std::string_view bytes,
                     Message& message) {
    FieldReader reader(database, rows, bytes);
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
  FieldReader(Database& database, DecodedRows& rows, std::string_view bytes)
      : database_(database), rows_(rows), in_(bytes.data(), bytes.size()) {}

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
    Decode(database_, rows_, Fetch(key.first, key.second), *object);
    rows_[key] = shared = std::move(object);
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
      Decode(database_, rows_, Bytes(), value);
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

  std::string Fetch(const char* table, int64_t id) {
    std::optional<std::string> body;
    Require(database_.Run(absl::StrCat("SELECT crc, body FROM ", table, " WHERE id = ?"), {id},
                          [&](Row row) {
                            if (row.Integer(0) == Checksum(row.Bytes(1))) body = row.Bytes(1);
                            return absl::OkStatus();
                          }));
    if (!body) throw Failure{Damaged(absl::StrCat("row ", id, " of ", table, " is lost"))};
    return *std::move(body);
  }

  Database& database_;
  DecodedRows& rows_;
  protozero::pbf_reader in_;
  uint32_t tag_ = 0;  // 0 once the field is read.
};

using Ids = absl::flat_hash_set<int64_t>;

// Gives the rows that the kept ones refer to by `child_tag`.
absl::StatusOr<Ids> KeepOnly(Database& database, const char* table, const Ids& kept,
                             uint32_t child_tag) {
  Ids children;
  std::vector<int64_t> unused;
  RETURN_IF_ERROR(database.Run(absl::StrCat("SELECT id, body FROM ", table), {}, [&](Row row) {
    if (!kept.contains(row.Integer(0))) {
      unused.push_back(row.Integer(0));
      return absl::OkStatus();
    }
    return Catching([&] {
      const std::string_view body = row.Bytes(1);
      protozero::pbf_reader in(body.data(), body.size());
      while (in.next(child_tag, pbf_wire_type::varint)) children.insert(in.get_int64());
    });
  }));
  for (const int64_t id : unused) {
    RETURN_IF_ERROR(database.Run(absl::StrCat("DELETE FROM ", table, " WHERE id = ?"), {id}));
  }
  return children;
}

}  // namespace

absl::Status DecodeSnapshot(Database& database, std::string_view body, DecodedRows& rows,
                            Snapshot& snapshot) {
  return Catching([&] { FieldReader::Decode(database, rows, body, snapshot); });
}

absl::Status KeepOnlyStacks(Database& database, const Ids& ids) {
  // A stack's frames and a frame's module are both field 1. A module has no number there.
  Ids kept = ids;
  for (const char* table : {kStacksTable, kFramesTable, kModulesTable}) {
    ASSIGN_OR_RETURN(kept, KeepOnly(database, table, kept, /*child_tag=*/1));
  }
  return absl::OkStatus();
}

absl::Status CopyStacks(Database& from, const Ids& ids, Database& to) {
  Ids wanted = ids;
  for (const char* table : {kStacksTable, kFramesTable, kModulesTable}) {
    for (const int64_t id : wanted) RETURN_IF_ERROR(from.CopyRows(table, "id", id, to));
    ASSIGN_OR_RETURN(wanted, KeepOnly(to, table, wanted, /*child_tag=*/1));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
