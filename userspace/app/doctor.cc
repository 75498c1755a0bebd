#include "app/doctor.h"

#include <unistd.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

std::string Render(const Check& check) {
  const auto line = [&](const char* verdict, absl::string_view text) {
    return text.empty() ? absl::StrFormat("%-8s %s\n", verdict, check.feature)
                        : absl::StrFormat("%-8s %s: %s\n", verdict, check.feature, text);
  };
  if (check.result.ok()) return line("ok", check.note);
  if (absl::IsCancelled(check.result)) return line("untried", "");
  std::string advice = HintOf(check.result);
  if (!check.missing_options.empty() && !absl::IsPermissionDenied(check.result)) {
    advice = "The kernel needs " + absl::StrJoin(check.missing_options, ", ");
  } else if (advice.empty() || advice.ends_with("mlbpf doctor")) {
    advice = "The kernel's options are set. It may be older than Linux 5.17, or locked down";
  }
  return line(check.is_optional ? "limited" : "MISSING", check.result.message()) +
         absl::StrFormat("%-8s %s\n", "", advice);
}

class Doctor : public Command {
 public:
  explicit Doctor(std::function<std::vector<Check>()> check_features)
      : check_features_(std::move(check_features)) {}

 private:
  void AddFlags(Flags&) override {}

  absl::StatusOr<int> Run() override {
    std::string text;
    bool healthy = true;
    for (const Check& check : check_features_()) {
      text += Render(check);
      healthy &= check.result.ok() || check.is_optional;
    }
    text += healthy ? "\nmlbpf can run here.\n"
                    : "\nmlbpf cannot do all of its work here.\nWithout BPF, inspect still works, "
                      "and the service runs on walks alone.\n";
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
    return healthy ? kExitClean : kExitFailure;
  }

  std::function<std::vector<Check>()> check_features_;
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand(std::shared_ptr<ElfReader> reader, bool is_confined,
                                           const ProbeOptions& limits) {
  return std::make_unique<Doctor>([reader = std::move(reader), is_confined, limits] {
    return CheckFeatures(*reader, is_confined, limits);
  });
}

}  // namespace mlbpf
