#include "codec/capture_file.h"

#include "gmock/gmock.h"
#include "report/json.h"
#include "tests/support/snapshots.h"

namespace mlbpf {
namespace {

std::string CaptureOf(const Snapshot& snapshot) {
  const std::string record = EncodeCaptured(snapshot, /*final=*/true);
  const std::string_view records[] = {record};
  return EncodeCapture(UINT64_MAX - 1, records);
}

TEST(CaptureFile, HoldsEveryFieldOfASnapshot) {
  const Snapshot snapshot = test::FullSnapshot();
  const CaptureContents capture = DecodeCapture(CaptureOf(snapshot)).value();
  EXPECT_EQ(capture.id, UINT64_MAX - 1);
  ASSERT_EQ(capture.snapshots.size(), 1);
  EXPECT_TRUE(capture.snapshots[0].final);
  EXPECT_EQ(RenderJson(capture.snapshots[0].snapshot, {.show_allocs = true}),
            RenderJson(snapshot, {.show_allocs = true}));
}

TEST(CaptureFile, IsRefusedWhereverItIsCut) {
  const std::string bytes = CaptureOf(test::FullSnapshot());
  for (size_t size = 1; size < bytes.size(); ++size) {
    ASSERT_EQ(DecodeCapture(bytes.substr(0, size)).status().message(), "the capture is cut off");
  }
}

TEST(CaptureFile, NamesBothFormatsIfItIsNewer) {
  EXPECT_THAT(
      std::string(DecodeCapture(std::string(kCaptureMagic) + "\x08\x07").status().message()),
      testing::HasSubstr("format 7, and this mlbpf reads 1"));
}

}  // namespace
}  // namespace mlbpf
