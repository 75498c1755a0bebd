// Requests and answers, as the server and the client hand them over.
#pragma once

#include <map>
#include <string>

#include "absl/strings/ascii.h"

namespace mlbpf {

using HttpParameters = std::multimap<std::string, std::string>;

class HttpHeaders {
 public:
  // The first of a name counts. Its case does not matter.
  void Add(absl::string_view name, absl::string_view value) {
    values_.emplace(absl::AsciiStrToLower(name), std::string(absl::StripAsciiWhitespace(value)));
  }
  // The result is empty if there is no such header.
  std::string Get(absl::string_view name) const {
    const auto value = values_.find(absl::AsciiStrToLower(name));
    return value == values_.end() ? "" : value->second;
  }

 private:
  std::map<std::string, std::string> values_;
};

struct HttpRequest {
  std::string method;
  std::string path;
  HttpParameters parameters;
  HttpHeaders headers;

  bool Has(const std::string& key) const { return parameters.contains(key); }
  std::string Get(const std::string& key) const {
    return Has(key) ? parameters.lower_bound(key)->second : "";
  }
};

struct HttpAnswer {
  int status = 0;
  HttpHeaders headers;
  std::string body;
};

}  // namespace mlbpf
