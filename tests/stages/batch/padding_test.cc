// Padding, masks and the last batch, on small examples.

#include "tests/support/examples_fixture.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;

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
        return dataset.Batch(2, {.pad_by_field = {{"tokens", 0}}});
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

}  // namespace
}  // namespace pipeline::testing
