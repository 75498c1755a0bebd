#pragma once

#include <memory>

#include "front/command.h"
#include "session/checkup.h"

namespace mlbpf {

std::unique_ptr<Command> MakeDoctorCommand(std::shared_ptr<ElfReader> reader, bool is_confined,
                                           const CaptureOptions& limits);

}  // namespace mlbpf
