// Bucket and BatchByLength, against simple models.

#include <algorithm>
#include <map>

#include "tests/stages/batch/batching_fixture.h"

namespace pipeline::testing::batching {
namespace {

Groups BucketModel(const Numbers& lengths, const Numbers& boundaries,
                   const Numbers& sizes, int64_t max_wait, bool drop) {
  Groups buckets(sizes.size());
  Groups batches;
  const auto flush = [&](size_t i) {
    if (!drop || std::ssize(buckets[i]) == sizes[i])
      batches.push_back(buckets[i]);
    buckets[i].clear();
  };
  for (int64_t id = 0; id < std::ssize(lengths); ++id) {
    size_t own = 0;
    while (own < boundaries.size() && lengths[id] >= boundaries[own]) ++own;
    buckets[own].push_back(id);
    if (std::ssize(buckets[own]) == sizes[own]) flush(own);
    for (size_t i = 0; i < buckets.size(); ++i) {
      if (!buckets[i].empty() && id + 1 - buckets[i][0] >= max_wait) flush(i);
    }
  }
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (!buckets[i].empty()) flush(i);
  }
  return batches;
}

void ExpectPadded(const Tuple& batch, const Numbers& lengths) {
  Numbers wanted;
  for (const int64_t id : Values(batch[1])) {
    Numbers row = Tokens(id, lengths[id]);
    row.resize(batch[0].dim(1));
    wanted.insert(wanted.end(), row.begin(), row.end());
    EXPECT_LE(lengths[id], batch[0].dim(1));
  }
  EXPECT_EQ(Values(batch[0]), wanted);
}

TEST_F(BatchingTest, EveryRecordLeavesItsBucket) {
  const Outcome outcome = RunEveryWay(
      WithIds({1, 9, 4, 2, 8, 5, 1, 1, 2, 7}).Bucket({"x"}, {3, 6}, {4, 4, 4}));
  EXPECT_EQ(Ids(outcome), (Groups{{0, 3, 6, 7}, {8}, {2, 5}, {1, 4, 9}}));
}

TEST_F(BatchingTest, BucketsMatchTheModel) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const Numbers lengths = draw.List(draw.From(0, 30), 0, 12);
    const Numbers boundaries = Sorted(draw.List(draw.From(0, 3), 1, 12));
    const Numbers sizes = draw.List(std::ssize(boundaries) + 1, 1, 5);
    const int64_t wait = draw.From(1, 20);
    const bool drop = seed % 3 == 0;
    const Dataset dataset = WithIds(lengths).Bucket(
        {"x"}, boundaries, sizes,
        {.max_wait = wait, .batch = {.drop_remainder = drop}});
    const Outcome outcome = RunEveryWay(dataset, seed);
    EXPECT_EQ(Ids(outcome),
              BucketModel(lengths, boundaries, sizes, wait, drop));
    for (const Tuple& batch : outcome.elements) ExpectPadded(batch, lengths);
    EXPECT_EQ(std::ssize(outcome.Ints(1)) + Dropped(dataset),
              std::ssize(lengths));
  }
}

TEST_F(BatchingTest, ABucketHasOneShapeWithValidAndPadToBoundary) {
  const Outcome outcome = RunEveryWay(
      Fields({1, 4, 0, 2, 6, 3, 1, 8}, {"x", "y"})
          .Bucket(
              {"x"}, {3, 8}, {3, 2, 1},
              {.pad_to_boundary = true,
               .batch = {.pad = int64_t{0}, .multiple_of = 2, .valid = "v"}}));
  std::vector<Shape> shapes;
  for (const Tuple& batch : outcome.elements) {
    shapes.push_back(batch[0].shape());
    EXPECT_EQ(batch[0], batch[1]);
  }
  EXPECT_EQ(shapes, (std::vector<Shape>{{3, 2}, {2, 8}, {3, 2}, {2, 8}}));
  EXPECT_EQ(outcome.elements.at(2)[2],
            Tensor::Of(std::vector{true, false, false}));
  EXPECT_TRUE(IsError(outcome.error, kInvalid,
                      {"record 1", "length is 8", "last boundary, 8"}));
}

