// Decides how many finished blocks a pass keeps ready: more for a consumer that
// takes them in bursts, and fewer for one that is steady and slow, which saves
// memory. The budget limits them either way. Not thread-safe.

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

  // The driver sleeps once high_water() blocks are ready, and is woken at
  // low_water(), so that one wake-up makes several blocks.
  size_t high_water() const { return high_; }
  size_t low_water() const { return high_ / 2; }
  // Whether stages may keep fewer tasks ahead than the cores could run.
  bool relaxed() const { return relaxed_; }

  // The driver has stopped with this many blocks ready.
  void NoteFull(size_t blocks) {
    full_ = blocks;
    filled_ = true;
  }

  // The consumer found no block. If the buffer was full before, a larger one
  // would have helped.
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

  // If the depth was lowered too soon, wait twice as long the next time.
  void StopShrinking() {
    if (std::exchange(shrunk_, false)) shrink_delay_ *= 2;
    relaxed_ = false;
    steady_takes_ = 0;
  }

  size_t max_;
  size_t high_ = kMinHigh;
  size_t full_ = 0;      // The blocks that were ready when it was last full.
  bool filled_ = false;  // Whether it has been full since it was last empty.
  // Takes in a row that left at least half of `full_`.
  size_t steady_takes_ = 0;
  size_t shrink_delay_ = 4;
  bool shrunk_ = false;
  bool relaxed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_PREFETCH_DEPTH_H_
