#include "memcheck/options.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "memcheck/option_table.h"

namespace mlbpf {
namespace {

constexpr char kOptionsFile[] = ".valgrindrc";
constexpr size_t kLargestOptionsFile = 1 << 20;

std::string VariableOrEmpty(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// `origin` leads each error, and may be empty.
absl::Status ApplyWords(const std::vector<std::string>& words, const std::string& origin,
                        MemcheckOptions& options) {
  for (const std::string& word : words) {
    options.words.push_back(word);
    const absl::Status status = ApplyMemcheckOption(word, options);
    RETURN_IF_ERROR(origin.empty() ? status : WithContext(status, origin));
  }
  return absl::OkStatus();
}

std::vector<std::string> WordsOf(absl::string_view text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

// Such a file can send the log anywhere, so as in valgrind it must be the user's own.
absl::Status ApplyOptionsFile(const std::string& path, MemcheckOptions& options) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return absl::OkStatus();
  const bool is_own = file.st_uid == geteuid() ||
                      (geteuid() == 0 && absl::StrCat(file.st_uid) == VariableOrEmpty("SUDO_UID"));
  if (!S_ISREG(file.st_mode) || !is_own || (file.st_mode & S_IWOTH)) {
    options.warnings.push_back(
        path + " was not read: it must be a regular file of yours that others cannot write to.");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargestOptionsFile));
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    std::vector<std::string> words = WordsOf(line);
    words.erase(std::ranges::find_if(words, [](const auto& word) { return word[0] == '#'; }),
                words.end());
    RETURN_IF_ERROR(ApplyWords(words, absl::StrCat(path, ":", ++number), options));
  }
  return absl::OkStatus();
}

absl::Status ApplyDefaults(MemcheckOptions& options) {
  const std::string home = VariableOrEmpty("HOME");
  if (!home.empty()) RETURN_IF_ERROR(ApplyOptionsFile(home + "/" + kOptionsFile, options));
  RETURN_IF_ERROR(ApplyWords(WordsOf(VariableOrEmpty("VALGRIND_OPTS")), "VALGRIND_OPTS", options));
  std::error_code missing;
  if (std::filesystem::equivalent(home, ".", missing)) return absl::OkStatus();
  return ApplyOptionsFile(absl::StrCat("./", kOptionsFile), options);
}

}  // namespace

absl::StatusOr<MemcheckOptions> ReadMemcheckOptions(const std::vector<std::string>& arguments) {
  const auto end = std::ranges::find_if(
      arguments, [](const std::string& word) { return word == "--" || !word.starts_with('-'); });
  const std::vector<std::string> own(arguments.begin(), end);
  MemcheckOptions options;
  options.command.assign(end + (end != arguments.end() && *end == "--" ? 1 : 0), arguments.end());
  if (std::ranges::count(own, "--command-line-only=yes") == 0)
    RETURN_IF_ERROR(ApplyDefaults(options));
  RETURN_IF_ERROR(ApplyWords(own, "", options));
  if (options.wants_help || options.wants_version) return options;

  if (options.command.empty()) return absl::InvalidArgumentError("no program was given");
  const bool has_xml_place = !options.xml.pattern.empty() || options.xml.fd >= 0;
  if (options.writes_xml && !has_xml_place)
    return absl::InvalidArgumentError("--xml=yes needs --xml-file or --xml-fd");
  if (!options.writes_xml && has_xml_place)
    options.warnings.emplace_back("--xml-file and --xml-fd have no effect without --xml=yes.");
  if (options.writes_xml) options.leak_check = MemcheckOptions::LeakCheck::kFull;
  options.lists_rules |= options.verbosity > 1;
  return options;
}

std::string MemcheckHelp() {
  return absl::StrCat(
      "Finds memory leaks and bad frees, with valgrind's options and output.\n"
      "Usage: mlbpf-memcheck [OPTIONS] COMMAND...\n\nOptions:\n",
      ListMemcheckOptions(),
      "\nKINDS is all, none, or a list of definite, indirect, possible and reachable.\n"
      "Options are also read from ~/.valgrindrc, VALGRIND_OPTS and ./.valgrindrc.\n");
}

}  // namespace mlbpf
