// The order in which a shuffle has a rank read its share. Saved states depend
// on the result.

#ifndef PIPELINE_SHARDING_SHUFFLE_SPLITS_H_
#define PIPELINE_SHARDING_SHUFFLE_SPLITS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/sharding/assign_splits.h"

namespace pipeline::internal {

// A split that is read from `entry` to its end, and then from its beginning
// up to `entry`.
struct RotatedSplit {
  FileSplit split;
  int64_t entry = 0;
};

struct ShuffleSplitsInput {
  // In any order. None ends at FileSplit::kEnd.
  std::vector<FileSplit> splits{};
  int64_t unit_bytes = 1;
  bool can_cut = false;
  uint64_t key = 0;
  int64_t min_piece = 0;  // As in AssignmentInput.
};

// Cuts the splits into pieces, a multiple of kMaxInterleavedSplits if they are
// large enough, and gives them in StratifiedOrder(). Each is entered at a
// random place, so any record is as likely as any other to come early.
// Pieces are 1 KiB to 64 MiB. If the largest file's first record is over
// 256 KiB, a piece has room for 32 such records.
std::vector<RotatedSplit> ShuffleSplits(ShuffleSplitsInput input);

// A random order of 0 to `count` - 1, in which each run of
// kMaxInterleavedSplits has one from every part of that range. So what is read
// together spans sorted data.
std::vector<size_t> StratifiedOrder(size_t count, uint64_t key);

// Appends `count` parts of the split, of equal size.
void CutEvenly(const FileSplit& split, int64_t count,
               std::vector<FileSplit>& parts);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_SHUFFLE_SPLITS_H_
