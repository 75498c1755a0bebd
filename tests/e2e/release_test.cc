// The static program and its packages, and what works where BPF does not.
#include <sys/utsname.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::release_test {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string StaticMlbpf() { return BuildPath("static/mlbpf"); }

class OneFile : public testing::Test {
 protected:
  OneFile() {
    for (const char* folder : {"proc", "sys"}) fs::create_directory(root_ / folder);
    fs::copy(StaticMlbpf(), root_ / "mlbpf");
  }

  Outcome InRoot(const Command& arguments) const {
    const std::string script =
        R"(mount -o rbind /proc "$0/proc" && mount -o rbind /sys "$0/sys" && exec chroot "$0" /mlbpf "$@")";
    return Execute(Command{"unshare", "--mount", "sh", "-c", script, root_.path()} + arguments);
  }

  void ExpectLeakNamed(const Command& compiler) const {
    RunTool(compiler + Command{"-g", SourcePath("examples/leaky.c"), "-o", root_ / "leaky"});
    const Outcome outcome = InRoot({"run", "--", "/leaky"});
    EXPECT_EQ(outcome.status, 23) << outcome.err;
    EXPECT_THAT(outcome.err, ContainsRegex("nothing points to them\n  draft_invoice +leaky.c:14"));
  }

  const TempDir root_;
};

TEST_F(OneFile, NamesALineInARootThatHoldsNothingElse) {
  ExpectLeakNamed({"gcc", "-static"});
  EXPECT_LT(fs::file_size(StaticMlbpf()), 40 << 20);
}

TEST_F(OneFile, NamesALineOnMusl) {
  RunTool({"install", "-D", "/lib/ld-musl-x86_64.so.1", root_ / "lib/ld-musl-x86_64.so.1"});
  ExpectLeakNamed({"musl-gcc"});
}

TEST_F(OneFile, FindsTheLeakOfAProgramOfDebian11And13) {
  for (const std::string suite : {"bullseye", "trixie"}) {
    RunTool({"sh", "-c", R"(rm -rf "$0"/lib* "$0"/usr)", root_.path()});
    const std::string files =
        UnpackedPackages("programs-" + suite, {"libc6", "perl-base", "libcrypt1"}, suite);
    RunTool({"cp", "-a", files + "/.", root_.path()});
    for (const char* folder : {"lib", "lib64"}) {
      if (!fs::exists(root_ / folder)) fs::create_symlink(StrCat("usr/", folder), root_ / folder);
    }
    ASSERT_TRUE(WriteFile(root_ / "empty.pl", "1;").ok());
    const Outcome outcome = InRoot({"run", "--", "/usr/bin/perl", "/empty.pl"});
    EXPECT_EQ(outcome.status, 23) << suite << outcome.err;
    EXPECT_THAT(outcome.err,
                AllOf(HasSubstr(", exact: "), ContainsRegex("\n  Perl_[a-z_]+ +perl\\+0x")));
  }
}

TEST_F(OneFile, AsksGetentForWhatTheFilesLack) {
  fs::create_directory(root_ / "bin");
  ASSERT_TRUE(
      WriteFile(root_ / "bin/getent",
                "#!/bin/sh\n[ \"$*\" = 'group staff-in-ldap' ] && echo staff-in-ldap:*:77:\n")
          .ok());
  fs::permissions(root_ / "bin/getent", fs::perms::owner_all);
  ASSERT_TRUE(WriteFile(root_ / "config", "").ok());
  const auto check = [&](const char* group) {
    return Execute({"env", "PATH=" + root_ / "bin", StaticMlbpf(), "--all-pids", "--check-config",
                    "--config", root_ / "config", "--group", group})
        .status;
  };
  EXPECT_EQ(check("root"), 0);
  EXPECT_EQ(check("staff-in-ldap"), 0);
  EXPECT_EQ(check("nobody-has-this"), 2);
}

TEST(Packages, AreTheSameEachTimeAndNeedNoLibrary) {
  const TempDir first, second;
  const Command names = {"mlbpf.deb", "mlbpf.rpm", "mlbpf.tar.gz", "mlbpf.oci.tar"};
  for (const TempDir* folder : {&first, &second}) {
    RunTool(Command{"env", "-C", folder->path(), SourcePath("packaging/package.sh"), BuildPath(""),
                    BuildPath("")} +
            names);
  }
  for (const std::string& name : names)
    EXPECT_EQ(Execute({"cmp", first / name, second / name}).out, "");
  EXPECT_THAT(RunTool({"dpkg-deb", "-f", first / "mlbpf.deb", "Depends"}),
              testing::ElementsAre("passwd"));
  EXPECT_THAT(
      Execute({"rpm", "-qp", "--dbpath", first / "db", "--requires", first / "mlbpf.rpm"}).out,
      AllOf(HasSubstr("rpmlib("), Not(HasSubstr(".so"))));
  EXPECT_THAT(Execute({"tar", "-tf", first / "mlbpf.tar.gz"}).out,
              AllOf(HasSubstr("/bin/mlbpf\n"), HasSubstr("/licenses/libbpf\n"),
                    HasSubstr("/licenses/LGPL-2.1\n")));
}

