#include "tests/support/pid_namespace.h"

#include <unistd.h>

#include <filesystem>

#include "gtest/gtest.h"
#include "tests/support/child.h"

namespace mlbpf::test {

bool InOwnPidNamespace() {
  if (getpid() == 1 && std::getenv("MLBPF_OWN_NAMESPACE") != nullptr) return true;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const Outcome inside =
      Execute({"env", "MLBPF_OWN_NAMESPACE=1", "unshare", "--pid", "--fork", "--mount-proc",
               "--kill-child", std::filesystem::read_symlink("/proc/self/exe"),
               std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()});
  EXPECT_NE(inside.out.find("[  PASSED  ] 1 test."), std::string::npos) << inside.out << inside.err;
  return false;
}

void EnterOwnPidNamespace(char** argv) {
  if (getpid() == 1 && std::getenv("MLBPF_OWN_NAMESPACE") != nullptr) return;
  std::vector<const char*> words = {"env",    "MLBPF_OWN_NAMESPACE=1", "unshare",     "--pid",
                                    "--fork", "--mount-proc",          "--kill-child"};
  do words.push_back(*argv);
  while (*argv++ != nullptr);
  execvp(words[0], const_cast<char**>(words.data()));
  throw std::runtime_error("cannot run unshare");
}

}  // namespace mlbpf::test
