// How much slower two jobs run under mlbpf and under its peers.
//
// A job is timed from the moment it is handed to a process that is already running and traced, so
// that no tool is charged for starting up or for its report.
//
// usage: overhead_bench [ALLOCATIONS]

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <functional>
#include <optional>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "base/clock.h"
#include "probes/bpf_support.h"
#include "probes/probe_plan.h"
#include "probes/self_test.h"
#include "symbolizer/elf/local_elf_reader.h"
#include "target/file_catalog.h"
#include "tests/bench/verdict.h"
#include "tests/support/capture.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

constexpr int64_t kAllocations = 1'000'000;

struct Job {
  const char* name;
  Command command;
  std::string greeting;  // Makes it print "job-ready".
  std::string work;      // Makes it print "job-done" afterwards.
  int64_t least_allocations;
  bool is_real = false;  // Only a job that also does other work has targets for `run`.
};

constexpr int kAllocationsPerRow = 4;
constexpr char kSql[] = R"(
CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT, price REAL);
INSERT INTO item SELECT value, printf('item-%d-%x', value, value * 7919 % 100003), value % 977
  FROM generate_series(1, $0);
CREATE INDEX by_name ON item(name);
SELECT count(DISTINCT upper(name) || price) FROM item;
.print job-done
)";

void Require(bool condition, const std::string& failure) {
  if (!condition) throw std::runtime_error(failure);
}

void Greet(Child& process, const Job& job) {
  process.Send(job.greeting);
  process.AwaitOutput("job-ready");
}

double TimeWork(Child& process, const Job& job) {
  const uint64_t start = MonotonicNanos();
  process.Send(job.work);
  process.AwaitOutput("job-done");
  return static_cast<double>(MonotonicNanos() - start) / 1e9;
}

double Under(const Command& launcher, const Job& job) {
  Child process(launcher + job.command);
  Greet(process, job);
  const double seconds = TimeWork(process, job);
  const Outcome outcome = process.Wait();
  Require(outcome.status == 0, "the job failed: " + outcome.err);
  return seconds;
}

// A time counts only if mlbpf has seen every call, with its whole stack.
void RequireWhole(const Json& process, const Job& job) {
  const int64_t allocations = process["totals"]["allocs"];
  Require(allocations >= job.least_allocations,
          "too few allocations: " + std::to_string(allocations));
  Require(process["dropped_events"] == 0, "mlbpf dropped events");
  for (const Json& site : process["sites"])
    Require(site["stack_truncated"] == false, "a stack was cut");
}

double UnderRun(const Job& job, const Command& options, int64_t& allocations) {
  const TempDir dir;
  const double seconds =
      Under(Command{Mlbpf(), "run", "--json", dir / "report"} + options + Command{"--"}, job);
  const Json process = Json::parse(ReadFile(dir / "report").value())["processes"][0];
  RequireWhole(process, job);
  allocations = process["totals"]["allocs"];
  return seconds;
}

double UnderAttach(const Job& job) {
  Child process(job.command);
  Greet(process, job);
  Attachment attachment(process);
  const double seconds = TimeWork(process, job);
  RequireWhole(attachment.Stop().process(), job);
  return seconds;
}

// Debian 12's memleak compiles against kernel headers. Debian 13's does not, but needs its libc.
Command Memleak() {
  const std::string root =
      UnpackedPackages("bcc", {"libbpf-tools", "libc6", "libelf1t64"}, "trixie");
  const std::string libraries = root + "/usr/lib/x86_64-linux-gnu";
  return {"stdbuf",         "-oL",     libraries + "/ld-linux-x86-64.so.2",
          "--library-path", libraries, root + "/usr/sbin/memleak-libbpf"};
}

double UnderMemleak(const Job& job) {
  Child process(job.command);
  Greet(process, job);
  Child memleak(Memleak() +
                Command{"--pid", std::to_string(process.pid()), "--older", "0", "3600"});
  memleak.AwaitOutput("Tracing outstanding");
  const double seconds = TimeWork(process, job);
  memleak.Signal(SIGINT);
  const Outcome outcome = memleak.Wait();
  Require(outcome.out.find("allocations from stack") != std::string::npos,
          "memleak saw nothing: " + outcome.out + outcome.err);
  return seconds;
}

