#include "app/command.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "app/log.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

class Cli11Flags final : public Flags {
 public:
  Cli11Flags(Name name, Name summary) : app_(summary, name) {
    auto formatter = std::make_shared<Formatter>();
    formatter->column_width(32);
    formatter_ = formatter.get();
    app_.formatter(formatter);
    app_.set_help_flag("-h,--help", "Print this help");
  }

  void Switch(Name names, Name help, bool* target) override { app_.add_flag(names, *target, help); }

  void Option(Name names, Name value, Name help, Parser parser) override {
    const std::string long_name = names.substr(names.rfind(',') + 1);
    app_.add_option(names, Calling(std::move(parser), long_name + ": "), help)
        ->option_text(value)
        ->take_all();
  }

  void Arguments(Name name, Name help, int least, int most, Parser parser) override {
    app_.add_option(name, Calling(std::move(parser), ""), help)
        ->option_text(" ")
        ->expected(std::max(least, 1), std::min(most, 1 << 16))
        ->allow_extra_args(most > 1)
        ->required(least > 0);
  }

  // Not a positional option, whose values CLI11 would split if they looked like "[a,b]".
  void Rest(Name name, std::vector<std::string>* target) override {
    app_.prefix_command();
    formatter_->rest = " -- " + name + "...";
    rest_ = target;
  }

  // False if the user asked for help.
  absl::StatusOr<bool> Parse(std::vector<std::string> arguments) {
    std::ranges::reverse(arguments);
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ParseError& error) {
      if (error_.ok()) return absl::InvalidArgumentError(error.what());
    }
    RETURN_IF_ERROR(error_);
    if (rest_ == nullptr) return true;
    *rest_ = app_.remaining();
    if (rest_->empty() || !rest_->front().starts_with('-')) return true;
    if (rest_->front() != "--")
      return absl::InvalidArgumentError("unknown option " + rest_->front());
    rest_->erase(rest_->begin());
    return true;
  }

  std::string help() const { return app_.help(); }

 private:
  struct Formatter : CLI::Formatter {
    std::string make_usage(const CLI::App* app, std::string name) const override {
      std::string usage = CLI::Formatter::make_usage(app, name);
      return usage.insert(usage.size() - 1, rest);
    }
    std::string rest;
  };

  CLI::callback_t Calling(Parser parser, const std::string& lead) {
    return [this, parser = std::move(parser), lead](const CLI::results_t& values) {
      for (const std::string& value : values) {
        const absl::Status status = parser(value);
        if (status.ok()) continue;
        error_ = WithHint(absl::InvalidArgumentError(absl::StrCat(lead, status.message())),
                          HintOf(status));
        return false;
      }
      return true;
    };
  }

  CLI::App app_;
  Formatter* formatter_;
  std::vector<std::string>* rest_ = nullptr;
  absl::Status error_;
};

}  // namespace

void Flags::Text(Name names, Name value, Name help, std::string* target) {
  Option(names, value, help, [target, value](Name text) {
    // Otherwise the value of that option would be taken for an argument, such as a pid.
    if (value == "FILE" && text.starts_with("--"))
      return absl::InvalidArgumentError("it needs a file, but an option follows");
    *target = text;
    return text.empty() ? absl::InvalidArgumentError("the value is empty") : absl::OkStatus();
  });
}

void Flags::Texts(Name names, Name value, Name help, std::vector<std::string>* target) {
  Repeated(names, value, help, [target](Name text) {
    target->push_back(text);
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> Flags::ParseInteger(Name text, int64_t least, int64_t most) {
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return value;
  return absl::InvalidArgumentError(
      absl::StrCat("'", text, "' is not a whole number from ", least, " to ", most));
}

absl::StatusOr<size_t> Flags::ParseWord(Name text, const std::vector<std::string>& words) {
  const auto word = std::ranges::find(words, text);
  if (word != words.end()) return word - words.begin();
  return absl::InvalidArgumentError(
      absl::StrCat("'", text, "' is not one of: ", absl::StrJoin(words, ", ")));
}

absl::StatusOr<absl::Duration> Flags::ParsePositiveDuration(Name text) {
  ASSIGN_OR_RETURN(const absl::Duration duration, ParseDuration(text));
  if (duration == absl::ZeroDuration()) return absl::InvalidArgumentError("it must be above zero");
  return duration;
}

std::string Flags::Alternatives(const std::vector<std::string>& words) {
  return absl::StrJoin(words, "|");
}

absl::StatusOr<int> ParseAndRun(Command& command, const std::string& name,
                                const std::string& summary, std::vector<std::string> arguments) {
  Cli11Flags flags(name, summary);
  command.AddFlags(flags);
  const absl::StatusOr<bool> run = flags.Parse(std::move(arguments));
  if (!run.ok()) {
    if (!HintOf(run.status()).empty()) return run.status();
    return WithHint(run.status(), "See the options with: " + name + " --help");
  }
  if (*run) return command.Run();
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, flags.help()));
  return kExitClean;
}

void PrintError(const absl::Status& status) {
  std::vector<std::string> lines = {std::string(status.message())};
  if (const std::string hint = HintOf(status); !hint.empty()) lines.push_back("  hint: " + hint);
  Log(Priority::kError, lines);
}

void PrintNote(std::string_view message) { Log(Priority::kNotice, {std::string(message)}); }

}  // namespace mlbpf
