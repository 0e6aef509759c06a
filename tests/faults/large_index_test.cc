// An index that is too large to hold is read from its file, which may change.

#include <filesystem>

#include "src/readers/record_index.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using internal::RecordIndex;

TEST(LargeIndex, AnswersAsAHeldOneUntilItsFileChanges) {
  constexpr int64_t kRecords = 50'000;  // Several parts of a scan.
  std::vector<internal::FileIndex> files(2);
  for (int64_t i = 0; i < kRecords; ++i) {
    files[i % 2].Add({i / 2, 10 * i, {i / 100, i / 100 * 1000}}, i % 2 == 1);
  }
  const TempFolder folder;
  const std::string path = folder / "index";
  WriteFile(path, RecordIndex::Encode(files, 7));
  EXPECT_FALSE(RecordIndex::Load(path, 2, 8, 0));
  const RecordIndex held = *RecordIndex::Load(path, 2, 7);
  const RecordIndex large = *RecordIndex::Load(path, 2, 7, 0);
  const auto find = [](const RecordIndex& index, int64_t record) {
    const auto [file, at, end] = index.Find(record);
    return std::vector<int64_t>{file, at.record, at.offset, at.frame.offset,
                                end};
  };
  for (int64_t record = 0; record < kRecords; record += 97) {
    ASSERT_EQ(find(large, record), find(held, record));
  }
  large.Save(folder / "copy");
  EXPECT_EQ(ReadFile(folder / "copy"), ReadFile(path));

  EXPECT_FALSE(large.HasChanged());
  std::filesystem::resize_file(path, 100);
  EXPECT_TRUE(large.HasChanged());
  for (const int64_t record : {int64_t{0}, kRecords - 1}) {
    EXPECT_TRUE(Fails([&] { large.Find(record); }, Code::kFailedPrecondition));
  }
  EXPECT_THAT(find(held, kRecords - 1),
              ::testing::ElementsAre(1, 24'999, 499'990, 499'000, INT64_MAX));
}

}  // namespace
}  // namespace pipeline::testing
