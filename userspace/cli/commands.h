// The commands, each from the file of its name.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "app/command.h"

namespace mlbpf {

std::unique_ptr<Command> MakeInspectCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeAttachCommand();
std::unique_ptr<Command> MakeAllPidsCommand();
std::unique_ptr<Command> MakeWatchCommand();
std::unique_ptr<Command> MakePullCommand();

std::unique_ptr<Command> MakeStatusCommand();
std::unique_ptr<Command> MakeTopCommand();
std::unique_ptr<Command> MakeSnapshotCommand();
std::unique_ptr<Command> MakeCtlCommand();

std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakeDiffCommand();
std::unique_ptr<Command> MakeHistoryCommand();
std::unique_ptr<Command> MakeShowCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeWebCommand();

// The whole of mlbpf-memcheck. The result is its exit status.
int RunMemcheck(const std::vector<std::string>& arguments);

}  // namespace mlbpf
