#include "memcheck/option_table.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace mlbpf {
namespace {

using Options = MemcheckOptions;
using Setter = std::function<absl::Status(const std::string& value, Options&)>;

struct OptionEntry {
  std::string name;
  std::string value;  // For the help. Words between bars are the only ones that are accepted.
  std::string help;
  Setter set;
};

// For a value that cannot be wrong.
Setter Taking(std::function<void(const std::string&, Options&)> take) {
  return [take = std::move(take)](const std::string& value, Options& options) {
    take(value, options);
    return absl::OkStatus();
  };
}

OptionEntry YesOrNo(const char* name, const char* help, bool Options::*field) {
  return {name, "yes|no", help, Taking([=](const std::string& value, Options& options) {
            options.*field = value == "yes";
          })};
}

Setter Number(int least, int most, std::function<void(int, Options&)> take) {
  return [=](const std::string& value, Options& options) {
    int number = 0;
    if (!absl::SimpleAtoi(value, &number) || number < least || number > most)
      return absl::InvalidArgumentError(absl::StrCat("needs a number from ", least, " to ", most));
    take(number, options);
    return absl::OkStatus();
  };
}

Setter Kinds(LeakKinds Options::*field) {
  return [=](const std::string& value, Options& options) -> absl::Status {
    ASSIGN_OR_RETURN(options.*field, ParseLeakKinds(value));
    return absl::OkStatus();
  };
}

Setter List(std::vector<std::string> Options::*field) {
  return Taking([=](const std::string& value, Options& options) {
    options.*field = absl::StrSplit(value, ',', absl::SkipEmpty());
  });
}

Setter File(LogPlace Options::*field) {
  return [=](const std::string& value, Options& options) {
    options.*field = {value};
    return value.empty() ? absl::InvalidArgumentError("needs a file") : absl::OkStatus();
  };
}

Setter Descriptor(LogPlace Options::*field) {
  return Number(0, INT_MAX, [=](int fd, Options& options) { options.*field = {.fd = fd}; });
}

void SetLeakCheck(const std::string& value, Options& options) {
  options.leak_check = value == "no"        ? Options::LeakCheck::kNo
                       : value == "summary" ? Options::LeakCheck::kSummary
                                            : Options::LeakCheck::kFull;
}

void ShowReachable(const std::string& value, Options& options) {
  options.shown_kinds.erase(Verdict::kReachable);
  if (value == "yes") options.shown_kinds = *ParseLeakKinds("all");
}

void ShowPossiblyLost(const std::string& value, Options& options) {
  options.shown_kinds.erase(Verdict::kPossiblyLost);
  if (value == "yes") options.shown_kinds.insert(Verdict::kPossiblyLost);
}

void TrackDescriptors(const std::string& value, Options& options) {
  options.descriptors = value == "no"    ? Options::Descriptors::kNo
                        : value == "yes" ? Options::Descriptors::kYes
                                         : Options::Descriptors::kAll;
}

void GenerateSuppressions(const std::string& value, Options& options) {
  options.generates_suppressions = value != "no";
  if (value == "yes")
    options.warnings.emplace_back(
        "--gen-suppressions=yes asks no questions here, and acts as all.");
}

absl::Status CheckTool(const std::string& value, Options& /*options*/) {
  if (value == "memcheck") return absl::OkStatus();
  return absl::InvalidArgumentError("needs valgrind itself; mlbpf stands in only for memcheck");
}

const std::vector<OptionEntry>& OptionTable() {
  using Text = const std::string&;
  static const std::vector<OptionEntry> kTable = {
      {"--tool", "memcheck", "The only tool", CheckTool},
      {"--leak-check", "no|summary|yes|full", "How much is said of lost blocks (summary)",
       Taking(SetLeakCheck)},
      {"--show-leak-kinds", "KINDS", "The kinds that are listed (definite,possible)",
       Kinds(&Options::shown_kinds)},
      {"--errors-for-leak-kinds", "KINDS", "The kinds that are errors (definite,possible)",
       Kinds(&Options::error_kinds)},
      {"--show-reachable", "yes|no", "With yes, list all kinds", Taking(ShowReachable)},
      {"--show-possibly-lost", "yes|no", "List possibly lost blocks (yes)",
       Taking(ShowPossiblyLost)},
      {"--leak-resolution", "low|med|high", "Merge losses by 2, 4 or all frames (high)",
       Taking([](Text value, Options& options) {
         options.compared_callers = value == "low" ? 2 : value == "med" ? 4 : INT_MAX;
       })},
      {"--error-exitcode", "N", "The exit status if there are errors; 0 keeps the command's (0)",
       Number(0, 255, [](int status, Options& options) { options.error_status = status; })},
      {"--num-callers", "N", "Frames in a stack (12)",
       Number(1, 500, [](int count, Options& options) { options.callers = count; })},
      {"--suppressions", "FILE", "Rules in valgrind's or LeakSanitizer's format; may be repeated",
       [](Text path, Options& options) { return options.suppressions.Load(path); }},
      {"--gen-suppressions", "no|yes|all", "Print a rule after each error (no)",
       Taking(GenerateSuppressions)},
      {"--track-fds", "no|yes|all", "List the descriptors that are open at the exit (no)",
       Taking(TrackDescriptors)},
      YesOrNo("--trace-children", "Also check the programs that the command runs (no)",
              &Options::traces_children),
      {"--trace-children-skip", "PATTERNS", "Leave out these programs, and all that they run",
       List(&Options::skipped_programs)},
      {"--trace-children-skip-by-arg", "PATTERNS", "The same for programs with such an argument",
       List(&Options::skipped_arguments)},
      YesOrNo("--child-silent-after-fork", "Print nothing for a fork that runs no program (no)",
              &Options::silences_forks),
      YesOrNo("--run-libc-freeres", "Leave out the blocks that glibc keeps for itself (yes)",
              &Options::frees_libc),
      YesOrNo("--run-cxx-freeres", "Leave out the block that libstdc++ keeps for itself (yes)",
              &Options::frees_libstdcxx),
      YesOrNo("--show-mismatched-frees", "Report the wrong one of free and delete (yes)",
              &Options::shows_mismatched_frees),
      {"--log-file", "FILE", "Write the text there; %p is the pid, and %q{NAME} a variable",
       File(&Options::log)},
      {"--log-fd", "N", "Write the text to this descriptor (2)", Descriptor(&Options::log)},
      YesOrNo("--xml", "Write XML in place of the text (no)", &Options::writes_xml),
      {"--xml-file", "FILE", "Write the XML there", File(&Options::xml)},
      {"--xml-fd", "N", "Write the XML to this descriptor", Descriptor(&Options::xml)},
      {"--xml-user-comment", "TEXT", "Put this in the XML",
       Taking([](Text text, Options& options) { options.xml_comment = text; })},
      {"--error-markers", "BEGIN,END", "Print these lines around each error",
       List(&Options::error_markers)},
      YesOrNo("--show-error-list", "List the rules that were used, as -s and -v do (no)",
              &Options::lists_rules),
      {"--command-line-only", "yes|no", "Read neither VALGRIND_OPTS nor .valgrindrc (no)",
       Taking([](Text, Options&) {})},
      {"--user", "USER", "Run the command as this user; valgrind has no such option",
       Taking([](Text user, Options& options) { options.user = user; })},
      YesOrNo("--check-overflows",
              "Look for writes just past a block (yes); valgrind has no such option",
              &Options::checks_overflows)};
  return kTable;
}

// With these values, valgrind's other options ask for what mlbpf does anyway.
constexpr std::string_view kAlreadySo[] = {
    "--track-origins=no",       "--undef-value-errors=no",    "--vgdb=no",
    "--demangle=yes",           "--error-limit=no",           "--read-inline-info=yes",
    "--keep-debuginfo=yes",     "--show-below-main=no",       "--time-stamp=no",
    "--exit-on-first-error=no", "--default-suppressions=yes", "--read-var-info=no",
    "--xtree-leak=no",          "--xtree-memory=none",        "--leak-check-heuristics=all"};

// The rest of those that valgrind has for memcheck.
constexpr char kWithoutEffect[] =
    "alignment allow-mismatched-debuginfo aspace-minaddr avg-transtab-entry-size core-redzone-size "
    "debuginfo-server default-suppressions demangle dsymutil enable-debuginfod error-limit "
    "exit-on-first-error expensive-definedness-checks extra-debuginfo-path fair-sched free-fill "
    "freelist-big-blocks freelist-vol fullpath-after ignore-range-below-sp ignore-ranges input-fd "
    "keep-debuginfo keep-stacktraces kernel-variant leak-check-heuristics main-stacksize "
    "malloc-fill max-stackframe max-threads merge-recursive-frames modify-fds num-transtab-sectors "
    "partial-loads-ok progress-interval px-default px-file-backed read-inline-info read-var-info "
    "realloc-zero-bytes-frees redzone-size require-text-symbol resync-filter scheduling-quantum "
    "show-below-main show-emwarns show-realloc-size-zero sigill-diagnostics sim-hints smc-check "
    "soname-synonyms stats time-stamp track-origins undef-value-errors unw-stack-scan-frames "
    "unw-stack-scan-thresh valgrind-stacksize vex-guest-max-insns vex-iropt-register-updates vgdb "
    "vgdb-error vgdb-poll vgdb-prefix vgdb-shadow-registers vgdb-stop-at workaround-gcc296-bugs "
    "xtree-leak xtree-leak-file xtree-memory xtree-memory-file";

bool ApplySwitch(const std::string& word, Options& options) {
  if (word == "-q" || word == "--quiet") {
    --options.verbosity;
  } else if (word == "-v" || word == "--verbose") {
    ++options.verbosity;
  } else if (word == "-s") {
    options.lists_rules = true;
  } else if (word == "-h" || word == "--help") {
    options.wants_help = true;
  } else if (word == "--version") {
    options.wants_version = true;
  } else {
    return false;
  }
  return true;
}

absl::Status ApplyValue(const OptionEntry& entry, const std::string& value, Options& options) {
  const std::vector<std::string> choices = absl::StrSplit(entry.value, '|');
  if (choices.size() > 1 && std::ranges::count(choices, value) == 0)
    return absl::InvalidArgumentError("needs one of " + entry.value);
  return entry.set(value, options);
}

}  // namespace

