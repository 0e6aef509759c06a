// Bucket, BatchByLength, Pack and ragged fields, against simple models.

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;
using Numbers = std::vector<int64_t>;
using Groups = std::vector<Numbers>;

constexpr Code kInvalid = Code::kInvalidArgument;

Tensor Ints(const Numbers& values, const Shape& shape) {
  return Tensor::Of(values, shape);
}

Numbers Values(const Tensor& tensor) {
  const auto flat = tensor.flat<int64_t>();
  return {flat.begin(), flat.end()};
}

// The ids in each batch.
Groups Ids(const Outcome& outcome) {
  Groups groups;
  for (const Tuple& batch : outcome.elements)
    groups.push_back(Values(batch[1]));
  return groups;
}

// Tokens that say whose they are, and where.
Numbers Tokens(int64_t id, int64_t length) {
  Numbers tokens(length);
  std::iota(tokens.begin(), tokens.end(), 1000 * (id + 1));
  return tokens;
}

class Draws {
 public:
  explicit Draws(uint64_t seed) : bits_(seed) {}
  int64_t From(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(bits_() % (most - least + 1));
  }
  Numbers List(int64_t count, int64_t least, int64_t most) {
    Numbers numbers(count);
    for (int64_t& number : numbers) number = From(least, most);
    return numbers;
  }

 private:
  std::mt19937_64 bits_;
};

class BatchingTest : public ::testing::Test {
 protected:
  // Three records to a file, so that blocks end all over the place.
  std::vector<std::string> Write(const Numbers& lengths) {
    std::vector<std::string> files;
    std::vector<std::string> records;
    for (int64_t id = 0; id <= std::ssize(lengths); ++id) {
      if (records.size() == 3 || id == std::ssize(lengths)) {
        files.push_back(folder_ / std::to_string(files_++));
        WriteRecords(files.back(), std::exchange(records, {}));
      }
      if (id == std::ssize(lengths)) break;
      records.push_back(EncodeExample({{"x", Tokens(id, lengths[id])},
                                       {"y", Tokens(id, lengths[id])},
                                       {"id", Int64List{id}}}));
    }
    return files;
  }

  static Dataset WithIds(const Dataset& records) {
    return records.ParseExample(
        {{"x", {DType::kInt64, {-1}}}, {"id", {DType::kInt64}}});
  }
  Dataset WithIds(const Numbers& lengths) {
    return WithIds(ReadTFRecord(Write(lengths)));
  }
  Dataset Fields(const Numbers& lengths,
                 const std::vector<std::string>& names = {"x"}) {
    Features features;
    for (const auto& name : names)
      features.push_back({name, {DType::kInt64, {-1}}});
    return ReadTFRecord(Write(lengths)).ParseExample(features);
  }

  // Runs it, and checks that threads, memory, the order of tasks and a resume
  // from any position all give the same.
  static Outcome RunEveryWay(const Dataset& dataset, uint64_t seed = 0) {
    Outcome whole;
    Loader loader(dataset, {.executor = SeededExecutor(seed)});
    loader.StartPass();
    std::vector<std::string> states = {loader.SaveState()};
    try {
      while (std::optional<Element> element = loader.Next()) {
        whole.elements.push_back(element->tensors());
        states.push_back(loader.SaveState());
      }
    } catch (const Error& error) {
      whole.error = error;
      EXPECT_EQ(loader.SaveState(), states.back());
    }
    EXPECT_EQ(RunPass(dataset, {.threads = 3, .memory = 1 << 16}).elements,
              whole.elements);
    for (size_t taken = 0; taken < states.size(); ++taken) {
      Loader resumed(dataset, {.executor = SeededExecutor(seed + taken + 1)});
      resumed.RestoreState(states[taken]);
      resumed.StartPass();
      for (size_t i = taken; i < whole.elements.size(); ++i) {
        EXPECT_EQ(resumed.SaveState(), states[i]);
        EXPECT_EQ(resumed.Next().value().tensors(), whole.elements[i]) << taken;
      }
      if (whole.error) {
        EXPECT_TRUE(Fails([&] { resumed.Next(); }, whole.error->code()));
      } else {
        EXPECT_FALSE(resumed.Next());
      }
    }
    return whole;
  }

