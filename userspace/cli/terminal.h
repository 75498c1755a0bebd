// The whole screen of a terminal, from construction to destruction.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/status.h"

namespace mlbpf {

// Other keys are their bytes.
enum Key : int {
  kNoKey = -1,
  kEnterKey = '\n',
  kEscapeKey = 27,
  kBackspaceKey = 256,
  kUpKey,
  kDownKey,
  kLeftKey,
  kRightKey,
  kPageUpKey,
  kPageDownKey,
  kHomeKey,
  kEndKey,
  kTerminalGone,
};

struct ScreenLine {
  enum class Style { kPlain, kBold, kInverse };

  std::string text;  // Printable. What does not fit is cut off.
  Style style = Style::kPlain;
};

class Terminal {
 public:
  static absl::StatusOr<std::unique_ptr<Terminal>> Open();
  ~Terminal();

  int height() const;
  void Show(const std::vector<ScreenLine>& lines);
  // Waits for a tenth of a second at most.
  int ReadKey();

 private:
  Terminal() = default;
};

}  // namespace mlbpf