absl::Status ApplyMemcheckOption(const std::string& word, MemcheckOptions& options) {
  if (ApplySwitch(word, options)) return absl::OkStatus();
  const size_t equals = word.find('=');
  // As in --helgrind:history-level=none, an option may be meant for one tool alone.
  if (const size_t colon = word.find(':'); word.starts_with("--") && colon < equals) {
    return word.starts_with("--memcheck:")
               ? ApplyMemcheckOption("--" + word.substr(colon + 1), options)
               : absl::OkStatus();
  }
  const std::string name = word.substr(0, equals);
  const auto entry = std::ranges::find(OptionTable(), name, &OptionEntry::name);
  if (entry != OptionTable().end()) {
    if (equals == word.npos)
      return absl::InvalidArgumentError(
          absl::StrCat(name, " needs a value: ", name, "=", entry->value));
    return WithContext(ApplyValue(*entry, word.substr(equals + 1), options), word);
  }
  if (std::ranges::count(kAlreadySo, word) != 0) return absl::OkStatus();
  for (const absl::string_view known : absl::StrSplit(kWithoutEffect, ' ')) {
    if (name != absl::StrCat("--", known)) continue;
    options.warnings.push_back(word + " has no effect in mlbpf-memcheck.");
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(word + " is not an option that mlbpf-memcheck can honour");
}

std::string ListMemcheckOptions() {
  std::string text;
  const auto add = [&](const std::string& option, const std::string& help) {
    absl::StrAppendFormat(&text, "  %-37s  %s\n", option, help);
  };
  add("-q,--quiet", "Print only errors and warnings");
  for (const OptionEntry& entry : OptionTable()) add(entry.name + "=" + entry.value, entry.help);
  return text;
}

}  // namespace mlbpf