  static int64_t Dropped(const Dataset& dataset) {
    Loader loader(dataset);
    RunPass(loader);
    return loader.stats().records_dropped;
  }

  // Each of the four ways to regroup.
  static std::vector<Dataset> EveryStage(const Dataset& rows, int64_t window) {
    return {rows.Bucket({"x"}, {3}, {window, window}),
            rows.BatchByLength({"x"}, 12, {.window = window}),
            rows.Pack({"x"}, 7, PackSplit::kNo, {.window = window}),
            rows.Pack({"x"}, 7, PackSplit::kYes)};
  }

 private:
  TempFolder folder_;
  int files_ = 0;
};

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
  const Outcome outcome =
      RunEveryWay(Fields({1, 4, 1}, {"x", "y"})
                      .Pack({"x", "y"}, 4, PackSplit::kYes,
                            {.pad_by_field = {{"y", int64_t{-100}}},
                             .first = {{"y", int64_t{-100}}},
                             .cumulative_lengths = "c"})
                      .Batch(3, {.valid = "v"}));
  const Tuple& batch = outcome.elements.at(0);
  EXPECT_EQ(
      batch[0],
      Ints({1000, 2000, 2001, 2002, 2003, 3000, 0, 0, 0, 0, 0, 0}, {3, 4}));
  EXPECT_THAT(Values(batch[1]), ElementsAre(-100, -100, 2001, 2002, -100, -100,
                                            -100, -100, 0, 0, 0, 0));
  EXPECT_EQ(batch[2], Tensor::Of(std::vector<int32_t>{0, 1, 4, 5, 6, 8, 12}));
}

TEST_F(BatchingTest, PackedFieldsMustBeOfOneLength) {
  for (const PackSplit split : {PackSplit::kNo, PackSplit::kYes}) {
    const Outcome outcome =
        RunEveryWay(Fields({1, 3}, {"x", "id"}).Pack({"x", "id"}, 4, split));
    EXPECT_THAT(outcome.Ints(), ElementsAre(1000, 0, 0, 0));
    EXPECT_TRUE(IsError(outcome.error, kInvalid,
                        {"record 1", "'x' has 3", "'id' has 1"}));
  }
}

TEST_F(BatchingTest, RaggedFieldsAreFlatValuesAndShapes) {
  const Dataset dataset =
      Fields({2, 0, 1}, {"x", "y"})
          .Batch(4, {.lengths = {{"x", "n"}}, .valid = "v", .ragged = {"x"}});
  EXPECT_EQ(dataset.fields()[0], (Field{"x", DType::kInt64, {-1}}));
  EXPECT_EQ(dataset.fields()[2], (Field{"x:shapes", DType::kInt64, {4, 1}}));
  const Tuple batch = RunPass(dataset).elements.at(0);
  EXPECT_EQ(batch[0], Ints({1000, 1001, 3000}, {3}));
  EXPECT_EQ(batch[1].shape(), (Shape{4, 2}));
  EXPECT_EQ(batch[2], Ints({2, 0, 1, 0}, {4, 1}));
  EXPECT_EQ(batch[3], Ints({2, 0, 1, 0}, {4}));

  const Dataset moved = dataset.Rename({{"x", "z"}}).Select({"z"});
  EXPECT_EQ(moved.fields().at(1).name, "z:shapes");
  EXPECT_EQ(RunPass(moved).elements.at(0), (Tuple{batch[0], batch[2]}));
  EXPECT_TRUE(Fails([&] { dataset.Truncate({"x"}, 1); }, kInvalid, {"ragged"}));
}

// Record i has an image of the size sizes[i], filled with i + 1, and i boxes.
Dataset Images(const Dataset& ids, const std::vector<Shape>& sizes,
               const CallbackOptions& options = {}) {
  return ids.Map(
      [sizes](Element record) {
        const auto id = record["id"].scalar<int64_t>();
        const Shape& size = sizes[id];
        return Element{
            {"image", Ints(Numbers(size[0] * size[1], id + 1), size)},
            {"boxes", Tensor(DType::kFloat32, {id, 4})}};
      },
      options);
}

