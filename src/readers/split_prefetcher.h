// Reads one piece ahead of its consumer, with a chain of tasks that each make a
// block. A source has several of these at work at once.

#ifndef PIPELINE_READERS_SPLIT_PREFETCHER_H_
#define PIPELINE_READERS_SPLIT_PREFETCHER_H_

#include <atomic>
#include <cstddef>

#include "src/engine/lookahead.h"
#include "src/readers/split_reader.h"

namespace pipeline::internal {

// Enough for a codec's signature and most headers.
inline constexpr size_t kHeadBytesKept = size_t{64} << 10;

// Only the driver calls it.
class SplitPrefetcher {
 public:
  SplitPrefetcher(const SourceRun& run, Storage& storage, ReadRange range,
                  BlockSize block);

  // Starts to download the piece, or `max` bytes of it, before it is read.
  // False if the budget has no room yet.
  bool StartDownloads(int64_t max = INT64_MAX);
  // The most memory that its downloads will hold from now on.
  int64_t footprint() const { return footprint_; }

  // Starts the next read, unless one is running or `depth` blocks are waiting.
  // Only a piece that is `needed` now may exceed the budget, by one block.
  void ReadAhead(size_t depth, bool needed);
  // The next block that has rows, or null.
  BlockPtr Pop();
  bool done() const { return lookahead_.size() == 0 && reader_.exhausted(); }
  // These two are valid once done().
  SplitReader::Outcome outcome() const { return reader_.outcome(); }
  const Bookmark& stopped_at() const { return reader_.stopped_at(); }
  // False until it is known.
  bool compressed() const { return !lookahead_.busy() && reader_.compressed(); }

 private:
  Block Read();

  Context* context_;
  Storage* storage_;
  int64_t downloading_ = 0;
  bool on_io_threads_ = false;
  Lookahead lookahead_;
  size_t expected_bytes_;
  SplitReader reader_;  // While a task runs, only that task may use it.
  std::atomic<int64_t> footprint_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SPLIT_PREFETCHER_H_
