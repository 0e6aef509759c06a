#include <gtest/gtest.h>

#include <map>
#include <vector>

#include "pipeline/queue.h"

namespace pipeline {
namespace {

std::vector<int32_t> Shuffled(const std::vector<int32_t>& values, int64_t seed,
                              int64_t seed2) {
  RandomShuffleQueue queue({DType::kInt32},
                           {.shapes = {{}}, .seed = seed, .seed2 = seed2});
  queue.EnqueueMany({Tensor::Of(values)});
  const Tuple batch = queue.DequeueMany(std::ssize(values)).value();
  const auto order = batch[0].flat<int32_t>();
  return {order.begin(), order.end()};
}

TEST(RandomShuffleQueue, GivesEveryOrderAnEqualChance) {
  std::map<std::vector<int32_t>, int> counts;
  for (int seed = 1; seed <= 4800; ++seed)
    ++counts[Shuffled({0, 1, 2, 3}, seed, 0)];
  EXPECT_EQ(counts.size(), 24);
  // Four standard deviations.
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 56);
}

TEST(RandomShuffleQueue, OrderDependsOnBothSeedsAndIsFreshWithout) {
  std::vector<int32_t> values(64);
  for (int32_t i = 0; i < 64; ++i) values[i] = i;
  EXPECT_EQ(Shuffled(values, 1, 2), Shuffled(values, 1, 2));
  EXPECT_NE(Shuffled(values, 1, 2), Shuffled(values, 1, 3));
  EXPECT_NE(Shuffled(values, 1, 2), Shuffled(values, 2, 1));
  EXPECT_NE(Shuffled(values, 0, 0), Shuffled(values, 0, 0));
}

}  // namespace
}  // namespace pipeline
