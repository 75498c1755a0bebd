// The findings of a snapshot, in the formats that CI systems show.
#pragma once

#include <set>
#include <string>

#include "analysis/outcome.h"
#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

struct CiOptions {
  ReportOptions text;
  std::set<FailOn> fail_on;
  std::string source_root;  // Files below this folder are named relative to it.
  std::string version;
};

// SARIF 2.1.0, with a result for each finding.
std::string RenderSarif(const Snapshot& snapshot, const CiOptions& options);

// JUnit's XML, with a failed case for each finding and a case for each program that has none.
std::string RenderJunit(const Snapshot& snapshot, const CiOptions& options);

// The path is relative in the result if it lies below `root`.
std::string PathBelow(const std::string& root, const std::string& path);

// Says what was not checked in a process, or is empty.
std::string GapInCheck(const Process& process);

}  // namespace mlbpf
