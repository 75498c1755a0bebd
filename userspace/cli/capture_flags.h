// The flags that run, attach and --all-pids share.
#pragma once

#include "cli/command.h"
#include "cli/recorder.h"
#include "server/tcp_listener.h"
#include "session/capture_loop.h"
#include "session/options.h"

namespace mlbpf {

struct CaptureFlags {
  SessionOptions session;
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
// --depth and --debug-dir, which AddCaptureFlags includes.
void AddStackFlags(Flags& flags, SessionOptions* options);

}  // namespace mlbpf
