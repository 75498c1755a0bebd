// JSON as the API writes and reads it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>

#include "absl/time/time.h"
#include "base/status.h"

namespace mlbpf {

using ApiJson = nlohmann::ordered_json;

// Always ASCII. Bytes of a name that are not UTF-8 become U+FFFD.
inline std::string JsonText(const ApiJson& json) {
  return json.dump(1, ' ', /*ensure_ascii=*/true, ApiJson::error_handler_t::replace) + "\n";
}

inline ApiJson TextOrNull(const std::string& text) {
  return text.empty() ? ApiJson() : ApiJson(text);
}
inline std::string TextOrEmpty(const ApiJson& json) {
  return json.is_null() ? "" : json.get<std::string>();
}

inline ApiJson TimeJson(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}
inline absl::Time TimeFrom(const ApiJson& json) {
  absl::Time time;
  absl::ParseTime(absl::RFC3339_full, json.get<std::string>(), &time, nullptr);
  return time;
}

// `read` may take the answer's shape for granted: what it does not find becomes an error.
template <typename Read>
absl::StatusOr<std::invoke_result_t<Read, ApiJson>> ReadAnswer(const std::string& body, Read read) {
  try {
    return read(ApiJson::parse(body));
  } catch (const ApiJson::exception& error) {
    return absl::DataLossError(std::string("the service's answer is not understood: ") +
                               error.what());
  }
}

}  // namespace mlbpf
