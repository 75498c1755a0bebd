#include "http/answer_reader.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace mlbpf {

AnswerReader::Progress AnswerReader::Read(evbuffer* input) {
  constexpr size_t kMostHeaderBytes = 64 << 10;
  while (part_ != Part::kDone) {
    if (part_ == Part::kBody || part_ == Part::kChunk || part_ == Part::kRest) {
      const size_t size = std::min<uint64_t>(evbuffer_get_length(input), left_);
      answer_.body.resize(answer_.body.size() + size);
      evbuffer_remove(input, answer_.body.data() + answer_.body.size() - size, size);
      left_ -= size;
      if (left_ > 0) return Progress::kNeedsMore;
      part_ = part_ == Part::kChunk ? Part::kChunkSize : Part::kDone;
      continue;
    }
    size_t size = 0;
    const std::unique_ptr<char, decltype(&free)> line(
        evbuffer_readln(input, &size, EVBUFFER_EOL_CRLF), free);
    if (line == nullptr)
      return evbuffer_get_length(input) > kMostHeaderBytes ? Progress::kMalformed
                                                           : Progress::kNeedsMore;
    if (!has_headers()) header_bytes_ += size;
    if (header_bytes_ > kMostHeaderBytes || !ReadLine({line.get(), size}))
      return Progress::kMalformed;
  }
  return Progress::kDone;
}

bool AnswerReader::ReadLine(absl::string_view line) {
  if (part_ == Part::kStatus) {
    const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
    part_ = Part::kHeaders;
    return absl::StartsWith(line, "HTTP/1.") && words.size() > 1 &&
           absl::SimpleAtoi(words[1], &answer_.status);
  }
  if (part_ == Part::kChunkSize) {
    if (line.empty()) return true;  // It ends the chunk before.
    const bool is_valid = absl::SimpleHexAtoi(line.substr(0, line.find(';')), &left_);
    part_ = left_ == 0 ? Part::kDone : Part::kChunk;
    return is_valid;
  }
  if (!line.empty()) {
    const std::pair<absl::string_view, absl::string_view> header =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    answer_.headers.Add(header.first, header.second);
  } else if (absl::EqualsIgnoreCase(answer_.headers.Get("Transfer-Encoding"), "chunked")) {
    part_ = Part::kChunkSize;
  } else if (absl::SimpleAtoi(answer_.headers.Get("Content-Length"), &left_)) {
    part_ = Part::kBody;
  } else {
    part_ = Part::kRest;
    left_ = UINT64_MAX;
  }
  return true;
}

}  // namespace mlbpf
