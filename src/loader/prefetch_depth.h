// How far a pass works ahead of its consumer: further for one that takes
// batches in bursts, and less for one that is steady and slow, which saves
// memory. The budget bounds it either way. Not thread-safe.

#ifndef PIPELINE_LOADER_PREFETCH_DEPTH_H_
#define PIPELINE_LOADER_PREFETCH_DEPTH_H_

#include <algorithm>
#include <cstddef>
#include <utility>

namespace pipeline::internal {

class PrefetchDepth {
 public:
  explicit PrefetchDepth(bool may_grow = true)
      : max_(may_grow ? kMaxHigh : kMinHigh) {}

  // The driver sleeps when this many blocks are finished. It is woken at the
  // second mark, so that one wake-up of the pool serves several.
  size_t high_water() const { return high_; }
  size_t low_water() const { return high_ / 2; }
  // Whether stages may keep fewer tasks ahead than the cores could run.
  bool relaxed() const { return relaxed_; }

  // There is no room for more than these finished blocks.
  void NoteFull(size_t blocks) {
    full_ = blocks;
    filled_ = true;
  }

  // The consumer found nothing. If there had been no room, more would help.
  void NoteEmpty() {
    StopShrinking();
    if (std::exchange(filled_, false)) high_ = std::min(2 * high_, max_);
  }

  void NoteTaken(size_t blocks_left) {
    if (full_ == 0 || blocks_left < full_ / 2) return StopShrinking();
    if (++steady_takes_ < shrink_delay_ * high_) return;
    steady_takes_ = 0;
    shrunk_ = true;
    if (high_ == kMinHigh) {
      relaxed_ = true;
    } else {
      high_ /= 2;
      full_ = std::min(full_, high_);
    }
  }

 private:
  static constexpr size_t kMinHigh = 4;
  static constexpr size_t kMaxHigh = 64;

  // Having eased too soon, it waits twice as long the next time.
  void StopShrinking() {
    if (std::exchange(shrunk_, false)) shrink_delay_ *= 2;
    relaxed_ = false;
    steady_takes_ = 0;
  }

  size_t max_;
  size_t high_ = kMinHigh;
  size_t full_ = 0;          // The blocks that there last was room for.
  bool filled_ = false;      // Since it was last empty.
  size_t steady_takes_ = 0;  // Takes in a row that left half of `full_`.
  size_t shrink_delay_ = 4;
  bool shrunk_ = false;
  bool relaxed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_PREFETCH_DEPTH_H_
