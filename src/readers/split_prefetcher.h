// Some extents that are read by a chain of tasks, each of which makes a block.
// A source reads several pieces at once.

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

  // Starts its downloads, or `max` bytes of them, before its turn. False if
  // they lack room so far.
  bool StartDownloads(int64_t max = INT64_MAX);
  // What they will hold at most from now on.
  int64_t footprint() const { return footprint_; }

  // Starts the next read, unless one is running or `depth` blocks are waiting.
  // A piece that is not `needed` yet also keeps to the budget with its first.
  void ReadAhead(size_t depth, bool needed);
  // The next block that has rows, or null.
  BlockPtr Pop();
  bool done() const { return lookahead_.size() == 0 && reader_.exhausted(); }
  // Once it is done.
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
  SplitReader reader_;  // It belongs to the running task, if there is one.
  std::atomic<int64_t> footprint_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_SPLIT_PREFETCHER_H_
