// The flags that run, attach and --all-pids share.
#pragma once

#include "cli/name_flags.h"
#include "cli/recorder.h"
#include "front/command.h"
#include "server/tcp_listener.h"
#include "session/capture_loop.h"
#include "session/options.h"

namespace mlbpf {

struct CaptureFlags {
  SessionOptions session;
  SymbolizerOptions symbols;
  Schedule schedule;
  RecorderFlags recorder;
  ListenOptions listen;
  bool no_scan = false;
  bool generate_suppressions = false;
  bool exact = false;
};

void AddCaptureFlags(Flags& flags, CaptureFlags* capture);
// Not for the service, whose targets must never wait for it.
void AddWatchSiteFlag(Flags& flags, CaptureOptions* capture);

// With a confined reader of the files that it meets.
absl::StatusOr<std::unique_ptr<Session>> StartSession(SessionOptions options,
                                                      const SymbolizerOptions& symbols);

}  // namespace mlbpf
