// Columns in both layouts: making them, reading them, and moving their rows.

#include <array>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "src/data/block.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using internal::Block;
using internal::BlockBuilder;
using internal::Column;
using internal::ColumnBuilder;
using internal::ColumnView;

template <typename T>
std::shared_ptr<const std::vector<T>> SharedCount(size_t size, T first = 0) {
  auto values = std::make_shared<std::vector<T>>(size);
  std::iota(values->begin(), values->end(), first);
  return values;
}

Block BlockOfColumn(const Field& field, Column column) {
  Block block(internal::MakeSchema({field}));
  block.addresses.resize(column.rows());
  block.columns[0] = std::move(column);
  return block;
}

// Rows of `width` int32s, which count up from `first`.
Block CountingBlock(size_t rows, int64_t width, int32_t first = 0) {
  const Field field = {"x", DType::kInt32, {width}};
  const auto values = SharedCount<int32_t>(rows * width, first);
  ColumnBuilder builder(field, rows);
  builder.SetStrided(values->data(), width * 4, field.shape);
  builder.Keep(values);
  return BlockOfColumn(field, builder.Finish());
}

std::vector<int32_t> FirstOfEachRow(const Block& block) {
  block.Verify();
  std::vector<int32_t> values;
  for (size_t row = 0; row < block.rows(); ++row) {
    values.push_back(
        block.FaultAt(row) != nullptr ? -1 : block.view(0).value<int32_t>(row));
  }
  return values;
}

TEST(Column, StridedRowsAreSlicedWithoutCellsOrCopies) {
  const Block block = CountingBlock(100, 3);
  const Block slice = internal::Slice(block, 10, 13);
  EXPECT_EQ(FirstOfEachRow(slice), (std::vector{30, 33, 36}));
  EXPECT_EQ(slice.view(0).data(0), block.view(0).data(10));
  EXPECT_EQ(slice.columns[0].cell_bytes(), 0);
  EXPECT_EQ(slice.columns[0].value_bytes(), 36);
  EXPECT_TRUE(slice.view(0).pointers().AreContiguous(12));
  EXPECT_FALSE(slice.view(0).pointers().AreContiguous(8));
}

TEST(Column, AStrideMayBeNegative) {
  const Field field = {"x", DType::kInt32};
  const auto values = SharedCount<int32_t>(9);
  ColumnBuilder builder(field, 3);
  builder.SetStrided(&values->back(), -8, {});
  builder.Keep(values);
  Block block = BlockOfColumn(field, builder.Finish());
  EXPECT_FALSE(block.view(0).pointers().AreContiguous(4));
  block.AppendTombstone({}, {});
  EXPECT_EQ(FirstOfEachRow(block), (std::vector{8, 6, 4, -1}));
}

TEST(Column, EachRowHasItsOwnShape) {
  const Field field = {"x", DType::kInt16, {2, -1, 3, -1}};
  const std::vector<Shape> shapes = {{2, 1, 3, 4}, {2, 0, 3, 7}, {2, 5, 3, 1}};
  ColumnBuilder builder(field, 3);
  for (const size_t row : {2, 0, 1}) {
    auto* out = reinterpret_cast<int16_t*>(builder.Allocate(row, shapes[row]));
    if (row != 1) out[5] = static_cast<int16_t>(row + 1);
  }
  const Column column = builder.Finish();
  EXPECT_EQ(column.value_bytes(), (24 + 30) * 2);
  const Column slice = column.Slice(1, 3);
  const ColumnView view(field, slice);
  EXPECT_EQ(view.shape(0), shapes[1]);
  EXPECT_EQ(view.shape(1), shapes[2]);
  EXPECT_EQ(view.size(1), 30);
  EXPECT_EQ(view.length(0, 3), 7);
  EXPECT_EQ(view.value<int16_t>(1, 5), 3);
}

TEST(Column, ViewsThatLieEndToEndBecomeStrided) {
  const Field field = {"x"};
  const std::string_view text = "abcdefg";
  for (const size_t last : {2, 3}) {
    ColumnBuilder builder(field, 0);
    builder.SetBytes(builder.AddRow(), text.substr(0, 2));
    builder.SetBytes(builder.AddRow(), text.substr(2, 2));
    builder.SetBytes(builder.AddRow(), text.substr(4, last));
    const Column column = builder.Finish();
    EXPECT_EQ(column.cell_bytes() == 0, last == 2);
    EXPECT_EQ(ColumnView(field, column).bytes(2), text.substr(4, last));
  }
}

