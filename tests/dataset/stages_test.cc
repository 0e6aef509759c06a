// Parsing, decoding and batching.

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;

Tensor Ints(const std::vector<int64_t>& values, const Shape& shape) {
  return Tensor::Of(values, shape);
}

Tensor Bools(const std::vector<bool>& values, const Shape& shape) {
  return Tensor::Of(values, shape);
}

class StagesTest : public ::testing::Test {
 protected:
  Dataset Records(const std::vector<std::string>& records) {
    const std::string path = folder_ / std::to_string(files_++);
    WriteRecords(path, records);
    return ReadTFRecord(path);
  }

  Dataset Examples(const std::vector<Example>& examples) {
    std::vector<std::string> records;
    records.reserve(examples.size());
    for (const Example& example : examples)
      records.push_back(EncodeExample(example));
    return Records(records);
  }

  // One int64 [-1] field, "x".
  Dataset Rows(const std::vector<Int64List>& rows) {
    std::vector<Example> examples;
    examples.reserve(rows.size());
    for (const Int64List& row : rows) examples.push_back({{"x", row}});
    return Examples(examples).ParseExample({{"x", {DType::kInt64, {-1}}}});
  }

  static Tuple First(const Dataset& dataset) {
    return RunPass(dataset).elements.at(0);
  }

 private:
  TempFolder folder_;
  int files_ = 0;
};

TEST_F(StagesTest, ExamplesRoundTrip) {
  const SequenceExample example = {
      {{"i", Int64List{-1, INT64_MAX}},
       {"f", FloatList{0.5}},
       {"b", BytesList{"", "x"}},
       {"empty", Int64List{}},
       {"", {}}},
      {{"steps", {Int64List{1}, {}, BytesList{"y"}}}, {"none", {}}}};
  const SequenceExample decoded =
      DecodeSequenceExample(EncodeSequenceExample(example));
  EXPECT_TRUE(decoded.context == example.context);
  EXPECT_TRUE(decoded.sequences == example.sequences);
  EXPECT_TRUE(
      Fails([] { DecodeExample("\x0a\x05x"); }, Code::kInvalidArgument));
}

TEST_F(StagesTest, FeaturesTakeTheirShapesAndDefaults) {
  const Dataset dataset =
      Examples({{{"m", Int64List{1, 2, 3, 4}},
                 {"f", FloatList(40, 1.5)},
                 {"s", BytesList{"é"}}},
                {}})
          .ParseExample({{"m", {DType::kInt64, {-1, 2}}},
                         {"f", {DType::kFloat32, {40}, Tensor::Of(-1)}},
                         {"s", {DType::kText, {}, Tensor::Of("none")}}});
  const Outcome outcome = RunPass(dataset);
  EXPECT_EQ(outcome.elements.at(0)[0], Ints({1, 2, 3, 4}, {2, 2}));
  EXPECT_EQ(outcome.elements.at(0)[1], Tensor::Of(FloatList(40, 1.5)));
  EXPECT_EQ(outcome.elements.at(1)[0], Ints({}, {0, 2}));
  EXPECT_EQ(outcome.elements.at(1)[1], Tensor::Of(FloatList(40, -1)));
  EXPECT_THAT(outcome.Strings(2), ElementsAre("é", "none"));
}

TEST_F(StagesTest, ManyFeaturesAreFoundByName) {
  Example example;
  Features features;
  for (int64_t i = 0; i < 40; ++i) {
    example[std::to_string(i)] = Int64List{i};
    if (i % 2 == 1) features.push_back({std::to_string(i), {}});
  }
  const Tuple record = First(Examples({example}).ParseExample(features));
  ASSERT_EQ(record.size(), 20);
  for (int64_t i = 0; i < 20; ++i)
    EXPECT_EQ(record[i].scalar<int64_t>(), 2 * i + 1);
}

TEST_F(StagesTest, WritingToARecordChangesNoOther) {
  Loader loader(Examples({{}, {}}).ParseExample(
      {{"x", {DType::kInt64, {}, Tensor::Of(5)}}}));
  for (Element& record : loader)
    EXPECT_EQ(std::exchange(record["x"].flat<int64_t>()[0], 9), 5);
  EXPECT_EQ(loader.stats().elements, 2);
}

