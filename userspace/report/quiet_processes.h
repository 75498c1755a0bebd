// The processes of a large snapshot that have nothing to say, in a line for each reason. What was
// not traced or not scanned never shares a line with what was found clean.
#pragma once

#include <span>
#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// Up to this many processes, each gets its own verdict.
inline constexpr size_t kFewProcesses = 3;

// It is traced and has live blocks, but no scan has judged them.
bool LacksScan(const Process& process);

std::string RenderQuietProcesses(std::span<const Process* const> processes);

// "cat (12), sh (3), sort, 4 more"
std::string CommonestCommands(std::span<const Process* const> processes);

}  // namespace mlbpf
