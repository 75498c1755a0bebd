// Wrong frees are reported before glibc aborts, and legal ones never are.
#include <csignal>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/long_form.h"

namespace mlbpf::test::frees_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

struct Mistake {
  const char* name;
  const char* kind;
  const char* offender;
  const char* first_free;  // Null where there is none.
  const char* allocator;
};

void PrintTo(const Mistake& mistake, std::ostream* out) { *out << mistake.name; }

void ExpectTop(const Json& stack, const char* function) {
  if (function == nullptr) {
    EXPECT_THAT(stack, IsEmpty());
    return;
  }
  ASSERT_GE(stack.size(), 2);
  EXPECT_EQ(stack[0]["function"], function);
}

void ExpectOnly(const Mistake& mistake, const Json& process) {
  ASSERT_EQ(process["errors"].size(), 1) << process["errors"].dump(1);
  const Json& error = process["errors"][0];
  EXPECT_EQ(error["kind"], mistake.kind);
  EXPECT_EQ(error["count"], 1);
  ExpectTop(error["stack"], mistake.offender);
  ExpectTop(error["free_stack"], mistake.first_free);
  ExpectTop(error["alloc_stack"], mistake.allocator);
}

class EachMistake : public testing::TestWithParam<Mistake> {};

TEST_P(EachMistake, IsFoundUnderRun) {
  const Report report = Trace({}, {Program("core/bad_frees"), GetParam().name});
  ExpectOnly(GetParam(), report.process());
  EXPECT_EQ(report.process()["errors"][0]["uncertain"], false);
  EXPECT_NE(report.status, 0);
}

TEST_P(EachMistake, IsFoundUnderAttach) {
  Child target({Program("core/bad_frees"), GetParam().name});
  target.AwaitStep();
  Attachment attachment(target);
  target.Wait();
  const Report report = attachment.Wait();
  // An unknown pointer may be a block from before the attach.
  if (GetParam().allocator == nullptr) {
    EXPECT_THAT(report.process()["errors"], IsEmpty());
    return;
  }
  ExpectOnly(GetParam(), report.process());
  EXPECT_EQ(report.status, 23);
}

INSTANTIATE_TEST_SUITE_P(
    , EachMistake,
    testing::Values(
        Mistake{"twice", "double-free", "cancel_job", "finish_job", "open_job"},
        Mistake{"twice-across-threads", "double-free", "cancel_job", "finish_job", "open_job"},
        Mistake{"after-realloc", "double-free", "cancel_job", "grow_job", "open_job"},
        Mistake{"realloc-after-free", "double-free", "grow_job", "finish_job", "open_job"},
        Mistake{"interior", "invalid-free", "cancel_job", nullptr, "open_job"},
        Mistake{"never-allocated", "invalid-free", "cancel_job", nullptr, nullptr}));

TEST(DoubleFree, TheTextGivesAllThreeLines) {
  const Report report = Trace({}, {Program("core/bad_frees"), "twice"});
  EXPECT_EQ(report.status, 128 + SIGABRT);
  EXPECT_THAT(report.err, HasSubstr("DOUBLE FREE  72 bytes at 0x"));
  for (const auto& [label, tag] :
       {std::pair("freed again", "cancel"), {"first freed", "finish"}, {"allocated", "open"}}) {
    EXPECT_THAT(report.err,
                testing::ContainsRegex(std::string(label) + " +" + tag + "_job +bad_frees.c:" +
                                       std::to_string(LineOf("core/bad_frees.c", tag)) + "\n"));
  }
}

void ExpectNoError(const Report& report) {
  ASSERT_EQ(report.status, 0) << report.out << report.err;
  for (const Json& process : report.json["processes"]) {
    EXPECT_THAT(process["errors"], IsEmpty());
    EXPECT_EQ(process["dropped_events"], 0);
  }
  int64_t allocs = 0;
  for (const Json& site : SitesIn(report.process(), "trade")) {
    allocs += site["allocs"].get<int64_t>();
  }
  EXPECT_GT(allocs, 12 * 400);
}

TEST(LegalCode, IsNeverAccusedUnderRun) {
  for (int run = 0; run < ShortOrLong(4, 20); ++run) {
    const Report report = Trace({}, {Program("core/legal")});
    ExpectNoError(report);
    EXPECT_EQ(report.json["processes"].size(), 2);
  }
}

TEST(LegalCode, NorUnderAttach) {
  for (int run = 0; run < ShortOrLong(2, 5); ++run) {
    Child target({Program("core/legal")});
    target.AwaitStep();
    Attachment attachment(target);
    EXPECT_EQ(target.Wait().status, 0);
    ExpectNoError(attachment.Wait());
  }
}

}  // namespace
}  // namespace mlbpf::test::frees_test
