// Pack, against simple models.

#include <algorithm>
#include <map>

#include "tests/stages/batch/batching_fixture.h"

namespace pipeline::testing::batching {
namespace {

// Each row's tokens, positions, segments and cumulative lengths.
Tuple PackedRow(const Groups& segments, int64_t length) {
  Numbers tokens;
  Numbers positions;
  Numbers numbers;
  std::vector<int32_t> ends = {0};
  for (const Numbers& segment : segments) {
    for (int64_t i = 0; i < std::ssize(segment); ++i) {
      tokens.push_back(segment[i]);
      positions.push_back(i);
      numbers.push_back(std::ssize(ends));
    }
    ends.push_back(static_cast<int32_t>(tokens.size()));
  }
  if (ends.back() < length) ends.push_back(static_cast<int32_t>(length));
  tokens.resize(length, -1);
  positions.resize(length);
  numbers.resize(length);
  return {Tensor::Of(tokens), Tensor::Of(positions), Tensor::Of(numbers),
          Tensor::Of(ends)};
}

PackOptions EveryOutput(int64_t window) {
  return {.pad = int64_t{-1},
          .positions = "p",
          .segments = "s",
          .cumulative_lengths = "c",
          .window = window};
}

TEST_F(BatchingTest, SplitPacksMatchTheModel) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const Numbers lengths = draw.List(draw.From(0, 15), 0, 14);
    const int64_t length = draw.From(3, 16);
    std::vector<Groups> rows;
    int64_t total = 0;
    for (int64_t id = 0; id < std::ssize(lengths); ++id) {
      for (const int64_t token : Tokens(id, lengths[id])) {
        if (total++ % length == 0) rows.emplace_back();
        if (rows.back().empty() || token % 1000 == 0)
          rows.back().emplace_back();
        rows.back().back().push_back(token);
      }
    }
    std::vector<Tuple> model;
    model.reserve(rows.size());
    for (const Groups& row : rows) model.push_back(PackedRow(row, length));
    const Dataset dataset =
        Fields(lengths).Pack({"x"}, length, PackSplit::kYes, EveryOutput(1));
    EXPECT_EQ(RunEveryWay(dataset, seed).elements, model);
    EXPECT_EQ(Dropped(dataset), std::count(lengths.begin(), lengths.end(), 0));
  }
}

// The room that best fit leaves in each row, sorted. Ties do not change it.
Numbers BestFitModel(Numbers lengths, int64_t row_length) {
  std::sort(lengths.rbegin(), lengths.rend());
  Numbers rooms;
  for (const int64_t length : lengths) {
    if (length == 0) break;
    const auto best = std::lower_bound(rooms.begin(), rooms.end(), length);
    (best == rooms.end() ? rooms.emplace_back(row_length) : *best) -= length;
    std::sort(rooms.begin(), rooms.end());
  }
  return rooms;
}

TEST_F(BatchingTest, WholeRecordsArePackedByBestFit) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const int64_t length = draw.From(1, seed % 4 == 0 ? 900 : 20);
    const Numbers lengths = draw.List(draw.From(0, 25), 0, length);
    const int64_t window = draw.From(1, 25);
    const Dataset dataset = Fields(lengths).Pack({"x"}, length, PackSplit::kNo,
                                                 EveryOutput(window));
    Numbers ids;
    std::map<int64_t, Numbers> rooms;  // By window.
    for (const Tuple& row : RunEveryWay(dataset, seed).elements) {
      const Numbers tokens = Values(row[0]);
      Groups segments;
      for (const int64_t token : tokens) {
        if (token % 1000 != 0) continue;
        const int64_t id = ids.emplace_back(token / 1000 - 1);
        segments.push_back(Tokens(id, lengths[id]));
      }
      EXPECT_EQ(row, PackedRow(segments, length));
      rooms[ids.back() / window].push_back(
          std::count(tokens.begin(), tokens.end(), -1));
    }
    for (int64_t begin = 0; begin < std::ssize(lengths); begin += window) {
      const int64_t end =
          std::min<int64_t>(begin + window, std::ssize(lengths));
      EXPECT_EQ(Sorted(rooms[begin / window]),
                BestFitModel({lengths.begin() + begin, lengths.begin() + end},
                             length));
    }
    Numbers wanted = Iota(std::ssize(lengths));
    std::erase_if(wanted, [&](int64_t id) { return lengths[id] == 0; });
    EXPECT_EQ(Sorted(ids), wanted);
    EXPECT_EQ(std::ssize(ids) + Dropped(dataset), std::ssize(lengths));
  }
}

TEST_F(BatchingTest, ABatchJoinsCumulativeLengths) {
  const Outcome outcome = RunEveryWay(
      Fields({1, 4, 1}, {"x", "y"})
          .Pack({"x", "y"}, 4, PackSplit::kYes,
                {.pad_by_field = {{"x", int64_t{0}}, {"y", int64_t{-100}}},
                 .first = {{"y", int64_t{-100}}},
                 .cumulative_lengths = "c"})
          .Rename({{"c", "cu_seqlens"}, {"y", "z"}})
          .Batch(3, {.valid = "v"}));
  const Tuple& batch = outcome.elements.at(0);
  EXPECT_EQ(
      batch[0],
      Ints({1000, 2000, 2001, 2002, 2003, 3000, 0, 0, 0, 0, 0, 0}, {3, 4}));
  EXPECT_THAT(Values(batch[1]),
              ElementsAre(-100, -100, 2001, 2002, -100, -100, -100, -100, -100,
                          -100, -100, -100));
  EXPECT_EQ(batch[2], Tensor::Of(std::vector<int32_t>{0, 1, 4, 5, 6, 8, 12}));
}

TEST_F(BatchingTest, ALongRecordIsCutIntoRowsAndShifted) {
  const Outcome outcome = RunEveryWay(
      Fields({1, 6})
          .Pack({"x"}, 4, PackSplit::kNo, {.too_long = PackTooLong::kSplit})
          .NextToken("x")
          .Batch(2));
  const Tuple& batch = outcome.elements.at(0);
  EXPECT_THAT(Values(batch[0]),
              ElementsAre(2000, 2001, 2002, 1000, 2004, 2005));
  EXPECT_THAT(Values(batch[1]),
              ElementsAre(2001, 2002, 2003, 2004, 2005, kIgnoredLabel));
}

TEST_F(BatchingTest, PackedFieldsMustBeOfOneLength) {
  for (const PackSplit split : {PackSplit::kNo, PackSplit::kYes}) {
    const Outcome outcome =
        RunEveryWay(Fields({1, 3}, {"x", "id"})
                        .Pack({"x", "id"}, 4, split, {.pad = int64_t{0}}));
    EXPECT_THAT(outcome.Ints(), ElementsAre(1000, 0, 0, 0));
    EXPECT_TRUE(IsError(outcome.error, kInvalid,
                        {"record 1", "'x' has 3", "'id' has 1"}));
  }
}

}  // namespace
}  // namespace pipeline::testing::batching
