// Reads the answer to an HTTP/1.1 request, piece by piece.
#pragma once

#include <event2/buffer.h>

#include <cstdint>

#include "http/message.h"

namespace mlbpf {

class AnswerReader {
 public:
  enum class Progress { kNeedsMore, kDone, kMalformed };

  // Takes all that it can use from `input`.
  Progress Read(evbuffer* input);
  // The answer gives no length, so the end of the connection is its end.
  bool EndsAtClose() const { return part_ == Part::kRest; }
  bool has_headers() const { return part_ != Part::kStatus && part_ != Part::kHeaders; }
  HttpAnswer& answer() { return answer_; }

 private:
  enum class Part { kStatus, kHeaders, kBody, kChunkSize, kChunk, kRest, kDone };

  bool ReadLine(absl::string_view line);

  HttpAnswer answer_;
  Part part_ = Part::kStatus;
  uint64_t left_ = 0;  // These bytes of the body or of the chunk are still to come.
  size_t header_bytes_ = 0;
};

}  // namespace mlbpf
