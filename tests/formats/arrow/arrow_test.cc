// ReadArrow(), with batches that no Parquet reader would give.

#include <array>
#include <atomic>
#include <utility>

#include "src/formats/arrow/arrow_abi.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;

// One column of lists, with an offset at every level. Its rows are [4], null
// and [6, 7].
class ArrowTest : public ::testing::Test {
 protected:
  Dataset Read(std::vector<int64_t> row_groups, int batches_per_group,
               const ReadArrowOptions& options = {
                   .defaults = {{"x", int64_t{0}}}}) {
    const auto open = [this, batches_per_group](int64_t,
                                                int64_t) -> ArrowBatches {
      ++opened_;
      return [this, left = batches_per_group](ArrowSchema* schema,
                                              ArrowArray* batch) mutable {
        if (left-- == 0) return false;
        *schema = root_type_;
        auto* own = new OwnChild{this, list_};
        *batch = root_;
        batch->children = &own->pointer;
        batch->private_data = own;
        ++unreleased_;
        return true;
      };
    };
    return ReadArrow({{"table", file_size_, std::move(row_groups)}}, root_type_,
                     open, options);
  }

  void set_file_size(int64_t size) { file_size_ = size; }
  int opened() const { return opened_; }
  int unreleased() const { return unreleased_; }

 private:
  // A reader may move a batch's child out, so no two batches share one.
  struct OwnChild {
    ArrowTest* test;
    ArrowArray child;
    ArrowArray* pointer = &child;
  };

  static void Forget(ArrowSchema* schema) { schema->release = nullptr; }
  static void Release(ArrowArray* array) {
    const std::unique_ptr<OwnChild> own(
        static_cast<OwnChild*>(array->private_data));
    --own->test->unreleased_;
    array->release = nullptr;
  }

  ArrowSchema item_type_ = {"l",     "item",  nullptr, 0,      0,
                            nullptr, nullptr, Forget,  nullptr};
  ArrowSchema* item_types_ = &item_type_;
  ArrowSchema list_type_ = {"+l",         "x",     nullptr, 0,      1,
                            &item_types_, nullptr, Forget,  nullptr};
  ArrowSchema* list_types_ = &list_type_;
  ArrowSchema root_type_ = {"+s",         "",      nullptr, 0,      1,
                            &list_types_, nullptr, Forget,  nullptr};

  std::array<int64_t, 8> numbers_ = {0, 1, 2, 3, 4, 5, 6, 7};
  std::array<int32_t, 6> offsets_ = {0, 1, 3, 4, 5, 7};
  uint8_t valid_ = 0b10111;
  std::array<const void*, 2> item_buffers_ = {nullptr, numbers_.data()};
  std::array<const void*, 2> list_buffers_ = {&valid_, offsets_.data()};
  const void* no_buffer_ = nullptr;
  ArrowArray item_ = {
      7, 0, 1, 2, 0, item_buffers_.data(), nullptr, nullptr, nullptr, nullptr};
  ArrowArray* items_ = &item_;
  ArrowArray list_ = {
      4, -1, 1, 2, 1, list_buffers_.data(), &items_, nullptr, nullptr, nullptr};
  ArrowArray root_ = {3,           0,       1,       1,       1,
                      &no_buffer_, nullptr, nullptr, Release, nullptr};
  int64_t file_size_ = 100;
  std::atomic<int> opened_ = 0;
  std::atomic<int> unreleased_ = 0;
};

TEST_F(ArrowTest, HeedsOffsetsAndReleasesEveryBatch) {
  const Outcome outcome = RunPass(Read({6, 0}, 2));
  EXPECT_EQ(outcome.elements.size(), 6);
  EXPECT_THAT(outcome.Ints(), ElementsAre(4, 6, 7, 4, 6, 7));
  EXPECT_TRUE(IsError(RunPass(Read({3}, 1, {})).error, Code::kInvalidArgument,
                      {"'table', record 1", "null"}));
  RunPass(Read(std::vector<int64_t>(40, 30), 10).Shuffle(1).Take(5));
  EXPECT_EQ(unreleased(), 0);
}

TEST_F(ArrowTest, GivesOneOrderWhetherOrNotRowGroupsFit) {
  // A footer that claims 48 MB for each row group of 30 rows.
  set_file_size(int64_t{48'000'000} * 3);
  const Dataset shuffled = Read({30, 30, 30}, 10).Shuffle(2);
  const Outcome whole = RunPass(shuffled);
  EXPECT_EQ(opened(), 3);
  EXPECT_EQ(whole.elements.size(), 90);
  EXPECT_EQ(RunPass(shuffled, {.memory = 64 << 20}).Ints(), whole.Ints());
  EXPECT_GT(opened(), 6);
  EXPECT_EQ(unreleased(), 0);
}

TEST_F(ArrowTest, ReportsRowGroupsOfAnotherSize) {
  EXPECT_TRUE(IsError(RunPass(Read({4}, 1)).error, Code::kDataLoss,
                      {"fewer than the 4"}));
  EXPECT_TRUE(IsError(RunPass(Read({2}, 1)).error, Code::kDataLoss,
                      {"more than the 2"}));
  EXPECT_TRUE(IsError(RunPass(Read({3}, 2)).error, Code::kDataLoss,
                      {"more than the 3"}));
  EXPECT_TRUE(Fails([&] { return Read({-1}, 1); }, Code::kDataLoss,
                    {"declares -1 rows"}));
}

}  // namespace
}  // namespace pipeline::testing