TEST_F(BatchingTest, BatchesByLengthMatchTheModel) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const Numbers lengths = draw.List(draw.From(0, 30), 0, 12);
    const int64_t budget = draw.From(6, 40);
    const int64_t multiple = draw.From(1, 4);
    const BatchByLengthOptions options = {
        .window = draw.From(1, 20),
        .seed = seed,
        .max_size = draw.From(1, 8),
        .too_long = seed % 2 == 0 ? TooLong::kDrop : TooLong::kAlone,
        .batch = {.multiple_of = multiple, .drop_remainder = seed % 5 == 0}};
    const Dataset dataset =
        WithIds(lengths).BatchByLength({"x"}, budget, options);
    const Outcome outcome = RunEveryWay(dataset, seed);

    const auto padded = [&](int64_t id) {
      return (lengths[id] + multiple - 1) / multiple * multiple;
    };
    Numbers ids = Iota(std::ssize(lengths));
    std::stable_sort(ids.begin(), ids.end(), [&](int64_t a, int64_t b) {
      return std::pair(a / options.window, -padded(a)) <
             std::pair(b / options.window, -padded(b));
    });
    Groups model;
    const auto has_room = [&](const Numbers& batch) {
      const int64_t rows = std::ssize(batch) + 1;
      return rows <= *options.max_size &&
             rows * std::max<int64_t>(padded(batch[0]), 1) <= budget;
    };
    for (const int64_t id : ids) {
      if (padded(id) > budget && options.too_long == TooLong::kDrop) continue;
      if (model.empty() || !has_room(model.back()) ||
          model.back()[0] / options.window != id / options.window) {
        model.emplace_back();
      }
      model.back().push_back(id);
    }
    if (options.batch.drop_remainder) std::erase_if(model, has_room);
    EXPECT_THAT(Ids(outcome), ::testing::UnorderedElementsAreArray(model));
    for (const Tuple& batch : outcome.elements) {
      ExpectPadded(batch, lengths);
      EXPECT_TRUE(batch[0].size() <= budget || batch[0].dim(0) == 1);
    }
    EXPECT_EQ(std::ssize(outcome.Ints(1)) + Dropped(dataset),
              std::ssize(lengths));
  }
}

TEST_F(BatchingTest, SeedAndEpochOrderAWindowsBatches) {
  const Dataset rows = WithIds(Iota(40));
  const Dataset dataset = rows.BatchByLength({"x"}, 40);
  Loader loader(dataset);
  const Groups first = Ids(RunPass(loader));
  EXPECT_NE(Ids(RunPass(loader)), first);
  EXPECT_EQ(Ids(RunPass(dataset)), first);
  EXPECT_NE(Ids(RunPass(rows.BatchByLength({"x"}, 40, {.seed = 1}))), first);
}

TEST_F(BatchingTest, ValidFillsABatchUpToTheBudget) {
  const Outcome outcome = RunPass(
      WithIds({3, 2}).BatchByLength({"x"}, 13, {.batch = {.valid = "v"}}));
  EXPECT_EQ(outcome.elements.at(0)[0].shape(), (Shape{4, 3}));
  EXPECT_EQ(outcome.elements[0][2],
            Tensor::Of(std::vector{true, true, false, false}));
}

TEST_F(BatchingTest, ARecordThatCannotFitComesAfterThoseBeforeIt) {
  const Outcome batched =
      RunEveryWay(WithIds({2, 3, 1, 1, 7, 1})
                      .BatchByLength({"x"}, 7, {.batch = {.multiple_of = 2}}));
  EXPECT_EQ(Sorted(batched.Ints(1)), Iota(4));
  EXPECT_TRUE(
      IsError(batched.error, kInvalid,
              {"record 1", "7, or 8 when padded", "budget of 7", "too_long"}));

  const Outcome packed =
      RunEveryWay(Fields({1, 9, 1}).Pack({"x"}, 2, PackSplit::kNo));
  EXPECT_THAT(packed.Ints(), ElementsAre(1000, 0));
  EXPECT_TRUE(
      IsError(packed.error, kInvalid, {"record 1", "length is 9", "truncate"}));

  const Outcome fixed = RunEveryWay(WithIds({3, 16}).Bucket(
      {"x"}, {}, {2}, {.batch = {.shapes = {{"x", {8}}}}}));
  EXPECT_TRUE(IsError(fixed.error, kInvalid,
                      {"'x'", "record 1", "[16]", "[8]", "truncate"}));
}

TEST_F(BatchingTest, AScalarChoosesBatchesBeforeTheirFilesAreRead) {
  const TempFolder folder;
  const std::vector<std::string> names = {"a", "b", "c", "absent", "d", "e"};
  for (const char* name : {"a", "b", "c", "d", "e"})
    WriteFile(folder / name, std::string(2, *name));
  const Dataset files =
      FromArrays(
          {{"path", Tensor::Of(names)},
           {"seconds", Tensor::Of(std::vector{.5, 3., 1., 1.2, 2.75, 9.})}})
          .ReadFile("path", {.root = folder / "."})
          .SkipErrors(1)
          .FilterLength("seconds", 0.25, 3.5);
  const Dataset buckets = files.Bucket({"seconds"}, std::vector{1.5}, {3, 2});
  EXPECT_THAT(RunEveryWay(buckets).Strings(),
              ElementsAre("aa", "cc", "bb", "dd"));

  // A budget of 5 would leave "d" alone.
  const Outcome sorted = RunEveryWay(files.BatchByLength({"seconds"}, 5.5));
  EXPECT_THAT(sorted.Strings(),
              ::testing::UnorderedElementsAre("aa", "bb", "cc", "dd"));
  EXPECT_EQ(sorted.elements.size(), 3U);
}

}  // namespace
}  // namespace pipeline::testing::batching
