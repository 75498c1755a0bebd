#include "service/config_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

std::string LineOfConfig(const std::string& path, const toml::source_region& region) {
  return absl::StrCat(path, ", line ", region.begin.line);
}

absl::StatusOr<toml::table> ParseToml(const std::string& path, const std::string& text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError(path + " is in UTF-16, and TOML must be saved as UTF-8");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    // The parser knows no key yet, but the line shows it.
    const std::vector<std::string> lines = absl::StrSplit(text, '\n');
    const size_t index = std::min<size_t>(error.source().begin.line - 1, lines.size() - 1);
    return WithHint(absl::InvalidArgumentError(
                        absl::StrCat(LineOfConfig(path, error.source()), ": ",
                                     absl::StripAsciiWhitespace(lines[index]).substr(0, 80), ": ",
                                     std::string(error.description()))),
                    "A line is like: interval = \"10s\". Paths, sizes and times go in quotes.");
  }
}

absl::Status UnknownKey(const std::string& key, const toml::node& node,
                        const OptionTable& options) {
  if (node.is_table()) {
    return absl::InvalidArgumentError("a config has no sections: every key stands by itself");
  }
  std::string likely = absl::AsciiStrToLower(absl::StrReplaceAll(key, {{"_", "-"}}));
  likely.erase(0, likely.find_first_not_of('-'));
  return WithHint(absl::InvalidArgumentError("there is no such key"),
                  options.entries().contains(likely)
                      ? "Did you mean: " + likely
                      : "The keys are the long options of: mlbpf --all-pids --help");
}

absl::StatusOr<std::string> ValueText(const toml::node& node, OptionTable::Kind kind) {
  if (kind == OptionTable::Kind::kSwitch) {
    if (const auto* on = node.as_boolean()) return **on ? "true" : "false";
    return absl::InvalidArgumentError("it takes true or false, without quotes");
  }
  if (const auto* number = node.as_integer()) return absl::StrCat(**number);
  if (const auto* number = node.as_floating_point()) return absl::StrCat(**number);
  if (const auto* text = node.as_string(); text && text->get().find('\0') == std::string::npos) {
    return **text;
  }
  return absl::InvalidArgumentError(node.is_array() ? "it takes one value, not a list"
                                                    : "it takes a number, or text in quotes");
}

absl::Status AddSettings(const std::string& path, const std::string& key, const toml::node& node,
                         const OptionTable& options, std::vector<Setting>& settings) {
  const auto entry = options.entries().find(key);
  if (entry == options.entries().end()) return UnknownKey(key, node, options);
  const OptionTable::Kind kind = entry->second.kind;
  std::vector<const toml::node*> values = {&node};
  if (node.is_array() && kind == OptionTable::Kind::kRepeated) {
    values.clear();
    for (const toml::node& element : *node.as_array()) values.push_back(&element);
  }
  for (const toml::node* value : values) {
    ASSIGN_OR_RETURN(std::string text, ValueText(*value, kind));
    settings.push_back({key, std::move(text), LineOfConfig(path, value->source())});
  }
  return absl::OkStatus();
}

absl::Status AsUsageError(const absl::Status& error, const std::string& context) {
  return WithHint(absl::InvalidArgumentError(absl::StrCat(context, error.message())),
                  HintOf(error));
}

}  // namespace

void OptionTable::Switch(Name names, Name help, bool* target) {
  const auto set = [target](Name text) {
    *target = text == "true";
    return absl::OkStatus();
  };
  Add({Kind::kSwitch, names, "", help, set, target});
}

void OptionTable::Option(Name names, Name value, Name help, Parser parser) {
  Add({Kind::kSingle, names, value, help, std::move(parser)});
}

void OptionTable::Repeated(Name names, Name value, Name help, Parser parser) {
  Add({Kind::kRepeated, names, value, help, std::move(parser)});
}

void OptionTable::Add(Entry entry) {
  order_.push_back(entry.names.substr(entry.names.rfind("--") + 2));
  entries_[order_.back()] = std::move(entry);
}

absl::Status OptionTable::Apply(const std::vector<Setting>& settings) const {
  for (const Setting& setting : settings) {
    const absl::Status status = entries_.at(setting.key).parser(setting.value);
    if (!status.ok()) return AsUsageError(status, setting.Name() + ": ");
  }
  return absl::OkStatus();
}

void OptionTable::Forward(Flags& flags) {
  for (const std::string& key : order_) {
    const Entry& entry = entries_[key];
    if (entry.kind == Kind::kSwitch) {
      flags.Switch(entry.names, entry.help, entry.is_on);
      continue;
    }
    flags.Option(entry.names, entry.value_word, entry.help, [this, &key, &entry](Name text) {
      given_.push_back({key, text});
      return entry.parser(text);
    });
  }
}

std::vector<Setting> OptionTable::given() const {
  std::vector<Setting> settings = given_;
  for (const auto& [key, entry] : entries_) {
    if (entry.is_on != nullptr && *entry.is_on) settings.push_back({key, "true"});
  }
  return settings;
}

absl::StatusOr<std::vector<Setting>> ReadConfig(const std::string& path,
                                                const OptionTable& options) {
  const absl::StatusOr<std::string> text = ReadFile(path, kLargestConfig);
  if (!text.ok()) return AsUsageError(text.status(), "the config: ");
  ASSIGN_OR_RETURN(const toml::table table, ParseToml(path, *text));
  std::map<uint32_t, std::string> keys_by_line;
  for (const auto& [key, node] : table) keys_by_line[key.source().begin.line] = key.str();
  std::vector<Setting> settings;
  for (const auto& [line, key] : keys_by_line) {
    RETURN_IF_ERROR(WithContext(AddSettings(path, key, *table.get(key), options, settings),
                                absl::StrCat(path, ", line ", line, ": ", key)));
  }
  return settings;
}

}  // namespace mlbpf