TEST_F(StagesTest, ARecordThatDoesNotFitIsNamedAfterTheGoodOnes) {
  const std::vector<std::pair<Example, std::string>> cases = {
      {{{"s", BytesList{"a"}}}, "'x' is missing"},
      {{{"x", FloatList{1}}}, "holds float32"},
      {{{"x", Int64List{1, 2}}}, "has 2"},
      {{{"x", Int64List{1}}, {"s", BytesList{"\xff"}}}, "UTF-8"}};
  for (const auto& [bad, words] : cases) {
    const Dataset parsed =
        Examples({{{"x", Int64List{7}}}, bad, {{"x", Int64List{8}}}})
            .ParseExample({{"x", {}}, {"s", {DType::kText, {-1}}}});
    const Outcome shuffled = RunPass(parsed.Shuffle(9).Batch(3));
    EXPECT_THAT(shuffled.Ints(), ::testing::IsSubsetOf({7, 8}));
    EXPECT_TRUE(
        IsError(shuffled.error, Code::kInvalidArgument, {words, "record 1"}));
    // The batch keeps the shuffle from changing the source's order.
    const Dataset windows = parsed.Batch(1).Shuffle(9);
    for (const Dataset& dataset : {parsed, parsed.Batch(3), windows}) {
      const Outcome outcome = RunPass(dataset);
      EXPECT_THAT(outcome.Ints(), ElementsAre(7));
      EXPECT_TRUE(
          IsError(outcome.error, Code::kInvalidArgument,
                  {words, "record 1", "[ParseExample", "stages_test.cc:"}));
    }
  }
}

TEST_F(StagesTest, SequencesStackTheirSteps) {
  const Dataset records = Records(
      {EncodeSequenceExample({{{"id", Int64List{3}}},
                              {{"ragged", {Int64List{1}, Int64List{2, 3}}},
                               {"words", {BytesList{"a"}, BytesList{"b"}}}}})});
  const Features sequences = {{"ragged", {DType::kInt64, {-1}}},
                              {"words", {DType::kString}}};
  EXPECT_THAT(
      First(records.ParseSequenceExample(
          {{"id", {}}}, sequences, {.step_lengths = {{"ragged", "sizes"}}})),
      ElementsAre(Ints({3}, {}), Ints({1, 0, 2, 3}, {2, 2}),
                  Tensor::Of(BytesList{"a", "b"}), Ints({1, 2}, {2})));
  EXPECT_TRUE(Fails([&] { records.ParseSequenceExample({}, sequences); },
                    Code::kInvalidArgument, {"step_lengths"}));
}

TEST_F(StagesTest, RawBytesBecomeNumbers) {
  const Outcome outcome =
      RunPass(Records({std::string("\1\0\2\0", 4), "", "123456"})
                  .DecodeRaw("value", DType::kInt16, {-1, 2})
                  .Batch(8));
  EXPECT_EQ(outcome.elements.at(0)[0],
            Tensor::Of(std::vector<int16_t>{1, 2, 0, 0}, {2, 1, 2}));
  EXPECT_TRUE(IsError(outcome.error, Code::kInvalidArgument,
                      {"multiple of 4", "has 6", "record 2"}));
  EXPECT_TRUE(
      IsError(RunPass(Records({"\2"}).DecodeRaw("value", DType::kBool)).error,
              Code::kInvalidArgument));
}

TEST_F(StagesTest, EachFieldHasItsOwnPaddingAndTrueLengths) {
  const Dataset dataset =
      Examples({{{"tokens", Int64List{1, 2}}, {"labels", Int64List{3}}}, {}})
          .ParseExample({{"tokens", {DType::kInt64, {-1}}},
                         {"labels", {DType::kInt64, {-1}}}});
  EXPECT_THAT(
      First(dataset.Batch(2, {.pad_by_field = {{"tokens", 0}, {"labels", -100}},
                              .lengths = {{"tokens", "n"}},
                              .masks = {{"labels", "mask"}}})),
      ElementsAre(Ints({1, 2, 0, 0}, {2, 2}), Ints({3, -100}, {2, 1}),
                  Ints({2, 0}, {2}), Bools({true, false}, {2, 1})));
  EXPECT_TRUE(Fails(
      [&] {
        dataset.Batch(2, {.pad_by_field = {{"tokens", 0}}});
      },
      Code::kInvalidArgument, {"'labels'"}));
}

