// What an agent sends: as a whole file, and as one record before its compression, whose checksum
// would otherwise keep every change out. Whatever is accepted must also be fit for a report.
#include "codec/capture_file.h"
#include "codec/packing.h"
#include "report/json.h"
#include "report/text.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  const std::string record = Compress(input);
  const std::string_view records[] = {record};
  for (const std::string& bytes : {input, EncodeCapture(1, records)}) {
    const absl::StatusOr<CaptureContents> capture = DecodeCapture(bytes);
    if (!capture.ok()) continue;
    for (const CapturedSnapshot& captured : capture->snapshots) {
      const std::string again = EncodeCaptured(captured.snapshot, captured.final);
      const std::string_view copies[] = {again};
      const absl::StatusOr<CaptureContents> copy = DecodeCapture(EncodeCapture(1, copies));
      Require(copy.ok() && RenderJson(copy->snapshots[0].snapshot) == RenderJson(captured.snapshot),
              "a snapshot survives another trip");
      RenderText(captured.snapshot);
    }
  }
}

}  // namespace mlbpf
