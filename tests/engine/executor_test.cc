// The order in which an executor runs its tasks.

#include "src/engine/executor.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(Executor, ATaskMayGoFirst) {
  const std::shared_ptr<Executor> executor = ThreadExecutor(1);
  std::string order;
  executor->Submit([&] { order += 'a'; });
  executor->Submit([&] { order += 'b'; });
  internal::SubmitFirst(*executor, [&] { order += 'c'; });
  while (executor->RunOne()) {
  }
  EXPECT_EQ(order, "cab");
}

}  // namespace
}  // namespace pipeline::testing