// The best of five runs, or of as many as start within fifteen seconds.
double Best(const std::function<double()>& run) {
  double best = run();
  double spent = best;
  for (int runs = 1; runs < 5 && spent < 15; ++runs) {
    const double seconds = run();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

// Empty programs at the places where mlbpf probes glibc: its functions' entries and return sites.
double UnderEmptyProbes(const Job& job) {
  Child process(job.command);
  Greet(process, job);
  ProbeOptions options;
  LinkCloser closer;
  Require(ChooseProbeMethods(options, closer).ok(), "uprobes do not work");
  ProbePlanner planner(options);
  LocalElfReader reader;
  FileCatalog files(reader, planner.Query());
  ObjectFile& libc = files.Add(OpenFile(kLibc, O_RDONLY).value(), kLibc, nullptr);

  const bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
  auto settings = OptionsOf<bpf_prog_load_opts>();
  if (options.link_method == LinkMethod::kMulti) {
    settings.expected_attach_type = static_cast<bpf_attach_type>(kUprobeMultiAttachType);
  }
  const Fd program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, "", "GPL", nothing, 2, &settings));
  LinkRequest request = {*options.link_method, process.pid(), libc.fd(), program.get(),
                         program.get()};
  for (const PlannedProbe& planned : planner.Plan(libc).probes) {
    request.points.push_back({planned.file_offset, 0, !planned.probe.has_value()});
  }
  const std::vector<Fd> links = MakeLinks(request).value();
  return TimeWork(process, job);
}

void MeasureThreads(int64_t pairs, Targets& targets) {
  const auto run = [&](const char* threads) {
    return std::stod(Trace({}, {Program("overhead/threads"), threads, std::to_string(pairs)}).out);
  };
  // Close pairs of short runs, since a virtual processor's speed changes from second to second.
  std::vector<double> ratios;
  for (int turn = 0; turn < 21; ++turn) ratios.push_back(run("2") / run("1"));
  std::ranges::sort(ratios);
  const double ratio = ratios[ratios.size() / 2];
  printf("Two busy threads\n");
  targets.Check(
      ratio <= 1.3,
      absl::StrFormat("a call costs %.2f times what it does with one (at most 1.3)", ratio));
}

void Measure(const Job& job, Targets& targets) {
  const TempDir dir;
  int64_t allocations = 0;
  const double alone = Best([&] { return Under({}, job); });
  const double floor = Best([&] { return UnderEmptyProbes(job); });
  const double run = Best([&] { return UnderRun(job, {}, allocations); });
  const double attach = Best([&] { return UnderAttach(job); });
  const double checked = Best([&] { return UnderRun(job, {"--check", "overflow"}, allocations); });
  const double memleak = Best([&] { return UnderMemleak(job); });
  const double valgrind = Best([&] { return Under({"valgrind", "-q"}, job); });
  const double heaptrack = Best([&] { return Under({"heaptrack", "-o", dir / "trace"}, job); });

  printf("%s, %ld allocations\n", job.name, allocations);
  for (const auto& [tool, seconds] : {std::pair{"untraced", alone},
                                      {"empty probes", floor},
                                      {"mlbpf run", run},
                                      {"mlbpf attach", attach},
                                      {"with --check", checked},
                                      {"bcc memleak", memleak},
                                      {"valgrind", valgrind},
                                      {"heaptrack", heaptrack}}) {
    printf("  %-12s %7.2f s %8.1fx %7.2f us added per allocation\n", tool, seconds, seconds / alone,
           (seconds - alone) * 1e6 / static_cast<double>(allocations));
  }
  printf("  run adds %.2f times what empty probes add\n", (run - alone) / (floor - alone));
  if (job.is_real) {
    targets.Check(run < valgrind, absl::StrFormat("run adds %.2f of what valgrind adds (under 1)",
                                                  (run - alone) / (valgrind - alone)));
    const double lead = (memleak - alone) / (run - alone);
    targets.Check(
        lead >= 1.3,
        absl::StrFormat("bcc's memleak adds %.2f times what run adds (at least 1.3)", lead));
  }
  const double share = (attach - alone) / (memleak - alone);
  targets.Check(
      share <= 1.25,
      absl::StrFormat(
          "attach adds %.2f times what bcc's memleak adds (at most 1.25; the aim is below 1)",
          share));
  targets.Check(
      checked <= 1.25 * run,
      absl::StrFormat("--check overflow takes %.2f times as long (at most 1.25)", checked / run));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) try {
  namespace test = mlbpf::test;
  const int64_t size = argc > 1 ? std::stoll(argv[1]) : test::kAllocations;
  test::Targets targets;
  test::Measure({"malloc and free in a loop",
                 {test::Program("overhead/churn")},
                 "0\n",
                 std::to_string(size) + "\n",
                 size},
                targets);
  test::Measure({"SQLite",
                 {"sqlite3", ":memory:"},
                 ".print job-ready\n",
                 absl::Substitute(test::kSql, size / test::kAllocationsPerRow),
                 size,
                 /*is_real=*/true},
                targets);
  test::MeasureThreads(size / 5, targets);
  return targets.status();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
