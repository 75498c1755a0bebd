// A command declares its flags, and then runs. Only command.cc compiles CLI11.
//
//   class Greet : public Command {
//     void AddFlags(Flags& flags) override { flags.Text("--name", "NAME", "Whom", &name_); }
//     absl::StatusOr<int> Run() override { ...; return kExitClean; }
//     std::string name_;
//   };
//
// Its maker is declared in commands.h and listed in main.cc. An error from Run() becomes one line
// and a hint; its exit status is 2 for kInvalidArgument and 125 for the rest.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/exit_status.h"
#include "base/status.h"
#include "base/units.h"

namespace mlbpf {

// `names` is like "--top" or "-o,--output", and `value` is the word that stands for the value in
// the help. A target keeps its initial value unless the flag is given.
class Flags {
 public:
  using Name = const std::string&;
  // Called for each occurrence, in order. Any error is a usage error.
  using Parser = std::function<absl::Status(const std::string&)>;

  virtual void Switch(Name names, Name help, bool* target) = 0;
  virtual void Option(Name names, Name value, Name help, Parser parser) = 0;
  // An option whose values add up. Only such a one takes a list in a config file.
  virtual void Repeated(Name names, Name value, Name help, Parser parser) {
    Option(names, value, help, std::move(parser));
  }
  // Positional arguments. With `most` above 1 it must be the last.
  virtual void Arguments(Name name, Name help, int least, int most, Parser parser) = 0;
  // Everything after "--" or from the first positional argument, untouched. May stay empty.
  virtual void Rest(Name name, std::vector<std::string>* target) = 0;

  void Text(Name names, Name value, Name help, std::string* target);
  void Texts(Name names, Name value, Name help, std::vector<std::string>* target);

  // T is an integer, or an optional one.
  template <typename T>
  void Integer(Name names, Name help, int64_t least, int64_t most, T* target) {
    Option(names, "N", help,
           Storing(target, [=](Name text) { return ParseInteger(text, least, most); }));
  }
  template <typename T>
  void Size(Name names, Name help, T* target) {
    Option(names, "SIZE", help, Storing(target, ParseSize));
  }
  // T is absl::Duration, or an optional one. Zero is refused.
  template <typename T>
  void Duration(Name names, Name help, T* target) {
    Option(names, "T", help, Storing(target, ParsePositiveDuration));
  }
  template <typename T>
  void Choice(Name names, Name help, std::vector<std::pair<std::string, T>> choices, T* target) {
    std::vector<std::string> words;
    for (const auto& choice : choices) words.push_back(choice.first);
    Option(names, Alternatives(words), help, [=](Name text) -> absl::Status {
      ASSIGN_OR_RETURN(const size_t index, ParseWord(text, words));
      *target = choices[index].second;
      return absl::OkStatus();
    });
  }

  static absl::StatusOr<int64_t> ParseInteger(Name text, int64_t least, int64_t most);
  // The position of `text` among `words`.
  static absl::StatusOr<size_t> ParseWord(Name text, const std::vector<std::string>& words);

 protected:
  ~Flags() = default;

 private:
  template <typename T, typename Parse>
  static Parser Storing(T* target, Parse parse) {
    return [=](Name text) -> absl::Status {
      ASSIGN_OR_RETURN(*target, parse(text));
      return absl::OkStatus();
    };
  }
  static absl::StatusOr<absl::Duration> ParsePositiveDuration(Name text);
  static std::string Alternatives(const std::vector<std::string>& words);
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void AddFlags(Flags& flags) = 0;
  // The exit status.
  virtual absl::StatusOr<int> Run() = 0;
};

// Reads `arguments` into the command's flags and runs it, or prints its help.
absl::StatusOr<int> ParseAndRun(Command& command, const std::string& name,
                                const std::string& summary, std::vector<std::string> arguments);

// "mlbpf: MESSAGE" and the hint, in the log. For failures that do not end the command.
void PrintError(const absl::Status& status);
// "mlbpf: MESSAGE" in the log, which is standard error but for the service. Both make their text
// printable.
void PrintNote(std::string_view message);

}  // namespace mlbpf
