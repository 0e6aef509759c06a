// Which parts of which files a rank reads, and in what order. Every rank works
// this out alone. Saved states depend on the result.

#ifndef PIPELINE_SHARDING_ASSIGN_SPLITS_H_
#define PIPELINE_SHARDING_ASSIGN_SPLITS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "src/base/stream_slice.h"

namespace pipeline::internal {

// The records of a file from one cut up to another.
struct FileSplit {
  static constexpr int64_t kEnd = INT64_MAX;

  int32_t file = 0;
  // Less than whole if other ranks read the same, since it cannot be cut.
  StreamSlice slice{};
  int64_t begin = 0;
  int64_t end = kEnd;
};

struct AssignmentInput {
  // The files' sizes, in the unit that cuts are made in: bytes or records.
  std::vector<int64_t> sizes{};
  int64_t unit_bytes = 1;
  bool can_cut = false;
  // Ranks must get as many units as ShareOf() says.
  bool exact = false;
  // With it, large files are cut into pieces, and the pieces permuted.
  std::optional<uint64_t> key{};
  int64_t rank = 0;
  int64_t world = 1;
  // The smallest piece that is worth cutting, if records are large.
  int64_t min_piece = 0;
};

// The most lanes that a shuffled source reads in turn. Each rank gets at least
// about as many pieces, so that all parts of sorted data are read at once.
inline constexpr int64_t kMaxInterleavedSplits = 16;

std::vector<FileSplit> AssignSplits(const AssignmentInput& input);

// How many of `total` the ranks before this one get. The first get one more.
inline int64_t ShareBefore(int64_t total, int64_t rank, int64_t world) {
  return total / world * rank + std::min(rank, total % world);
}
inline int64_t ShareOf(int64_t total, int64_t rank, int64_t world) {
  return ShareBefore(total, rank + 1, world) - ShareBefore(total, rank, world);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_ASSIGN_SPLITS_H_
