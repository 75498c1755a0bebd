#include "tests/support/servers.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

constexpr char kNginxConfig[] = R"(
daemon off;
worker_processes $0;
pid nginx.pid;
error_log stderr notice;
events {}
http {
  access_log off;
  client_body_temp_path temp;
  fastcgi_temp_path temp;
  proxy_temp_path temp;
  scgi_temp_path temp;
  uwsgi_temp_path temp;
  server {
    listen 127.0.0.1:$1 reuseport;
    location / { return 200 "hello\n"; }
    location /status { stub_status; }
  }
}
)";

// A server must not outlive a test that is killed.
const Command kEndWithParent = {"setpriv", "--pdeathsig", "TERM"};

// Applies bind or connect to a new socket.
Fd LoopbackSocket(int (*action)(int, const sockaddr*, socklen_t), int port) {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (action(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error(ErrnoError("loopback socket").ToString());
  }
  return fd;
}

int FreePort() {
  sockaddr_in address = {};
  socklen_t size = sizeof address;
  getsockname(LoopbackSocket(bind, 0).get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

Command NginxCommand(const TempDir& dir, int workers, int port) {
  const std::string root = UnpackedPackages("nginx", {"nginx", "libpcre2-8-0"});
  WriteFile(dir / "nginx.conf", absl::Substitute(kNginxConfig, workers, port)).IgnoreError();
  return kEndWithParent + Command{"env",
                                  "LD_LIBRARY_PATH=" + root + "/usr/lib/x86_64-linux-gnu",
                                  root + "/usr/sbin/nginx",
                                  "-p",
                                  dir.path(),
                                  "-c",
                                  "nginx.conf",
                                  "-e",
                                  "stderr"};
}

Command RedisTool(const std::string& name) {
  const std::string root = UnpackedPackages("redis", {"redis-server", "redis-tools", "liblzf1"});
  return {"env", "LD_LIBRARY_PATH=" + root + "/usr/lib/x86_64-linux-gnu",
          root + "/usr/bin/" + name};
}

Command PostgresTool(const std::string& name) {
  const std::string root = UnpackedPackages(
      "postgresql",
      {"postgresql-15", "libpq5", "libicu72", "libldap-2.5-0", "libsasl2-2", "libxml2"});
  // It keeps the right to read the build directory.
  return {"setpriv",
          "--reuid=65534",
          "--regid=65534",
          "--clear-groups",
          "--securebits=+no_setuid_fixup",
          "--inh-caps=+dac_override",
          "--ambient-caps=+dac_override",
          "--pdeathsig=TERM",
          "env",
          "LC_ALL=C",
          "LD_LIBRARY_PATH=" + root + "/usr/lib/x86_64-linux-gnu",
          root + "/usr/lib/postgresql/15/bin/" + name};
}

Command PostgresCommand(const TempDir& dir) {
  RunTool(PostgresTool("initdb") + Command{"--no-sync", "--username=postgres", dir / "data"});
  return PostgresTool("postgres") +
         Command{"-D", dir / "data", "-k", dir.path(),           "-h", "", "-F",
                 "-c", "jit=off",    "-c", "shared_buffers=16MB"};
}

}  // namespace

std::string UnpackedPackages(const std::string& name, const std::vector<std::string>& packages,
                             const std::string& suite) {
  std::string directory = BuildPath("packages/" + name);
  if (!std::filesystem::exists(directory)) {
    RunTool(Command{SourcePath("scripts/unpack_packages.sh"), directory, suite} + packages);
  }
  return directory;
}

Nginx::Nginx(int workers) : port_(FreePort()), master_(NginxCommand(dir_, workers, port_)) {
  master_.AwaitOutput("start worker process ");
  Await("nginx's workers", [&] { return std::ssize(this->workers()) == workers; });
  Requests();
}

Nginx::~Nginx() {
  master_.Signal(SIGTERM);
  master_.Wait();
}

std::vector<pid_t> Nginx::workers() const {
  std::istringstream children(*ReadFile(absl::Substitute("/proc/$0/task/$0/children", pid())));
  return {std::istream_iterator<pid_t>(children), {}};
}

Command Nginx::Load(int seconds) const {
  return kEndWithParent + Command{"wrk", "-t1", "-c4", "-d" + std::to_string(seconds),
                                  absl::Substitute("http://127.0.0.1:$0/", port_)};
}

int64_t Nginx::Requests() const {
  const Fd connection = LoopbackSocket(connect, port_);
  WriteAll(connection.get(), "GET /status HTTP/1.0\r\n\r\n").IgnoreError();
  const std::string page = ReadAll(connection.get()).value();
  // "server accepts handled requests\n 7 7 120"
  std::istringstream figures(page.substr(page.find('\n', page.find("requests"))));
  int64_t accepted = 0, handled = 0, requests = 0;
  figures >> accepted >> handled >> requests;
  return requests;
}

Redis::Redis(const Command& options, const Command& launcher)
    : process_(launcher + kEndWithParent + RedisTool("redis-server") +
               Command{"--port", "0", "--unixsocket", socket(), "--dir", dir_.path(), "--pidfile",
                       dir_ / "pid", "--save", ""} +
               options) {
  process_.AwaitOutput("ready to accept connections");
  pid_ = std::stoi(ReadFile(dir_ / "pid").value());
}

std::string Redis::Call(const Command& words) const {
  const Outcome reply = Execute(Client(words));
  return std::string(absl::StripAsciiWhitespace(reply.out + reply.err));
}

Command Redis::Client(const Command& words) const {
  return RedisTool("redis-cli") + Command{"-s", socket()} + words;
}

Command Redis::Load(const Command& options) const {
  return RedisTool("redis-benchmark") + Command{"-q", "-s", socket()} + options;
}

Outcome Redis::Stop() {
  Call({"SHUTDOWN", "NOSAVE"});
  return process_.Wait();
}

Postgres::Postgres() : postmaster_(PostgresCommand(dir_)) {
  postmaster_.AwaitOutput("ready to accept connections");
  RunTool(PostgresTool("pgbench") +
          Command{"-h", dir_.path(), "-U", "postgres", "--initialize", "postgres"});
}

Postgres::~Postgres() {
  postmaster_.Signal(SIGQUIT);
  postmaster_.Wait();
}

Command Postgres::Load() const {
  return PostgresTool("pgbench") +
         Command{"-h", dir_.path(), "-U", "postgres", "--client=2", "--time=900", "postgres"};
}

}  // namespace mlbpf::test
