// DecodeRaw, LogMel, and the mistakes that any stage reports as it is built.

#include "tests/support/examples_fixture.h"

namespace pipeline::testing {
namespace {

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

TEST_F(StagesTest, SamplesBecomeFeatures) {
  const std::string silence(1600 * sizeof(float), 0);
  const Dataset samples =
      Records({silence}).DecodeRaw("value", DType::kFloat32);
  const Outcome outcome = RunPass(
      samples
          .LogMel("value",
                  {.rate = 16'000, .bands = 2, .pad_to = 12, .transpose = true})
          .SpecAugment("value"));
  const Tensor& features = outcome.elements.at(0)[0];
  EXPECT_EQ(features.shape(), (Shape{2, 12}));
  for (const float value : features.flat<float>())
    EXPECT_NEAR(value, -1.5, 1e-5);
  EXPECT_TRUE(Fails([&] { return samples.LogMel("value"); },
                    Code::kInvalidArgument, {"rate=16000"}));
}

TEST_F(StagesTest, MistakesAreReportedWhenTheDatasetIsBuilt) {
  const Dataset records = Records({});
  const Dataset rows = Rows({});
  const std::vector<std::pair<std::function<void()>, std::string>> mistakes = {
      {[&] { return records.Shuffle(0); }, "window"},
      {[&] { return records.Batch(0); }, "size"},
      {[&] { return records.ParseExample({}); }, "no features"},
      {[&] {
         return records.ParseExample({{"a", {DType::kInt8}}});
       },
       "int8"},
      {[&] {
         return records.ParseExample({{"a", {DType::kInt64, {-1, -1}}}});
       },
       "[-1, -1]"},
      {[&] {
         return records.ParseExample(
             {{"a", {DType::kInt64, {}, Tensor::Of(0.5)}}});
       },
       "0.5"},
      {[&] {
         return records.ParseExample({{"a", {}}, {"a", {}}});
       },
       "Two fields"},
      {[&] {
         return records.Batch(2).ParseExample({{"a", {}}});
       },
       "follow a batch"},
      {[&] { return records.DecodeRaw("x", DType::kInt8); },
       "fields are 'value'"},
      {[&] {
         return records.Batch(2, {.masks = {{"value", "m"}}});
       },
       "does not vary"},
      {[&] {
         return records.DecodeRaw("value", DType::kUInt8)
             .Batch(2, {.pad = -100});
       },
       "uint8"},
      {[&] { return rows.Batch(2, {.pad = "x"}); }, "string"},
      {[&] {
         return rows.Batch(2, {.shapes = {{"x", {2, 2}}}});
       },
       "[2, 2]"},
      {[&] { return rows.Batch(2, {.multiple_of = 0}); }, "multiple_of"},
      {[&] {
         return rows.Batch(2, {.lengths = {{"x", "x"}}});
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