TEST_F(BatchingTest, SeveralAxesVaryAtOnce) {
  const std::vector<Field> declared = {{"image", DType::kInt64, {-1, -1}},
                                       {"boxes", DType::kFloat32, {-1, 4}}};
  for (const auto& fields : {declared, std::vector<Field>()}) {
    const Dataset images =
        Images(WithIds({0, 0}), {{2, 1}, {1, 2}}, {.fields = fields});
    const BatchOptions options = {.lengths = {{"image", "size"}},
                                  .ragged = {"boxes"}};
    for (const Dataset& dataset :
         {images.Batch(2, options),
          images.Bucket({"image"}, {3}, {2, 2}, {.batch = options}),
          images.BatchByLength({"image"}, 4, {.batch = options})}) {
      EXPECT_THAT(RunEveryWay(dataset).elements,
                  ElementsAre(Tuple{Ints({1, 0, 1, 0, 2, 2, 0, 0}, {2, 2, 2}),
                                    Tensor(DType::kFloat32, {4}),
                                    Ints({0, 4, 1, 4}, {2, 2}),
                                    Ints({2, 1, 1, 2}, {2, 2})}));
    }
  }
}

TEST_F(BatchingTest, UndeclaredFieldsArePaddedToTheBoundaryOnlyInLength) {
  const Outcome outcome =
      RunPass(Images(WithIds({0, 0}), {{2, 7}, {1, 7}})
                  .Bucket({"image"}, {4}, {2, 2}, {.pad_to_boundary = true}));
  EXPECT_EQ(outcome.elements.at(0)[0].shape(), (Shape{2, 3, 7}));
  EXPECT_EQ(outcome.elements[0][1].shape(), (Shape{2, 1, 4}));
}

TEST_F(BatchingTest, PackedRecordsMustAgreeOnTheirOtherAxes) {
  const Dataset images =
      Images(WithIds({0, 0, 0, 0}), {{1, 2}, {1, 2}, {1, 2}, {1, 3}});
  const Outcome outcome =
      RunEveryWay(images.Select({"image"}).Pack({"image"}, 2, PackSplit::kYes));
  EXPECT_THAT(outcome.elements, ElementsAre(Tuple{Ints({1, 1, 2, 2}, {2, 2})}));
  EXPECT_TRUE(
      IsError(outcome.error, kInvalid, {"'image'", "shape [3]", "has [2]"}));
  EXPECT_TRUE(IsError(RunPass(images.Pack({"image"}, 2, PackSplit::kYes)).error,
                      kInvalid, {"'boxes' is not among", "[Pack"}));
}

TEST_F(BatchingTest, AnEndlessInputThatIsAllDroppedCanBeStopped) {
  const Dataset rows = FromArrays({{"x", Ints({1, 2}, {1, 2})}})
                           .Repeat()
                           .Map([](Element record) { return record; });
  Loader loader(
      rows.BatchByLength({"x"}, 1, {.window = 5, .too_long = TooLong::kDrop}));
  loader.StartPass();
  while (loader.stats().records_dropped < 20) {
    ASSERT_FALSE(loader.WaitFor(std::chrono::milliseconds(1)));
  }
}

TEST_F(BatchingTest, StagesResumeAmongOthers) {
  const Dataset rows = Fields(Draws(1).List(24, 0, 7)).Shuffle(5);
  for (const Dataset& dataset : EveryStage(rows, 4)) {
    EXPECT_FALSE(RunEveryWay(dataset.Shuffle(3).Batch(2)).error);
  }
}

TEST_F(BatchingTest, DamageComesAfterEveryRecordBeforeIt) {
  const std::vector<std::string> files = Write({1, 2, 3, 4, 5, 6, 1, 1});
  std::filesystem::resize_file(files[1],
                               std::filesystem::file_size(files[1]) - 1);
  const Dataset rows =
      ReadTFRecord(files).ParseExample({{"x", {DType::kInt64, {-1}}}});
  for (const Dataset& dataset : EveryStage(rows, 3)) {
    const Outcome outcome = RunEveryWay(dataset);
    Numbers tokens = outcome.Ints();
    std::erase(tokens, 0);
    EXPECT_EQ(tokens.size(), 15);
    EXPECT_TRUE(IsError(outcome.error, Code::kDataLoss, {"record 2"}));
  }
}