TEST(Column, KeepsAliveWhatItViewsAndNothingElse) {
  const Field field = {"x"};
  internal::Buffer buffer = internal::AllocateBuffer(1000);
  const std::weak_ptr<const void> watch = buffer.owner;
  std::fill_n(buffer.data, 1000, 'a');
  ColumnBuilder builder(field, 2);
  for (const size_t row : {0, 1}) {
    builder.SetBytes(row, {buffer.data + 500 * row, 3});
    builder.Keep(buffer);
  }
  Block block = BlockOfColumn(field, builder.Finish());
  buffer = {};
  EXPECT_FALSE(watch.expired());
  EXPECT_EQ(block.columns[0].pinned_bytes(), 1000);
  internal::Compact(block, *std::make_shared<internal::BufferPool>(0));
  EXPECT_TRUE(watch.expired());
  EXPECT_EQ(block.columns[0].pinned_bytes(), 6);
  EXPECT_EQ(block.view(0).bytes(1), "aaa");
}

TEST(Column, CopiesTheBytesOfStringArrays) {
  const Field field = {"x", DType::kString, {-1}};
  ColumnBuilder builder(field, 2);
  for (const size_t row : {0, 1}) {
    std::string text = "word";
    const std::array<std::string_view, 2> views = {text, "a"};
    builder.Copy(row, views.data(), Shape{2});
    text[0] = 'l';
  }
  const Column column = builder.Finish();
  EXPECT_EQ(column.value_bytes(), 2 * (2 * sizeof(std::string_view) + 5));
  EXPECT_EQ(ColumnView(field, column).value<std::string_view>(1), "word");
}

TEST(Column, OnlyOneRowInItsOwnBufferIsHandedOutWithoutACopy) {
  const Field field = {"x", DType::kInt32, {8}};
  const auto shares = [&](const Column& column) {
    const ColumnView view(field, column);
    return view.ToTensor(0).data() == view.data(0);
  };
  for (const size_t rows : {1, 2}) {
    ColumnBuilder builder(field, rows);
    std::fill_n(builder.AllocateRows(), rows * 32, 0);
    const Column column = builder.Finish();
    EXPECT_EQ(shares(column), rows == 1);
    EXPECT_EQ(shares(column.Slice(0, 1)), rows == 1);
  }
  EXPECT_FALSE(shares(CountingBlock(1, 8).columns[0]));
  EXPECT_TRUE(shares(Column::Of(field, Tensor(DType::kInt32, {8}))));
}

TEST(Column, EditsMoveNoValues) {
  const Block block = CountingBlock(2, 6);
  const Field loose = {"x", DType::kInt32, {-1, -1}};
  ColumnBuilder builder(loose, block.columns[0]);
  builder.SetShape(0, Shape{3, 2});
  builder.SetShape(1, Shape{1, 6});
  builder.Truncate(2);
  const Column column = builder.Finish();
  const ColumnView view(loose, column);
  EXPECT_EQ(view.shape(0), (Shape{2, 2}));
  EXPECT_EQ(view.shape(1), (Shape{1, 6}));
  EXPECT_EQ(view.data(1), block.view(0).data(1));
  EXPECT_EQ(column.shared_values(), block.columns[0].shared_values());
}

TEST(Column, JoiningCopiesSmallValuesAndViewsLargeOnes) {
  for (const int32_t width : {1, 2, 3, 4, 5}) {
    const Block first = CountingBlock(4, width);
    Block second = CountingBlock(3, width, 100);
    second.faults.push_back({.row = 1});
    const Block failed = internal::Tombstone(nullptr);
    BlockBuilder builder(first.schema, 7);
    builder.Keep(first, 3);
    builder.Keep(second, 3);
    builder.Append(first, 3);
    builder.Append(second, 0, 3);
    builder.Append(failed, 0);
    builder.Append(first, 0, 2);
    const Block joined = builder.Finish();
    EXPECT_EQ(FirstOfEachRow(joined),
              (std::vector{3 * width, 100, -1, 100 + 2 * width, -1, 0, width}));
    EXPECT_EQ(joined.view(0).data(5) == first.view(0).data(0), width == 5);
    EXPECT_EQ(joined.columns[0].cell_bytes() > 0, width == 5);
  }
}

TEST(Column, VerifyFindsMissingRowsAndValues) {
  Block block = CountingBlock(2, 1);
  block.addresses.emplace_back();
  EXPECT_THROW(block.Verify(), Error);
  block.columns[0].AppendFailedRow((*block.schema)[0]);
  EXPECT_THROW(block.Verify(), Error);
  block.faults.push_back({.row = 2});
  EXPECT_NO_THROW(block.Verify());
}

}  // namespace
}  // namespace pipeline::testing
