// A target chooses its own command, file and function names, so none may reach a terminal as it is.
#pragma once

#include <string>
#include <string_view>

namespace mlbpf {

// Writes as \xNN each byte of a control character, of a character that breaks or reorders a line,
// and of anything that is not UTF-8. The result is one line.
std::string Printable(std::string_view text);

// Printable, and quoted where needed so that a shell reads it back as one word.
std::string ShellWord(std::string_view text);

}  // namespace mlbpf
