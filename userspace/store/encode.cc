#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "absl/strings/str_cat.h"
#include "store/packing.h"
#include "store/records.h"
#include "store/schema.h"

namespace mlbpf {
namespace {

struct Encoding {
  Database& database;
  const RowIds& known;
  EncodedSnapshot result;
  absl::Status status;  // The first failure. Nothing is written after it.
};

absl::StatusOr<int64_t> FindOrInsert(Database& database, const char* table, std::string_view body) {
  const Database::Values values = {Checksum(body), Blob{body}};
  ASSIGN_OR_RETURN(const int64_t id, database.Integer(absl::StrCat("SELECT id FROM ", table,
                                                                   " WHERE crc = ? AND body = ?"),
                                                      values));
  if (id != 0) return id;
  return database.Integer(
      absl::StrCat("INSERT INTO ", table, "(crc, body) VALUES(?, ?) RETURNING id"), values);
}

// Every field that has a value is written, so the defaults of the model are no part of the format.
class FieldWriter {
 public:
  template <typename Message>
  static std::string Encode(Encoding& encoding, const Message& message) {
    std::string bytes;
    FieldWriter writer(encoding, bytes);
    schema::Fields(message, writer);
    return bytes;
  }

  void operator()(int tag, const std::string& text) { out_.add_string(tag, text); }
  void operator()(int tag, double number) { out_.add_double(tag, number); }
  void operator()(int tag, SiteId id) { out_.add_uint32(tag, static_cast<uint32_t>(id)); }
  void operator()(int tag, const Block& block) { out_.add_bytes(tag, PackBlocks({&block, 1})); }

  template <typename T>
  void operator()(int tag, const std::optional<T>& value) {
    if (value) (*this)(tag, *value);
  }

  template <typename T>
  void operator()(int tag, const std::shared_ptr<const T>& shared) {
    if (shared) out_.add_uint64(tag, RowOf(shared));
  }

  template <typename T>
  void operator()(int tag, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      out_.add_string(tag, NameOf(value));
    } else if constexpr (std::is_unsigned_v<T>) {
      out_.add_uint64(tag, value);
    } else if constexpr (std::is_signed_v<T>) {
      out_.add_sint64(tag, value);
    } else if constexpr (std::ranges::range<T>) {
      for (const auto& element : value) (*this)(tag, element);
    } else if constexpr (requires { schema::TableOf(value); }) {
      protozero::packed_field_sint64 list(out_, tag);
      for (const auto& field : schema::TableOf(value)) list.add_element(value.*field.member);
    } else {
      out_.add_message(tag, Encode(encoding_, value));
    }
  }

 private:
  FieldWriter(Encoding& encoding, std::string& bytes) : encoding_(encoding), out_(bytes) {}

  template <typename T>
  int64_t RowOf(const std::shared_ptr<const T>& shared) {
    RowIds& rows = encoding_.result.rows;
    if (const auto row = rows.find(shared.get()); row != rows.end()) return row->second;
    int64_t id = 0;
    if (const auto row = encoding_.known.find(shared.get()); row != encoding_.known.end()) {
      id = row->second;
    } else if (const std::string body = Encode(encoding_, *shared); encoding_.status.ok()) {
      const absl::StatusOr<int64_t> stored =
          FindOrInsert(encoding_.database, TableFor(shared.get()), body);
      encoding_.status = stored.status();
      id = stored.value_or(0);
    }
    if (std::is_same_v<T, Stack>) encoding_.result.stack_ids.push_back(id);
    return rows[shared] = id;
  }

  Encoding& encoding_;
  protozero::pbf_writer out_;
};

}  // namespace

absl::StatusOr<EncodedSnapshot> EncodeSnapshot(Database& database, const Snapshot& snapshot,
                                               const RowIds& known) {
  Encoding encoding{database, known};
  encoding.result.body = FieldWriter::Encode(encoding, snapshot);
  RETURN_IF_ERROR(encoding.status);
  std::ranges::sort(encoding.result.stack_ids);
  return std::move(encoding.result);
}

int64_t Checksum(std::string_view bytes) {
  return static_cast<int64_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace mlbpf