TEST_F(BatchingTest, AStateThatSawOtherRecordsIsRefused) {
  for (const Dataset& dataset : EveryStage(Fields({2, 6, 5, 1, 4, 4, 4}), 3)) {
    Loader loader(dataset);
    loader.StartPass();
    loader.Next();
    std::string state = loader.SaveState();
    const size_t digit = state.find(']', state.find("\"hash\"")) - 1;
    state[digit] = state[digit] == '0' ? '1' : '0';
    loader.RestoreState(state);
    EXPECT_TRUE(IsError(RunPass(loader).error, Code::kFailedPrecondition,
                        {"not those"}));
  }
}

TEST_F(BatchingTest, WaitingRecordsRespectAnExplicitMemory) {
  std::vector<Dataset> stages = EveryStage(Fields(Numbers(90, 7)), 100);
  EXPECT_FALSE(RunPass(stages.back(), {.memory = 2000}).error);
  stages.pop_back();  // Splitting keeps no window.
  for (const Dataset& dataset : stages) {
    EXPECT_TRUE(IsError(RunPass(dataset, {.memory = 2000}).error,
                        Code::kResourceExhausted, {"memory of 2000 bytes"}));
  }
}

TEST_F(BatchingTest, MistakesAreReportedWhenBuilt) {
  const Dataset rows = WithIds(Numbers{1});
  const Dataset alone = Fields({1});
  constexpr PackSplit kYes = PackSplit::kYes;
  const std::vector<std::pair<std::function<void()>, std::string>> mistakes = {
      {[&] { rows.Bucket({}, {}, {1}); }, "at least one field"},
      {[&] { rows.Bucket({"z"}, {}, {1}); }, "no field 'z'"},
      {[&] { rows.Bucket({"id"}, {}, {1}); }, "does not vary"},
      {[&] {
         rows.Bucket({"x"}, {5, 3}, {1, 1, 1});
       },
       "must rise"},
      {[&] { rows.Bucket({"x"}, {3}, {1}); }, "2 buckets"},
      {[&] {
         rows.Bucket({"x"}, {3}, {1, 0});
       },
       "size is 0"},
      {[&] { rows.Bucket({"x"}, {}, {1}, {.max_wait = 0}); }, "max_wait"},
      {[&] { rows.Bucket({"x"}, {}, {1}, {.pad_to_boundary = true}); },
       "one boundary"},
      {[&] { rows.BatchByLength({"x"}, 0); }, "budget is 0"},
      {[&] {
         rows.BatchByLength({"x", "x"}, 1);
       },
       "twice"},
      {[&] { rows.BatchByLength({"x"}, 1, {.window = 0}); }, "window is 0"},
      {[&] { rows.BatchByLength({"x"}, 1, {.max_size = 0}); }, "max_size"},
      {[&] { rows.Batch(1, {.ragged = {"id"}}); }, "not an array"},
      {[&] {
         rows.Batch(1, {.masks = {{"x", "m"}}, .ragged = {"x"}});
       },
       "is ragged"},
      {[&] { rows.Pack({"x"}, 4, kYes); }, "'id' is not among"},
      {[&] {
         rows.Pack({"x", "id"}, 4, kYes);
       },
       "Only arrays"},
      {[&] { alone.Pack({"x"}, 0, kYes); }, "length is 0"},
      {[&] { alone.Pack({"x"}, 4, kYes, {.pad = 0.5}); }, "does not fit"},
      {[&] { alone.Pack({"x"}, 4, kYes, {.positions = "x"}); }, "Two fields"},
      {[&] {
         alone.Pack({"x"}, 4, kYes, {.first = {{"z", 1.0}}});
       },
       "no field 'z'"},
  };
  for (const auto& [build, words] : mistakes) {
    EXPECT_TRUE(Fails(build, kInvalid, {words}));
  }
}

}  // namespace
}  // namespace pipeline::testing
