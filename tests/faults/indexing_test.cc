// Building an index, with each of its allocations failing in turn.

#include <cstdlib>
#include <filesystem>

#include "pipeline/index.h"
#include "tests/faults/injection.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(Indexing, SurvivesAnyFailedAllocation) {
  const TempFolder folder;
  setenv("INFEED_INDEX_DIR", (folder / "indexes/").c_str(), 1);
  const int64_t before = TimesInjected(Failure::kAllocation);
  int64_t failures = 0;
  for (; TimesInjected(Failure::kAllocation) == before + failures; ++failures) {
    std::filesystem::remove_all(folder / "data");
    const Dataset dataset =
        ReadTFRecord(WriteTokenShards(folder / "data/d", {10}, 0))
            .ShuffleGlobal();
    Inject({.after = failures});
    try {
      BuildIndex(dataset, {.threads = 1});
    } catch (const std::bad_alloc&) {
      StopInjecting();
    } catch (const Error& error) {
      StopInjecting();
      EXPECT_EQ(error.code(), Code::kResourceExhausted) << error.what();
    }
    StopInjecting();
    ASSERT_EQ(BuildIndex(dataset).records, 10);
  }
  EXPECT_GT(failures, 50);
}

}  // namespace
}  // namespace pipeline::testing
