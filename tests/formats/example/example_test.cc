// Encoding and parsing Examples and SequenceExamples.

#include "tests/support/examples_fixture.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;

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
                  {words, "record 1", "[ParseExample", "example_test.cc:"}));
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
  EXPECT_TRUE(Fails([&] { return records.ParseSequenceExample({}, sequences); },
                    Code::kInvalidArgument, {"step_lengths"}));
}

}  // namespace
}  // namespace pipeline::testing
