#pragma once

#include <memory>

#include "app/command.h"
#include "app/feature_check.h"

namespace mlbpf {

std::unique_ptr<Command> MakeDoctorCommand(std::shared_ptr<ElfReader> reader, bool is_confined,
                                           const ProbeOptions& limits);

}  // namespace mlbpf