TEST_F(StagesTest, PaddingGoesLeftToAMultipleOrToAShape) {
  const Dataset rows = Rows({{1}, {2, 3, 4}});
  EXPECT_EQ(First(rows.Batch(
                2, {.pad = 9, .multiple_of = 2, .side = Side::kLeft}))[0],
            Ints({9, 9, 9, 1, 9, 2, 3, 4}, {2, 4}));
  EXPECT_EQ(First(rows.Batch(1, {.shapes = {{"x", {3}}}}))[0],
            Ints({1, 0, 0}, {1, 3}));
  const Outcome outcome =
      RunPass(Rows({Iota(3), Iota(16)}).Batch(2, {.shapes = {{"x", {8}}}}));
  EXPECT_EQ(outcome.elements.at(0)[0].shape(), (Shape{1, 8}));
  EXPECT_TRUE(IsError(outcome.error, Code::kInvalidArgument,
                      {"'x'", "record 1", "[16]", "[8]", "truncate"}));
}

TEST_F(StagesTest, TheLastBatchIsShortDroppedOrFilled) {
  const Dataset rows = Rows({{1}, {2}, {3}});
  EXPECT_EQ(RunPass(rows.Batch(2)).elements.at(1)[0], Ints({3}, {1, 1}));
  EXPECT_THAT(RunPass(rows.Batch(2, {.valid = "real"})).elements.at(1),
              ElementsAre(Ints({3, 0}, {2, 1}), Bools({true, false}, {2})));
  Loader dropping(rows.Batch(2, {.drop_remainder = true}));
  EXPECT_THAT(RunPass(dropping).Ints(), ElementsAre(1, 2));
  EXPECT_EQ(dropping.stats().records_dropped, 1);
}

TEST_F(StagesTest, BatchesCanBeBatchedAndShuffledWhole) {
  const Dataset batches = Rows({{1}, {2, 3}, {4}}).Batch(2);
  EXPECT_THAT(First(batches.Batch(2, {.lengths = {{"x", "sizes"}}})),
              ElementsAre(Ints({1, 0, 2, 3, 4, 0, 0, 0}, {2, 2, 2}),
                          Ints({2, 2, 1, 1}, {2, 2})));
  EXPECT_THAT(RunPass(batches.Shuffle(5)).elements,
              ::testing::UnorderedElementsAreArray(RunPass(batches).elements));
}

TEST_F(StagesTest, MistakesAreReportedWhenTheDatasetIsBuilt) {
  const Dataset records = Records({});
  const Dataset rows = Rows({});
  const std::vector<std::pair<std::function<void()>, std::string>> mistakes = {
      {[&] { records.Shuffle(0); }, "window"},
      {[&] { records.Batch(0); }, "size"},
      {[&] { records.ParseExample({}); }, "no features"},
      {[&] {
         records.ParseExample({{"a", {DType::kInt8}}});
       },
       "int8"},
      {[&] {
         records.ParseExample({{"a", {DType::kInt64, {-1, -1}}}});
       },
       "[-1, -1]"},
      {[&] {
         records.ParseExample({{"a", {DType::kInt64, {}, Tensor::Of(0.5)}}});
       },
       "0.5"},
      {[&] {
         records.ParseExample({{"a", {}}, {"a", {}}});
       },
       "Two fields"},
      {[&] {
         records.Batch(2).ParseExample({{"a", {}}});
       },
       "follow a batch"},
      {[&] { records.DecodeRaw("x", DType::kInt8); }, "fields are 'value'"},
      {[&] {
         records.Batch(2, {.masks = {{"value", "m"}}});
       },
       "does not vary"},
      {[&] {
         records.DecodeRaw("value", DType::kUInt8).Batch(2, {.pad = -100});
       },
       "uint8"},
      {[&] { rows.Batch(2, {.pad = "x"}); }, "string"},
      {[&] {
         rows.Batch(2, {.shapes = {{"x", {2, 2}}}});
       },
       "[2, 2]"},
      {[&] { rows.Batch(2, {.multiple_of = 0}); }, "multiple_of"},
      {[&] {
         rows.Batch(2, {.lengths = {{"x", "x"}}});
       },
       "Two fields"},
  };
  for (const auto& [mistake, words] : mistakes) {
    EXPECT_TRUE(
        Fails(mistake, Code::kInvalidArgument, {words, "stages_test.cc:"}));
  }
}

}  // namespace
}  // namespace pipeline::testing
