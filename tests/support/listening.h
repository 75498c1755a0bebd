// For tests of mlbpf on a TCP port.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <stdexcept>
#include <string>

#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {

// Two tokens, and a self-signed certificate for one address.
class Credentials {
 public:
  static constexpr char kToken[] = "steering-token";
  static constexpr char kReadToken[] = "reading-token";

  explicit Credentials(const std::string& address = "127.0.0.1") {
    // As an editor on Windows saves it.
    WriteFile(token(), std::string("\xef\xbb\xbf") + kToken + "\r\n").IgnoreError();
    WriteFile(read_token(), kReadToken).IgnoreError();
    RunTool({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=mlbpf",
             "-addext", "subjectAltName=IP:" + address, "-keyout", key(), "-out", certificate()});
  }

  std::string token() const { return files_ / "token"; }
  std::string read_token() const { return files_ / "read-token"; }
  std::string certificate() const { return files_ / "cert.pem"; }
  std::string key() const { return files_ / "key.pem"; }

  Command Listen(const std::string& address = "127.0.0.1:0") const {
    return {"--listen",   address,      "--token-file", token(),     "--read-token-file",
            read_token(), "--tls-cert", certificate(),  "--tls-key", key()};
  }
  Command Connect(const std::string& url) const {
    return {"--connect", url, "--token-file", token(), "--tls-ca", certificate()};
  }
  // It sends no token by itself.
  Command Curl() const { return {"curl", "-sS", "--noproxy", "*", "--cacert", certificate()}; }

 private:
  TempDir files_;
};

// Waits until mlbpf says where it listens.
inline std::string UrlOf(Child& mlbpf) {
  const std::string words = "Listening on ";
  mlbpf.AwaitOutput(words);
  const std::string log = mlbpf.err();
  const size_t start = log.find(words) + words.size();
  return log.substr(start, log.find('\n', start) - start);
}

inline int PortOf(const std::string& url) { return std::stoi(url.substr(url.rfind(':') + 1)); }

inline Fd ConnectToLoopback(int port) {
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error(ErrnoError("cannot connect").ToString());
  }
  return fd;
}

}  // namespace mlbpf::test
