// Verdicts on given figures, for the causes that no test can plant reliably on
// a busy machine. tests/report/test_verdict.py plants the others.

#include "pipeline/stats.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::HasSubstr;

// A loop that spent nine seconds of ten waiting for `op`.
LoaderStats WaitingFor(OpStats op) {
  op.awaited_seconds = 9;
  return {.elements = 100,
          .wait_seconds = 9,
          .loop_seconds = 10,
          .threads = 8,
          .cpu_seconds = op.cpu_seconds,
          .driver_seconds = op.driver_seconds,
          .ops = {op}};
}

TEST(Verdict, NamesACallbackThatWaitsForItsLock) {
  const Verdict verdict = WaitingFor({.name = "Map",
                                      .kind = OpKind::kCallback,
                                      .concurrency = 1,
                                      .cpu_seconds = 1,
                                      .lock_seconds = 8})
                              .verdict();
  EXPECT_EQ(verdict.limit, Limit::kOp);
  EXPECT_EQ(verdict.op, "Map");
  EXPECT_THAT(verdict.text, HasSubstr("in Python is the GIL"));
}

TEST(Verdict, NamesTheDriverOnceItHasMoreThanAThreadsShare) {
  OpStats op = {.name = "Shuffle", .cpu_seconds = 40, .driver_seconds = 10};
  const Verdict verdict = WaitingFor(op).verdict();
  EXPECT_EQ(verdict.limit, Limit::kDriver);
  EXPECT_EQ(verdict.op, "Shuffle");
  EXPECT_THAT(verdict.text, HasSubstr("More threads will not help"));
  op.driver_seconds = 2;
  EXPECT_EQ(WaitingFor(op).verdict().limit, Limit::kOp);
}

}  // namespace
}  // namespace pipeline::testing