TEST(PlainCMake, NamesAMissingDependency) {
  const TempDir build;
  const Outcome outcome = Execute({"cmake", "-S", SourcePath(""), "-B", build.path(), "-G", "Ninja",
                                   "-DCMAKE_IGNORE_PATH=/usr/include;/include"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("Could NOT find ZLIB|mlbpf needs CLI11"));
}

TEST(WhoAProcessIs, ItHasAHostAUserAndAnInnerPid) {
  if (!InOwnPidNamespace()) return;
  const Report report =
      Trace({}, {"unshare", "--pid", "--fork", "setpriv", "--reuid=1", "/bin/true"});
  utsname machine = {};
  uname(&machine);
  EXPECT_EQ(report.json["host"], machine.nodename);
  EXPECT_EQ(report.process("true")["user"], RunTool({"id", "-un", "1"}).at(0));
  EXPECT_EQ(report.process("true")["inner_pid"], 1);
  EXPECT_EQ(report.process()["inner_pid"], report.process()["pid"]);
  EXPECT_THAT(Execute({Mlbpf(), "inspect", "--container", "none-has-this-name"}).err,
              HasSubstr("no process has the container none-has-this-name"));
}

TEST(WithoutBpf, DoctorNamesTheFlagThatIsMissing) {
  if (!InOwnPidNamespace()) return;
  const Command doctor = {"env", "container=podman", Mlbpf(), "doctor"};
  const Outcome limited = Execute(doctor);
  EXPECT_EQ(limited.status, 0);
  EXPECT_THAT(limited.out, HasSubstr("Add --pid=host"));
  EXPECT_THAT(Execute(Command{Program("release/without_bpf")} + doctor).out,
              HasSubstr("--security-opt seccomp=unconfined"));
  EXPECT_THAT(Execute(Command{"setpriv", "--bounding-set=-sys_ptrace,-setuid"} + doctor).out,
              AllOf(HasSubstr("add --cap-add SYS_PTRACE\n"), HasSubstr("add --cap-add SETUID\n")));
}

TEST(WithoutBpf, TheServiceRunsOnWalksAloneAndSaysSo) {
  if (!InOwnPidNamespace()) return;
  const TempDir files;
  const Credentials credentials;
  std::optional<Child> leaker(Command{Program("guest/forgetful")});
  leaker->AwaitStep();
  Child service(Command{Program("release/without_bpf")} + ServiceIn(files) + credentials.Listen() +
                Command{"--include", "name:forgetful", "--interval", "1s"});
  service.AwaitOutput("The service runs on walks alone");
  service.AwaitOutput("): LEAK  ");
  EXPECT_THAT(
      service.err(),
      ContainsRegex("forgetful [^\n]*: LEAK  [0-9.]+ MiB in [0-9,]+ blocks of 4,0[0-9]+ bytes"));
  const auto ask = [&](const Command& arguments) {
    return Execute(Command{Mlbpf()} + arguments + Command{"--connect", files / "mlbpf.sock"});
  };
  EXPECT_THAT(ask({"status"}).out, HasSubstr("it runs on walks alone"));
  EXPECT_THAT(ask({"ctl", "add", StrCat(leaker->pid())}).err, HasSubstr("can only be walked"));
  EXPECT_EQ(Execute(credentials.Curl() + Command{UrlOf(service) + "/healthz"}).out, "ok\n");
  EXPECT_THAT(Execute(credentials.Curl() + Command{"--oauth2-bearer", Credentials::kReadToken,
                                                   UrlOf(service) + "/metrics"})
                  .out,
              HasSubstr("\nmlbpf_probes_unavailable 1\n"));

  leaker.reset();
  ask({"snapshot"});
  const Outcome last = ask({"report", "--json", "-"});
  const Report report{last, Json::parse(last.out)};
  EXPECT_EQ(report.status, 23);
  EXPECT_EQ(report.process("forgetful")["ended"], true);
  EXPECT_EQ(ask({"ctl", "quit"}).status, 0);
}

}  // namespace
}  // namespace mlbpf::test::release_test
