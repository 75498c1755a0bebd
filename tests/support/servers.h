// Debian's servers, unmodified. They are unpacked under the build directory and never installed,
// because installing one starts it. Each is serving once its constructor returns, and is stopped by
// its destructor.
//
//   Nginx nginx;
//   Child load(nginx.Load());  // Until it goes out of scope.
//   Attachment attachment({std::to_string(nginx.pid())});
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

// Downloads the packages once, and gives the directory build/packages/NAME that holds their files.
// `suite` names a Debian release other than this system's, as in "trixie".
std::string UnpackedPackages(const std::string& name, const std::vector<std::string>& packages,
                             const std::string& suite = "");

// On a free port of the loopback interface.
class Nginx {
 public:
  explicit Nginx(int workers = 2);
  ~Nginx();

  pid_t pid() const { return master_.pid(); }
  std::vector<pid_t> workers() const;
  int port() const { return port_; }
  // Keeps four connections busy for that long.
  Command Load(int seconds = 900) const;
  // How many requests it has served, counting this question.
  int64_t Requests() const;

 private:
  TempDir dir_;
  int port_;
  Child master_;
};

// On a Unix socket, and without persistence.
class Redis {
 public:
  // `options` are the server's, as in {"--loadmodule", path}. `launcher` goes before its command,
  // as in {Mlbpf(), "run", "--"}; then process() is the launcher.
  explicit Redis(const Command& options = {}, const Command& launcher = {});

  Child& process() { return process_; }
  pid_t pid() const { return pid_; }
  std::string socket() const { return dir_ / "socket"; }
  // Call({"SET", "key", "value"}) gives "OK".
  std::string Call(const Command& words) const;
  Command Client(const Command& words) const;
  // redis-benchmark, as in Load({"-t", "set", "-n", "100000", "-r", "1000000", "-P", "64"}).
  Command Load(const Command& options) const;
  // Shuts it down in order, and waits.
  Outcome Stop();

 private:
  TempDir dir_;
  Child process_;
  pid_t pid_ = 0;
};

// On a Unix socket, with pgbench's tables. It refuses to be root, and so runs as nobody.
class Postgres {
 public:
  Postgres();
  ~Postgres();

  pid_t pid() const { return postmaster_.pid(); }
  // Keeps two connections busy.
  Command Load() const;

 private:
  TempDir dir_;
  Child postmaster_;
};

}  // namespace mlbpf::test
