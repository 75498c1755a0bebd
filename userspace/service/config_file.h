// A TOML file whose keys are a command's long options.
//
//   OptionTable table;
//   AddTraceFlags(table, &flags);
//   ASSIGN_OR_RETURN(const auto settings, ReadConfig("mlbpf.toml", table));
//   RETURN_IF_ERROR(table.Apply(settings));
#pragma once

#include <map>
#include <string>
#include <vector>

#include "app/command.h"

namespace mlbpf {

// One value of one option, as the command line would write it. A switch has "true" or "false".
struct Setting {
  std::string key;
  std::string value;
  std::string origin;  // Such as "mlbpf.toml, line 7". Empty for the command line.

  // For an error: "--keep", or "mlbpf.toml, line 7: keep".
  std::string Name() const { return (origin.empty() ? "--" : origin + ": ") + key; }
};

// Keeps the options that are declared to it, so that they can be set by name.
class OptionTable final : public Flags {
 public:
  enum class Kind { kSwitch, kSingle, kRepeated };
  struct Entry {
    Kind kind{};
    std::string names;
    std::string value_word;
    std::string help;
    Parser parser;
    bool* is_on = nullptr;  // Of a switch.
  };

  void Switch(Name names, Name help, bool* target) override;
  void Option(Name names, Name value, Name help, Parser parser) override;
  void Repeated(Name names, Name value, Name help, Parser parser) override;
  // What has no name cannot be set by one.
  void Arguments(Name, Name, int, int, Parser) override {}
  void Rest(Name, std::vector<std::string>*) override {}

  // By key: the long name without its dashes.
  const std::map<std::string, Entry>& entries() const { return entries_; }

  // An error names the setting's origin and key.
  absl::Status Apply(const std::vector<Setting>& settings) const;

  // Declares the same options to `flags`. What those are then given is set, and kept in given().
  void Forward(Flags& flags);
  std::vector<Setting> given() const;

 private:
  void Add(Entry entry);

  std::map<std::string, Entry> entries_;
  std::vector<std::string> order_;
  std::vector<Setting> given_;
};

inline constexpr size_t kLargestConfig = 1 << 20;

// In the order of the file. It checks keys and types against `options`, and sets nothing.
absl::StatusOr<std::vector<Setting>> ReadConfig(const std::string& path,
                                                const OptionTable& options);

}  // namespace mlbpf
