// Where tests find the program, their targets and scratch space.
#pragma once

#include <string>

namespace mlbpf::test {

std::string SourcePath(const std::string& relative);
std::string BuildPath(const std::string& relative);
inline std::string Mlbpf() { return BuildPath("mlbpf"); }
// Program("stacks/deep") is built from tests/programs/stacks/deep.c.
inline std::string Program(const std::string& name) { return BuildPath("tests/programs/" + name); }

// The number of the line in a file under tests/programs that ends with the comment "// @TAG" or "#
// @TAG".
int LineOf(const std::string& source, const std::string& tag);

class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace mlbpf::test
