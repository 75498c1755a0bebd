#include "codec/capture_file.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "codec/messages.h"
#include "codec/packing.h"

namespace mlbpf {
namespace {

constexpr uint32_t kCaptureFormat = 1;
constexpr size_t kBlocksPerRun = 2048;

enum CaptureField { kFormatField = 1, kIdField, kRecordField, kEndField };
enum RecordField {
  kNumberField = 1,
  kNameField,
  kTimeField,
  kFinalField,
  kBodyField,
  kStackField,
  kFrameField,
  kModuleField,
  kOwnerField,  // The position of the process whose blocks follow.
  kBlocksField,
};

constexpr uint32_t Number(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr uint32_t Bytes(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

uint32_t FieldOf(const char* table) {
  return table == kStacksTable ? kStackField : table == kFramesTable ? kFrameField : kModuleField;
}

std::string_view TakeBytes(protozero::pbf_reader& in) {
  const protozero::data_view view = in.get_view();
  return {view.data(), view.size()};
}

// It throws where the bytes are no message.
absl::StatusOr<CapturedSnapshot> DecodeCaptured(std::string_view record) {
  ASSIGN_OR_RETURN(const std::string bytes, Decompress(record));
  CapturedSnapshot captured;
  Snapshot& snapshot = captured.snapshot;
  std::string_view body;
  std::map<uint32_t, std::vector<std::string_view>> tables;
  std::map<uint64_t, std::vector<Block>> blocks;
  uint64_t owner = 0;
  for (protozero::pbf_reader in(bytes); in.next();) {
    switch (in.tag_and_type()) {
      case Number(kNumberField):
        snapshot.number = in.get_int64();
        break;
      case Bytes(kNameField):
        snapshot.name = TakeBytes(in);
        break;
      case Number(kTimeField):
        snapshot.time = absl::FromUnixNanos(in.get_sint64());
        break;
      case Number(kFinalField):
        captured.final = in.get_uint64() != 0;
        break;
      case Bytes(kBodyField):
        body = TakeBytes(in);
        break;
      case Bytes(kStackField):
      case Bytes(kFrameField):
      case Bytes(kModuleField):
        tables[in.tag()].push_back(TakeBytes(in));
        break;
      case Number(kOwnerField):
        blocks[owner = in.get_uint64()];
        break;
      case Bytes(kBlocksField):
        RETURN_IF_ERROR(UnpackBlocks(TakeBytes(in), blocks[owner]));
        break;
      default:
        in.skip();
    }
  }
  const auto fetch = [&](const char* table, int64_t id) -> absl::StatusOr<std::string> {
    const std::vector<std::string_view>& rows = tables[FieldOf(table)];
    if (id < 1 || id > std::ssize(rows))
      return Damaged(absl::StrCat("it lacks one of its ", table));
    return std::string(rows[id - 1]);
  };
  DecodedRows rows;
  RETURN_IF_ERROR(DecodeSnapshot(fetch, body, rows, snapshot));
  for (auto& [index, list] : blocks) {
    if (index >= snapshot.processes.size()) return Damaged("some blocks have no process");
    snapshot.processes[index].blocks = std::move(list);
  }
  RETURN_IF_ERROR(CheckConsistency(snapshot));
  for (const auto& [key, row] : rows) {
    if (key.first == kFramesTable) captured.frames.push_back(std::static_pointer_cast<Frame>(row));
  }
  return captured;
}

absl::Status CutOff() { return absl::DataLossError("the capture is cut off"); }

absl::StatusOr<CaptureContents> DecodeFields(protozero::pbf_reader in) {
  CaptureContents contents;
  while (in.next()) {
    if (in.tag_and_type() == Number(kFormatField)) {
      if (const uint64_t format = in.get_uint64(); format != kCaptureFormat) {
        return WithHint(absl::FailedPreconditionError(absl::StrCat(
                            "it has format ", format, ", and this mlbpf reads ", kCaptureFormat)),
                        "Use the mlbpf that the agent came with, or a later one.");
      }
    } else if (in.tag_and_type() == Number(kIdField)) {
      contents.id = in.get_uint64();
    } else if (in.tag_and_type() == Bytes(kRecordField)) {
      const int64_t last =
          contents.snapshots.empty() ? 0 : contents.snapshots.back().snapshot.number;
      ASSIGN_OR_RETURN(contents.snapshots.emplace_back(), DecodeCaptured(TakeBytes(in)));
      if (contents.snapshots.back().snapshot.number <= last)
        return Damaged("its snapshots are out of order");
    } else if (in.tag_and_type() == Number(kEndField)) {
      in.skip();
      if (in.next()) return Damaged("something follows its end");
      return contents;
    } else {
      in.skip();
    }
  }
  return CutOff();
}

// As many bytes as the magic has, or all that there are.
std::string ReadStart(const Fd& file) {
  std::string bytes(kCaptureMagic.size(), '\0');
  bytes.resize(std::max<ssize_t>(read(file.get(), bytes.data(), bytes.size()), 0));
  return bytes;
}

}  // namespace

std::string EncodeCaptured(const Snapshot& snapshot, bool final) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  out.add_int64(kNumberField, snapshot.number);
  out.add_string(kNameField, snapshot.name);
  out.add_sint64(kTimeField, absl::ToUnixNanos(snapshot.time));
  out.add_bool(kFinalField, final);
  std::map<uint32_t, int64_t> counts;
  const auto store = [&](const char* table, std::string_view row) {
    out.add_bytes(FieldOf(table), row.data(), row.size());
    return ++counts[FieldOf(table)];
  };
  const std::string body = EncodeSnapshot(store, snapshot, {})->body;
  out.add_bytes(kBodyField, body);
  for (size_t index = 0; index < snapshot.processes.size(); ++index) {
    const std::optional<std::vector<Block>>& blocks = snapshot.processes[index].blocks;
    if (!blocks) continue;
    out.add_uint64(kOwnerField, index);
    for (size_t done = 0; done < blocks->size(); done += kBlocksPerRun) {
      const size_t count = std::min(blocks->size() - done, kBlocksPerRun);
      out.add_bytes(kBlocksField, PackBlocks(std::span(*blocks).subspan(done, count)));
    }
  }
  std::string record = Compress(bytes);
  record.shrink_to_fit();
  return record;
}

std::string EncodeCapture(uint64_t id, std::span<const std::string_view> records) {
  std::string bytes(kCaptureMagic);
  protozero::pbf_writer out(bytes);
  out.add_uint32(kFormatField, kCaptureFormat);
  out.add_uint64(kIdField, id);
  for (const std::string_view record : records)
    out.add_bytes(kRecordField, record.data(), record.size());
  out.add_bool(kEndField, true);
  return bytes;
}

absl::StatusOr<CaptureContents> DecodeCapture(std::string_view bytes) {
  if (!bytes.starts_with(kCaptureMagic)) {
    if (!bytes.empty() && kCaptureMagic.starts_with(bytes)) return CutOff();
    return absl::FailedPreconditionError("it is not a capture that mlbpf-agent wrote");
  }
  bytes.remove_prefix(kCaptureMagic.size());
  try {
    return DecodeFields({bytes.data(), bytes.size()});
  } catch (const protozero::end_of_buffer_exception&) {
    return CutOff();
  } catch (const protozero::exception&) {
    return Damaged("a record is malformed");
  }
}

bool IsCaptureFile(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) &&
         ReadStart(OpenFile(path, O_RDONLY | O_NONBLOCK).value_or(Fd())) == kCaptureMagic;
}

absl::StatusOr<CaptureContents> ReadCaptureFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  // A foreign file is refused by its first bytes, however large it is.
  std::string bytes = ReadStart(file);
  if (bytes == kCaptureMagic) {
    const absl::StatusOr<std::string> rest = ReadAll(file.get(), kLargestCapture);
    RETURN_IF_ERROR(WithContext(rest.status(), path));
    bytes += *rest;
  }
  absl::StatusOr<CaptureContents> capture = DecodeCapture(bytes);
  RETURN_IF_ERROR(WithContext(capture.status(), path));
  return capture;
}

}  // namespace mlbpf
