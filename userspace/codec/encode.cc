#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "codec/messages.h"
#include "codec/packing.h"
#include "codec/schema.h"

namespace mlbpf {
namespace {

struct Encoding {
  const StoreRow& store;
  const RowIds& known;
  EncodedSnapshot result;
  absl::Status status;  // The first failure. Nothing is written after it.
};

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
      const absl::StatusOr<int64_t> stored = encoding_.store(TableFor(shared.get()), body);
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

absl::StatusOr<EncodedSnapshot> EncodeSnapshot(const StoreRow& store, const Snapshot& snapshot,
                                               const RowIds& known) {
  Encoding encoding{store, known};
  encoding.result.body = FieldWriter::Encode(encoding, snapshot);
  RETURN_IF_ERROR(encoding.status);
  std::ranges::sort(encoding.result.stack_ids);
  return std::move(encoding.result);
}

}  // namespace mlbpf
