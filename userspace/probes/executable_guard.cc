#include "probes/executable_guard.h"

#include <sys/sysmacros.h>

#include "proc/stat_file.h"
#include "target/code_map.h"

namespace mlbpf {

void ExecutableGuard::LookForMoves(const ObjectFile& executable) {
  for (const pid_t pid : ListProcesses().value_or(std::vector<pid_t>())) {
    const ProcessDir process(pid);
    const auto runs_it = [&] {
      // Without that flag, another process's file server could keep us waiting.
      struct statx file {};
      return statx(AT_FDCWD, process.Path("exe").c_str(), AT_STATX_DONT_SYNC, STATX_INO, &file) ==
                 0 &&
             file.stx_ino == executable.identity().inode &&
             makedev(file.stx_dev_major, file.stx_dev_minor) == executable.identity().device;
    };
    if (!runs_it()) continue;
    const AddressRange code = ReadStatFile(process).value_or(StatFile()).code;
    for (const Mapping& mapping :
         ReadMaps(process, /*only_code=*/true).value_or(std::vector<Mapping>())) {
      // It may have gone on to another program meanwhile.
      if (IsCopyOfCode(mapping, executable, code) && runs_it()) return NoteMoved(executable);
    }
  }
}

}  // namespace mlbpf
