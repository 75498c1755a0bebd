// What a process belongs to, in the words of those who run it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mlbpf {

// All but the id are empty where the runtime's files do not tell.
struct Container {
  std::string id;
  std::string name;
  std::string pod;
  std::string pod_namespace;

  // Its name, or else its id as runtimes shorten it.
  std::string label() const { return name.empty() ? id.substr(0, 12) : name; }
};

struct Workload {
  std::string unit;       // Of systemd, or empty.
  std::string user;       // A name, or else a number. Empty if it is not known.
  int32_t inner_pid = 0;  // In its own PID namespace. It is 0 if that is mlbpf's.
  std::optional<Container> container;

  // A scope's name is made up at each start, so it tells a reader little.
  std::string service() const { return unit.ends_with(".service") ? unit : ""; }
};

}  // namespace mlbpf
