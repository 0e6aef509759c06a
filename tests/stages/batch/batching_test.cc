// Ragged fields, and what all the stages that batch and pack have in common.

#include <algorithm>

#include "tests/stages/batch/batching_fixture.h"

namespace pipeline::testing::batching {
namespace {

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
  EXPECT_TRUE(
      Fails([&] { return dataset.Truncate({"x"}, 1); }, kInvalid, {"ragged"}));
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
          images.Bucket({"image"}, {3}, {2, 2}, {.batch = options, .axis = 0}),
          images.BatchByLength({"image"}, 4, {.batch = options, .axis = 0})}) {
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
                  .Bucket({"image"}, {4}, {2, 2},
                          {.pad_to_boundary = true, .axis = 0}));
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
      {[&] { return rows.Bucket({}, {}, {1}); }, "at least one field"},
      {[&] { return rows.Bucket({"z"}, {}, {1}); }, "no field 'z'"},
      {[&] {
         return rows.Bucket({"id", "x"}, {}, {1});
       },
       "only scalar numbers"},
      {[&] {
         return rows.Bucket({"x"}, {5, 3}, {1, 1, 1});
       },
       "must rise"},
      {[&] { return rows.Bucket({"x"}, {3}, {1}); }, "2 buckets"},
      {[&] {
         return rows.Bucket({"x"}, {3}, {1, 0});
       },
       "size is 0"},
      {[&] { return rows.Bucket({"x"}, {}, {1}, {.max_wait = 0}); },
       "max_wait"},
      {[&] { return rows.Bucket({"x"}, {}, {1}, {.pad_to_boundary = true}); },
       "one boundary"},
      {[&] { return rows.BatchByLength({"x"}, 0); }, "budget is 0"},
      {[&] {
         return rows.BatchByLength({"x", "x"}, 1);
       },
       "twice"},
      {[&] { return rows.BatchByLength({"x"}, 1, {.window = 0}); },
       "window is 0"},
      {[&] { return rows.BatchByLength({"x"}, 1, {.max_size = 0}); },
       "max_size"},
      {[&] { return rows.Batch(1, {.ragged = {"id"}}); }, "not an array"},
      {[&] {
         return rows.Batch(1, {.masks = {{"x", "m"}}, .ragged = {"x"}});
       },
       "is ragged"},
      {[&] { return rows.Pack({"x"}, 4, kYes); }, "'id' is not among"},
      {[&] { return rows.Select({"id"}).Pack({"id"}, 4, kYes); },
       "Only arrays"},
      {[&] { return alone.Pack({"x"}, 0, kYes); }, "length is 0"},
      {[&] { return alone.Pack({"x"}, 4, kYes, {.pad = 0.5}); },
       "does not fit"},
      {[&] { return alone.Pack({"x"}, 4, kYes, {.positions = "x"}); },
       "Two fields"},
      {[&] {
         return alone.Pack({"x"}, 4, kYes, {.first = {{"z", 1.0}}});
       },
       "no field 'z'"},
  };
  for (const auto& [build, words] : mistakes) {
    EXPECT_TRUE(Fails(build, kInvalid, {words}));
  }
}

}  // namespace
}  // namespace pipeline::testing::batching
