#include "cli/terminal.h"

#include <unistd.h>

#include <clocale>
#include <cstdlib>

#define NCURSES_NOMACROS
#include <curses.h>

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Terminal>> Terminal::Open() {
  std::setlocale(LC_CTYPE, "");
  if (newterm(nullptr, stdout, stdin) == nullptr) {
    const char* name = std::getenv("TERM");
    return WithHint(absl::FailedPreconditionError(std::string("the terminal type '") +
                                                  (name == nullptr ? "" : name) + "' is unknown"),
                    "Try: TERM=xterm mlbpf top");
  }
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  set_escdelay(50);
  timeout(100);
  return std::unique_ptr<Terminal>(new Terminal());
}

Terminal::~Terminal() { endwin(); }

int Terminal::height() const { return LINES; }

// From the top, and every row: what a long line spills into the next rows is then overwritten.
void Terminal::Show(const std::vector<ScreenLine>& lines) {
  constexpr attr_t kAttributes[] = {A_NORMAL, A_BOLD, A_REVERSE};
  for (size_t row = 0; row < static_cast<size_t>(LINES); ++row) {
    const int y = static_cast<int>(row);
    wmove(stdscr, y, 0);
    clrtoeol();
    if (row >= lines.size()) continue;
    addstr(lines[row].text.c_str());
    mvchgat(y, 0, -1, kAttributes[static_cast<int>(lines[row].style)], 0, nullptr);
  }
  refresh();
}

int Terminal::ReadKey() {
  constexpr std::pair<int, Key> kKeys[] = {{KEY_ENTER, kEnterKey},  {KEY_BACKSPACE, kBackspaceKey},
                                           {'\b', kBackspaceKey},   {127, kBackspaceKey},
                                           {KEY_UP, kUpKey},        {KEY_DOWN, kDownKey},
                                           {KEY_LEFT, kLeftKey},    {KEY_RIGHT, kRightKey},
                                           {KEY_PPAGE, kPageUpKey}, {KEY_NPAGE, kPageDownKey},
                                           {KEY_HOME, kHomeKey},    {KEY_END, kEndKey}};
  const int code = getch();
  if (code == ERR) return isatty(STDIN_FILENO) ? kNoKey : kTerminalGone;
  for (const auto& [known, key] : kKeys) {
    if (code == known) return key;
  }
  return code < KEY_MIN ? code : kNoKey;
}

}  // namespace mlbpf
