// Picks the command that a program's arguments name.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "app/command.h"

namespace mlbpf {

struct CommandEntry {
  // One that starts with "--" is an option to its users, so others may come before it.
  std::string name;
  std::string summary;
  std::function<std::unique_ptr<Command>()> make;
};

struct CommandLineProgram {
  std::string name;
  std::string purpose;
  std::vector<CommandEntry> commands;
};

// Runs it, prints its error if it has one, and gives the exit status.
int RunProgram(const CommandLineProgram& program, std::vector<std::string> arguments);

}  // namespace mlbpf
