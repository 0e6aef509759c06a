// How many elements a Loader keeps ready, for made-up consumers.

#include "src/loader/prefetch_depth.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// The producer refills at once, between bursts. Returns how often the consumer
// found nothing in the last one.
int TakeBursts(internal::PrefetchDepth& depth, size_t bursts, size_t burst) {
  int waits = 0;
  for (size_t ready = 0; bursts-- > 0;) {
    if (ready <= depth.low_water()) depth.NoteFull(ready = depth.high_water());
    waits = 0;
    for (size_t i = 0; i < burst; ++i) {
      if (ready == 0) {
        depth.NoteEmpty();
        ++waits;
        ++ready;
      }
      depth.NoteTaken(--ready);
    }
  }
  return waits;
}

TEST(PrefetchDepth, GrowsForBurstsAndShrinksForASteadyConsumer) {
  internal::PrefetchDepth depth;
  const size_t start = depth.high_water();
  EXPECT_GT(TakeBursts(depth, 1, 16), 0);
  for (int i = 0; i < 2; ++i) TakeBursts(depth, 1, 16);
  EXPECT_EQ(TakeBursts(depth, 100, 16), 0);
  EXPECT_EQ(depth.high_water(), 16);
  EXPECT_FALSE(depth.relaxed());

  TakeBursts(depth, 200, 1);
  EXPECT_EQ(depth.high_water(), start);
  EXPECT_TRUE(depth.relaxed());
  depth.NoteEmpty();
  EXPECT_FALSE(depth.relaxed());
}

TEST(PrefetchDepth, StaysAsItIsForAProducerThatNeverCatchesUp) {
  internal::PrefetchDepth depth;
  const size_t start = depth.high_water();
  for (int i = 0; i < 1000; ++i) {
    if (i % 100 == 0) depth.NoteEmpty();
    depth.NoteTaken(0);
  }
  EXPECT_EQ(depth.high_water(), start);
  EXPECT_FALSE(depth.relaxed());
}

}  // namespace
}  // namespace pipeline::testing
