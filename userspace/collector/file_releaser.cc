#include "collector/file_releaser.h"

namespace mlbpf {

void FileReleaser::CloseUnused(const std::set<ModuleId>& in_use, const std::set<ModuleId>& known,
                               absl::Duration unused_for) {
  const absl::Duration now = Uptime();
  std::vector<ObjectFile*> closing;
  std::set<ModuleId> still_known;
  for (ObjectFile* file : engine_.files().All()) {
    if (!file->is_open()) continue;
    if (in_use.contains(file->id())) {
      unused_since_.erase(file->id());
    } else if (now - unused_since_.try_emplace(file->id(), now).first->second >= unused_for) {
      closing.push_back(file);
      if (known.contains(file->id())) still_known.insert(file->id());
    }
  }
  if (closing.empty()) return;
  stacks_.StartNamingAllIn(still_known);
  for (ObjectFile* file : closing) {
    // What its plan says of a caller is still asked for, and planning needs the file.
    if (file->has_contents()) engine_.planner().Plan(*file);
    unused_since_.erase(file->id());
    symbolizer_.Release(file->identity());
    engine_.maps().UnloadRows(*file);
    engine_.files().Close(*file);
  }
  symbolizer_.Collect(absl::ZeroDuration());
}

void FileReleaser::ForgetClosed(const std::set<ModuleId>& known) {
  std::set<ModuleId> unused;
  for (const ObjectFile* file : engine_.files().All()) {
    if (!file->is_open() && !file->HasLinks() && !known.contains(file->id())) {
      unused.insert(file->id());
    }
  }
  for (const ModuleId module : stacks_.DropUnused(std::move(unused))) {
    const ObjectFile& file = engine_.files().Get(module);
    engine_.planner().Forget(file);
    engine_.files().Forget(file);
  }
}

}  // namespace mlbpf
